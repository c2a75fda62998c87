"""Classes of whole images, through every command."""

import json

import numpy as np
import pytest
from conftest import succeed
from makers import SPOTS, make_photos, metrics_of, photo, read_data, rows_of
from PIL import Image, ImageDraw

import fieldzoo

RUST, SPOT = SPOTS
TRAINING = [
    *("experiment=image_classes", "model.backbone=test_efficientnet", "model.pretrained=false", "model.image_size=48"),
    *("data.batch_size=16", "data.val_fraction=0.3", "optimizer.lr=0.005", "trainer.max_steps=150"),
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with the photos, and with the output of a whole run."""
    folder = tmp_path_factory.mktemp("photos")
    make_photos(folder / "data/train")
    make_photos(folder / "data/test", count=5, first_seed=1000)
    compressing = ["budget.macs=0.6", "compression.steps=60", "compression.pruning.rounds=1", "format=onnx"]
    succeed("run", *TRAINING, *compressing, f"data.root={folder}/data", f"output={folder}/out")
    return folder


def test_a_run_learns_the_photos_and_compresses(trained):
    metrics = metrics_of(trained / "out")
    assert metrics["validation"]["accuracy"] > 0.9 and metrics["macs"] <= 0.6 * metrics["before"]["macs"]
    assert metrics["split"] == {"grouping": "image", "train": 28, "validation": 12}
    assert "What is taken for what" in (trained / "out/report.html").read_text(encoding="utf-8")


def test_evaluate_scores_the_test_part(cli, trained, tmp_path):
    cli("evaluate", f"checkpoint={trained}/out", f"data.root={trained}/data", f"output={tmp_path}/a.json")
    results = json.loads((tmp_path / "a.json").read_text(encoding="utf-8"))
    assert results["examples"] == 10 and results["accuracy"] > 0.85


def test_predict_names_each_photo_and_no_blank_frame(cli, trained, tmp_path):
    (tmp_path / "card").mkdir()
    photo(SPOTS[RUST], 5000).resize((1600, 1200)).save(tmp_path / "card/a.JPG")
    photo(SPOTS[SPOT], 5001).convert("RGBA").save(tmp_path / "card/b.png")
    Image.new("L", (80, 60)).save(tmp_path / "card/night.jpg")
    (tmp_path / "card/broken.jpg").write_bytes(b"\xff\xd8")
    arguments = [f"checkpoint={trained}/out/model.onnx", f"input={tmp_path}/card", f"output={tmp_path}/a.csv"]
    assert "broken.jpg" in cli("predict", *arguments, fails=True).error
    assert [(row["file"][-5:], row["label"]) for row in rows_of(tmp_path / "a.csv")] == [
        ("a.JPG", RUST),
        ("b.png", SPOT),
    ]
    assert [row["frames_analysed"] for row in rows_of(tmp_path / "a.coverage.csv")] == ["1", "1", "0", "1"]


def test_the_model_and_its_int8_export_agree(cli, trained, tmp_path):
    cli(
        "export",
        f"checkpoint={trained}/out",
        "precision=int8",
        f"data.root={trained}/data",
        f"output={tmp_path}/a.tflite",
    )
    model, pixels = fieldzoo.load(trained / "out"), np.asarray(photo(SPOTS[SPOT], 5002))
    source, small = (own.predict(pixels, threshold=0) for own in (model, fieldzoo.load(tmp_path / "a.tflite")))
    assert [record.score for record in small] == pytest.approx([record.score for record in source], abs=0.1)
    assert model.embed(trained / "data/test").shape[0] == 10


def test_inspect_counts_and_shows_the_classes(cli, trained, tmp_path):
    printed = cli("inspect", "experiment=image_classes", f"data.root={trained}/data", f"output={tmp_path}/a.html").out
    assert [RUST, "17", "3", "5"] in [line.split() for line in printed.splitlines()]
    assert (tmp_path / "a.html").read_text(encoding="utf-8").count("<img") == 8


def test_a_manifest_with_sites_background_and_two_labels(tmp_path):
    make_photos(tmp_path, count=12)
    labels = {RUST: ["rust"] * 11 + ['"rust,spot"'], SPOT: ["spot"] * 9 + ["background", "background", "NA"]}
    lines = [
        f"{folder}\\IMG_{n:04d}.jpg,{label},farm{n % 4}"
        for folder, own in labels.items()
        for n, label in enumerate(own)
    ]
    (tmp_path / "all.csv").write_text("\r\n".join(["Path,Label,Farm", *lines]), encoding="utf-8-sig")
    data = read_data(tmp_path, "image_classes", group="Farm", val_fraction=0.25)
    data.split()
    assert data.info.labels == ["rust", "spot"] and data.info.multilabel and data.grouping == "column Farm"
    assert np.sum([targets for *_, targets in data.examples(data.items)], axis=0).tolist() == [12, 10]
    farms = [{picture.group for picture in side} for side in (data.training, data.validation)]
    assert farms[1] and farms[0].isdisjoint(farms[1]) and data.files == {"used": 24, "not labelled in all.csv": 1}


def test_a_camera_trap_s_series_are_cut_in_time_for_each_class(tmp_path):
    for label, colour in SPOTS.items():
        (tmp_path / label).mkdir()
        for number in range(30):
            ImageDraw.Draw(frame := photo(None, 1, (160, 120))).ellipse([4 * number, 40, 4 * number + 25, 65], colour)
            frame.save(tmp_path / label / f"IMG_{number:04d}.jpg")
    data = read_data(tmp_path, "image_classes")
    data.split()
    for label in SPOTS:
        sides = [
            [int(item.path.stem[4:]) for item in side if label in item.labels]
            for side in (data.training, data.validation)
        ]
        assert max(sides[0]) + 1 < min(sides[1])


def test_one_class_alone_needs_background(tmp_path):
    make_photos(tmp_path, count=3, spots={RUST: "red"})
    with pytest.raises(fieldzoo.FieldzooError, match="only class"):
        read_data(tmp_path, "image_classes")
    make_photos(tmp_path, count=3, spots={"background": None}, first_seed=50)
    assert read_data(tmp_path, "image_classes").info.multilabel
