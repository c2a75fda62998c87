"""`fieldzoo distill`, from fieldzoo's own models and from other makers' files."""

import shutil

import numpy as np
import onnx
import pytest
from makers import (
    IMAGE_TRAINING,
    PITCHES,
    RATE,
    SOUND_TRAINING,
    SPOTS,
    make_photos,
    metrics_of,
    photo,
    scene,
    tone,
    write_sound,
)
from onnx import numpy_helper

import fieldzoo
from fieldzoo.compression.distillation.images import BoxCourse
from fieldzoo.compression.distillation.sound import SoundCourse
from fieldzoo.training.callbacks import SaveEachEpoch

STUDENT = ["model.resolution=0.35", "data.batch_size=16", "data.val_fraction=0.25"]
SPECIES = {"Sylvia undata": 1000, "Parus major": 3000}
BIRDNET_LABELS = "Curruca undata_Dartford Warbler\nParus major_Great Tit\nPica pica_Magpie\n"


def save_graph(path, shape, outputs, text, **constants):
    values = [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in constants.items()]
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> g (float{shape} x) => ({outputs}) {{ {text} }}'
    )
    model.graph.initializer.extend(values)
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def birdnet(tmp_path_factory):
    """The overrides for a file with BirdNET's input. It hears three pitches, and gives its embedding first."""
    folder, times = tmp_path_factory.mktemp("teacher"), np.arange(96) / 48_000
    waves = [wave(2 * np.pi * pitch * times) for pitch in (1000, 3000, 5000) for wave in (np.sin, np.cos)]
    steps = """
        shape = Constant<value_ints=[1, 1500, 96]>() frames = Reshape(x, shape) parts = MatMul(frames, waves)
        squares = Mul(parts, parts) mean = ReduceMean<axes=[1], keepdims=0>(squares) power = MatMul(mean, pairs)
        total = ReduceMean<axes=[1]>(power) floored = Add(total, floor) shares = Div(power, floored)
        embedding = MatMul(shares, spread) logits = Gemm(shares, gain, bias)
    """
    constants = {"waves": np.transpose(waves), "pairs": np.eye(3).repeat(2, 0), "floor": 0.1, "gain": 4 * np.eye(3)}
    constants |= {"bias": [-6] * 3, "spread": np.random.default_rng(0).normal(size=(3, 1024))}
    path = save_graph(folder / "t.onnx", [1, 144000], "float[1,1024] embedding, float[1,3] logits", steps, **constants)
    (folder / "labels.txt").write_text(BIRDNET_LABELS, encoding="utf-8-sig")
    return ["teacher=birdnet_v24", f"teacher.path={path}", f"teacher.labels={folder}/labels.txt"]


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    folder = tmp_path_factory.mktemp("season")
    for number in range(32):
        write_sound(
            folder / f"{number}.wav", tone([1000, 3000, 5000, 0][number % 4] * (1 + number / 900), 3, seed=number)
        )
    (folder / "empty.wav").touch()
    return folder


def heard(model, pitch):
    return {record.label for record in fieldzoo.load(model).predict(tone(pitch, 3, seed=999), RATE)}


def test_a_list_of_species_and_unlabelled_sound_give_a_model_with_the_teacher_s_licence(cli, birdnet, season, tmp_path):
    data = [f"data.classes=[{','.join(SPECIES)}]", f"data.unlabelled={season}"]
    printed = cli("distill", *birdnet, *data, *STUDENT, "trainer.max_steps=150", f"output={tmp_path}")
    assert all(words in printed.err for words in ("Sylvia undata as Curruca undata", "empty.wav", "agreement"))
    cli("export", f"checkpoint={tmp_path}", data[1], "precision=int8", f"output={tmp_path}/m.onnx")
    for model in (tmp_path, tmp_path / "m.onnx"):
        assert [heard(model, pitch) for pitch in (*SPECIES.values(), 5000, 0)] == [
            *({name} for name in SPECIES),
            set(),
            set(),
        ]
        assert "CC BY-NC-SA" in fieldzoo.load(model).info.licences[0]
    assert "CC BY-NC-SA" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_labels_add_a_class_that_the_teacher_lacks_and_alone_judge_the_student(cli, birdnet, season, tmp_path):
    for number in range(12):
        write_sound(tmp_path / f"calls/frog/{number}.wav", tone(5000 + number, 3, seed=200 + number))
    data = ["data.classes=[frog,Parus major]", f"data.unlabelled={season}", f"data.root={tmp_path}/calls"]
    cli("distill", *birdnet, *data, *STUDENT, "trainer.max_steps=150", f"output={tmp_path}/out")
    assert [heard(tmp_path / "out", pitch) for pitch in (5000, 3000, 1000)] == [{"frog"}, {"Parus major"}, set()]
    assert metrics_of(tmp_path / "out")["split"]["validation"] == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("data.classes=[Parus major,Parus majr]", "lacks Parus majr"),
        ("teacher.window_s=5", "does not take float32 [1, 240000]"),
        ("teacher.labels_header=true", "scores for the 2 labels"),
        ("teacher.embedding=9", "an embedding of 9"),
        ("teacher.scores=probabilities", "outside 0 to 1"),
        ("teacher.labels=null", "needs teacher.labels="),
        ("teacher.live=true", "only a model file"),
        ("teacher=perch_v2", "does not take float32 [1, 160000]"),
        ("teacher=birdnet_v3", "does not take float32 [1, 96000]"),
    ],
)
def test_a_broken_contract_is_named_before_the_teacher_runs(cli, birdnet, season, tmp_path, monkeypatch, change, cause):
    monkeypatch.delattr(SoundCourse, "ask")
    assert (
        cause in cli("distill", *birdnet, f"data.unlabelled={season}", change, f"output={tmp_path}/o", fails=True).error
    )
    assert not (tmp_path / "o").exists()


