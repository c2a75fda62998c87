"""No run writes over what it did not make, shares its folder, or trusts what is stale or cut short."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from makers import make_tones, metrics_of, read_data, scene, tone, write_sound

from fieldzoo.runtime.survey import Survey


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.fixture
def predicting(onnx_model, tmp_path):
    sound = write_sound(tmp_path / "a.wav", tone(1000))
    return ["predict", f"checkpoint={onnx_model}", f"input={sound}", f"output={tmp_path}/out.csv"]


@pytest.mark.parametrize("name", ["out.csv", "out.coverage.csv"])
def test_an_interrupted_run_gives_no_right_to_overwrite(cli, predicting, tmp_path, monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr("fieldzoo.runtime.results.Results.write", interrupt)
        cli(*predicting, fails=True)
    (tmp_path / name).write_text("precious")
    assert f"{name} already exists" in cli(*predicting, fails=True).error
    assert (tmp_path / name).read_text() == "precious"


def test_a_run_that_was_stopped_while_writing_replaces_its_own_files(cli, predicting, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fieldzoo.runtime.sound.results.SoundResults.write_records", interrupt)
        cli(*predicting, fails=True)
    assert (tmp_path / "out.coverage.csv").exists()
    cli(*predicting)
    assert len((tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()) == 3


def test_a_file_that_appears_during_a_run_is_kept(cli, predicting, tmp_path, monkeypatch):
    run = Survey.run
    monkeypatch.setattr(Survey, "run", lambda *given: (run(*given), (tmp_path / "out.csv").write_text("precious")))
    assert "already exists" in cli(*predicting, fails=True).error
    assert (tmp_path / "out.csv").read_text() == "precious"


def test_pictures_are_not_drawn_over_any_file(cli, detector, tmp_path):
    for name in ("in/a.png", "in/b.png", "frames/b.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        scene(0)[0].save(tmp_path / name)
    before = (tmp_path / "frames/b.jpg").read_bytes()
    arguments = [f"checkpoint={detector}/model.onnx", f"input={tmp_path}/in", f"output={tmp_path}/out.csv"]
    assert "b.jpg already exists" in cli("predict", *arguments, f"pictures={tmp_path}/frames", fails=True).error
    assert [path.read_bytes() for path in (tmp_path / "frames").iterdir()] == [before]


@pytest.fixture
def training(tmp_path):
    make_tones(tmp_path / "calls", count=3)
    return [
        *("train", "experiment=wheat_impacts", "trainer.max_steps=2"),
        *(f"data.root={tmp_path}/calls", f"output={tmp_path}/run"),
    ]


def test_two_runs_cannot_share_a_folder_but_a_killed_one_frees_it(cli, training, tmp_path):
    (tmp_path / "run").mkdir()
    holding = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holding, tmp_path / "run/.fieldzoo-running"], **pipes) as other:
        other.stdout.readline()
        for switch in ("resume=false", "resume=true", "overwrite=true"):
            assert "another run is writing" in cli(*training, switch, fails=True).error
        other.kill()
    cli(*training)
    assert metrics_of(tmp_path / "run")["history"][-1]["step"] == 2


@pytest.mark.parametrize("others", [[], ["logs"]])
def test_resuming_replaces_nobody_s_report(cli, training, tmp_path, others):
    for name in ("", *others):
        (tmp_path / "run" / name).mkdir()
    (tmp_path / "run/report.html").write_text("precious")
    assert ("already exists" if others else "no run to resume") in cli(*training, "resume=true", fails=True).error
    assert (tmp_path / "run/report.html").read_text() == "precious"


@pytest.mark.parametrize("corrected", ["0.2\t0.6\twren\n", "0.3\t0.6\towl\n"])
def test_resuming_notices_corrected_labels(cli, training, tmp_path, corrected):
    shutil.rmtree(tmp_path / "calls")
    for number, label in enumerate(["owl", "owl", "wren"]):
        write_sound(tmp_path / f"calls/{number}.wav", tone(1000, seed=number))
        (tmp_path / f"calls/{number}.txt").write_text(f"0.2\t0.6\t{label}\n")
    cli(*training, "data.val_fraction=0")
    cli(*training, "data.val_fraction=0", "resume=true")
    (tmp_path / "calls/0.txt").write_text(corrected)
    assert "differs in its data" in cli(*training, "data.val_fraction=0", "resume=true", fails=True).error


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize(
    ("name", "experiment", "suffix"),
    [("tones", "bird_sounds", "f32"), ("tones", "bird_sounds", "npz"), ("boxes", "pig_detection", "npz")],
)
def test_a_cache_file_that_is_cut_short_is_made_again(request, tmp_path, monkeypatch, name, experiment, suffix, share):
    def batch():
        (data := read_data(request.getfixturevalue(name), experiment)).split()
        return data.draw(np.random.default_rng(0))[0]

    monkeypatch.setenv("FIELDZOO_CACHE", str(tmp_path))
    expected = batch()
    for path in (paths := list(tmp_path.glob(f"*.{suffix}"))):
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert paths and np.array_equal(batch(), expected)
