import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from makers import COMMAND, RAY, RAY_ENVIRONMENT, recordings, tone, write_sound


def written(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def predicting(onnx_model, tmp_path):
    recordings(tmp_path / "in", [f"site{number % 2}/{number}.wav" for number in range(5)])
    return ["predict", f"checkpoint={onnx_model}", f"input={tmp_path / 'in'}", "threshold=0"]


@pytest.mark.parametrize("split", [["parts=2"], ["parts=7", "--multirun"]])
def test_parts_give_the_result_of_one_run(cli, predicting, tmp_path, split):
    (tmp_path / "in/broken.wav").write_text("no sound")
    whole = cli(*predicting, f"output={tmp_path}/one/a.csv", fails=True)
    assert cli(*predicting, *split, f"output={tmp_path}/many/a.csv", fails=True).error == whole.error
    assert written(tmp_path / "many") == written(tmp_path / "one")


def test_a_part_that_was_scored_is_merged_only_with_its_own_settings(cli, predicting, tmp_path, monkeypatch):
    output = f"output={tmp_path}/many/a.csv"
    cli(*predicting, f"output={tmp_path}/one/a.csv")
    for part in (0, 1):
        cli(*predicting, "parts=2", f"part={part}", output)
    assert "another overlap_s" in cli(*predicting, "parts=2", "overlap_s=0.1", output, fails=True).error
    monkeypatch.setattr("fieldzoo.runtime.sound.analysis.SoundAnalysis.score", None)  # nothing is scored again
    cli(*predicting, "parts=2", output)
    assert written(tmp_path / "many") == written(tmp_path / "one")
    assert "needs parts=3" in cli(*predicting, "parts=2", "part=2", output, fails=True).error


def process_with(path):
    """The one that has this file open."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            if path in map(Path.readlink, (process / "fd").iterdir()):
                return int(process.name)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it finds the worker in /proc")
def test_a_ray_worker_may_die(cli, predicting, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_ray_launcher")
    write_sound(tmp_path / "in/long.wav", tone(1000, 200))  # the first file, so of part 0
    predicting = [*predicting[:-1], "overlap_s=0.45", "threads=1"]
    cli(*predicting, f"output={tmp_path}/one/a.csv")
    command = [COMMAND, *predicting, "parts=2", *RAY, f"output={tmp_path}/many/a.csv"]
    with subprocess.Popen(command, env=os.environ | RAY_ENVIRONMENT) as run:
        while not (journal := tmp_path / "many/a.csv.0.partial").exists() or not (worker := process_with(journal)):
            assert run.poll() is None, "it ended before the worker was found"
            time.sleep(0.01)
        assert worker != run.pid
        os.kill(worker, signal.SIGKILL)
        assert run.wait(200) == 0
    assert written(tmp_path / "many") == written(tmp_path / "one")