def test_a_killed_run_resumes_without_the_teacher(cli, birdnet, season, tmp_path, monkeypatch):
    arguments = ["distill", *birdnet, f"data.unlabelled={season}", *STUDENT, "teacher.max_hours=0.0101"]
    arguments += ["trainer.max_steps=4", "data.batches_per_epoch=2"]
    cli(*arguments, f"output={tmp_path}/whole")
    assert metrics_of(tmp_path / "whole")["files"]["used"] == 13  # of 3 s each
    save = SaveEachEpoch.on_train_epoch_end

    def killed(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SaveEachEpoch, "on_train_epoch_end", killed)
        cli(*arguments, f"output={tmp_path}/parts", fails=True)
    ask = SoundCourse.ask
    monkeypatch.setattr(SoundCourse, "ask", lambda self, path: ask(self, path) if path.stem == "empty" else 1 / 0)
    cli(*arguments, f"output={tmp_path}/parts", "resume=true")
    whole, parts = (fieldzoo.load(tmp_path / name).state_dict() for name in ("whole", "parts"))
    assert all((whole[name] == parts[name]).all() for name in whole)


@pytest.mark.parametrize("live", [False, True], ids=["stored", "live"])
def test_a_sound_model_teaches_another_architecture_on_its_own_split(cli, sound_model, tones, tmp_path, live):
    student = [*SOUND_TRAINING[:8], "model.backbone=callnet", "model.pretrained=false"] if live else STUDENT
    arguments = [f"teacher.path={sound_model}", f"teacher.live={live}", f"data.root={tones}", "data.split_seed=5"]
    cli("distill", *student, *arguments, "compression.weights.task=0", "trainer.max_steps=120", f"output={tmp_path}")
    assert [heard(tmp_path, pitch) for pitch in PITCHES.values()] == [{label} for label in PITCHES]
    assert fieldzoo.load(tmp_path).info.split == fieldzoo.load(sound_model).info.split


def test_an_onnx_file_teaches_classes_of_unlabelled_photos(cli, tmp_path):
    make_photos(tmp_path / "photos", count=12)
    steps = "gaps = Conv(x, weights) top = GlobalMaxPool(gaps) flat = Flatten(top) logits = Add(flat, bias)"
    weights = 20 * np.array([[1, 0, -1], [-1, 0, 1]]).reshape(2, 3, 1, 1)
    save_graph(tmp_path / "t.onnx", [1, 3, 48, 48], "float[1,2] logits", steps, weights=weights, bias=[-10, -10])
    (tmp_path / "t.txt").write_text("\n".join(SPOTS), encoding="utf-8")
    teacher = [f"teacher.path={tmp_path}/t.onnx", f"teacher.labels={tmp_path}/t.txt", "teacher.image_size=48"]
    student = ["experiment=image_classes", "model.backbone=test_efficientnet", "model.pretrained=false"]
    student += ["model.image_size=32", "data.batch_size=16", "optimizer.lr=0.01", "trainer.max_steps=120"]
    cli("distill", *teacher, *student, f"data.unlabelled={tmp_path}/photos", f"output={tmp_path}/out")
    model = fieldzoo.load(tmp_path / "out")
    assert [model.predict(np.array(photo(colour, 999)))[0].label for colour in SPOTS.values()] == list(SPOTS)


@pytest.mark.parametrize("given", ["unlabelled", "root"])
def test_a_detector_s_boxes_train_another(cli, detector, boxes, tmp_path, monkeypatch, given):
    shutil.copytree(boxes / "images", tmp_path / "frames")
    begin, drawn = BoxCourse.begin, []
    monkeypatch.setattr(BoxCourse, "begin", lambda *call: (begin(*call), drawn.extend(call[0].data.drawn))[0])
    student = [*IMAGE_TRAINING[:4], "model.width=0.08", "compression.weights.task=0", "trainer.max_steps=2"]
    data = f"data.{given}={boxes if given == 'root' else tmp_path / 'frames'}"
    cli("distill", *student, f"teacher.path={detector}/model.onnx", data, f"output={tmp_path}/out")
    assert sorted(fieldzoo.load(tmp_path / "out").labels) == ["piglet", "sow"]
    errors = [
        np.abs(np.subtract(box.corners, scene(int(picture.path.stem[-4:]))[1][box.label == "piglet"])).max()
        for picture in drawn
        for box in picture.boxes
    ]
    assert len(errors) > 1.5 * len(drawn) and 0.01 < np.median(errors) < 5  # the teacher's, and near the truth
