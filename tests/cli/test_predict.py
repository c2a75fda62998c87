"""Analysing a season of files, and a live stream."""

import shutil
import sqlite3
import subprocess
import time

import crowsetta
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import COMMAND, PITCHES, RATE, rows_of, tone, write_sound

import fieldzoo
from fieldzoo.runtime.journal import Journal
from fieldzoo.runtime.sound import live
from fieldzoo.runtime.sound.records import SoundRecord, merged

LOW, HIGH = PITCHES


@pytest.fixture
def card(tmp_path):
    write_sound(tmp_path / "card/20240501_053000.WAV", np.concatenate([tone(1000, 3), tone(0, 3), tone(3000, 1.4)]))
    write_sound(tmp_path / "card/deep/dead.wav", np.zeros(2 * RATE))
    write_sound(tmp_path / "card/=tab\there.flac", tone(3000, 2), codec="flac")
    return tmp_path / "card"


@pytest.fixture
def predict(cli, onnx_model, card, tmp_path):
    def run(*arguments, output="out.csv", **options):
        return cli(
            "predict", f"checkpoint={onnx_model}", f"input={card}", f"output={tmp_path / output}", *arguments, **options
        )

    return run


def test_rows_carry_clock_time_and_coverage_shows_a_dead_microphone(predict, tmp_path):
    predict("merge=true")
    rows = [row for row in rows_of(tmp_path / "out.csv") if "053000" in row["file"]]
    assert [(row["start_s"], row["end_s"], row["label"], row["clock_time"]) for row in rows] == [
        ("0.0", "3.0", LOW, "2024-05-01T05:30:00.000"),
        ("6.0", "7.4", f"'{HIGH}", "2024-05-01T05:30:06.000"),
    ]
    coverage = [(row["seconds_analysed"], row["seconds_flat"]) for row in rows_of(tmp_path / "out.coverage.csv")]
    assert coverage == [("7.4", "0.0"), ("2.0", "0.0"), ("2.0", "2.0")]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["card", "out.coverage.csv", "out.csv"]


def test_crowsetta_reads_raven_and_audacity_output(predict, tmp_path):
    predict("merge=true", "format=raven", output="table.txt")
    table = crowsetta.formats.bbox.Raven.from_file(tmp_path / "table.txt")
    assert [(box.onset, box.offset, box.label) for box in table.to_bbox()] == [
        (0, 3, LOW),
        (6, 7.4, f"'{HIGH}"),
        (7.4, 9.4, f"'{HIGH}"),
    ]
    assert table.df["File Offset (s)"].tolist() == [0, 6, 0]
    predict("merge=true", "format=audacity", output="labels")
    labels = crowsetta.formats.seq.AudSeq.from_file(tmp_path / "labels/20240501_053000.txt")
    assert (labels.start_times.tolist(), labels.labels.tolist()) == ([0, 6], [LOW, f"'{HIGH}"])
    assert (tmp_path / "labels/deep/dead.txt").read_text() == ""


def test_bad_files_are_listed_and_the_rest_is_analysed(predict, card, tmp_path):
    (card / "empty.wav").touch()
    (card / "junk.mp3").write_text("junk" * 99)
    error = predict(fails=True).error
    assert "empty.wav: the file is empty" in error and "junk.mp3: not readable" in error
    assert len({row["file"] for row in rows_of(tmp_path / "out.csv")}) == 2


def test_a_fine_overlap_does_not_drift_and_a_stream_scores_like_the_whole(onnx_model, tmp_path):
    model, samples = fieldzoo.load(onnx_model), tone(1000, 70.05)
    records = model.predict(write_sound(tmp_path / "a.wav", samples, codec="pcm_f32le"), threshold=0, overlap_s=0.9)[
        ::2
    ]
    assert [record.start_s for record in records] == [step / 10 for step in range(691)] + [69.05]
    whole = model.infer(np.stack([samples[round(record.start_s * RATE) :][:RATE] for record in records]))[0]
    assert [record.score for record in records] == pytest.approx(whole[:, 0], abs=1e-5)


def test_a_rate_that_cannot_cover_the_band_is_reported(predict, card):
    write_sound(card / "narrow.wav", tone(1000, rate=8000), 8000)
    assert "8000 Hz cannot cover" in predict().err


def test_inputs_and_earlier_results_are_safe(predict, card, tmp_path):
    (tmp_path / "out.csv").write_text("precious")
    assert "overwrite=true" in predict(fails=True).error
    assert (tmp_path / "out.csv").read_text() == "precious"
    assert "is an input" in predict("overwrite=true", output="card/deep/dead.wav", fails=True).error


def test_an_interrupted_run_notices_changes(predict, card, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("fieldzoo.runtime.results.Results.write", interrupt)
        predict(fails=True)
    assert "another threshold" in predict("threshold=0.1", fails=True).error
    write_sound(card / "deep/dead.wav", tone(1000, 4))
    scored, add = set(), Journal.add
    monkeypatch.setattr(Journal, "add", lambda journal, file, block: (scored.add(file.name), add(journal, file, block)))
    predict()
    assert scored == {"dead.wav"}
    assert len({row["file"] for row in rows_of(tmp_path / "out.csv")}) == 3


def test_a_killed_run_carries_on_to_the_same_output(predict, onnx_model, card, tmp_path):
    write_sound(card / "0.wav", tone(1000, 30))
    for number in range(1, 150):
        shutil.copy(card / "0.wav", card / f"{number}.wav")
    arguments = [f"checkpoint={onnx_model}", f"input={card}", f"output={tmp_path}/out.csv", "threshold=0"]
    process, log = subprocess.Popen([COMMAND, "predict", *arguments]), tmp_path / "out.csv.partial-wal"
    while process.poll() is None and not (log.exists() and log.stat().st_size > 500_000):
        time.sleep(0.002)
    process.kill()
    process.wait()
    assert not (tmp_path / "out.csv").exists()
    journal = sqlite3.connect(tmp_path / "out.csv.partial")
    assert 0 < journal.execute("select count(*) from finished").fetchone()[0] < 153
    journal.close()
    predict("threshold=0")
    predict("threshold=0", output="unbroken.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "unbroken.csv").read_bytes()


@pytest.mark.parametrize("raw", [False, True])
def test_a_live_stream_reports_before_it_ends(onnx_model, tmp_path, raw):
    header, _, sound = write_sound(tmp_path / "a.wav", tone(1000, 3)).read_bytes().partition(b"data")
    options = [f"checkpoint={onnx_model}", "input=-", "patience_s=1", "min_duration_s=2", *[f"raw_rate={RATE}"] * raw]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([COMMAND, "predict", *options], **pipes) as process:
        process.stdin.write(sound[4:] if raw else header + b"data" + sound)
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"file,start_s")
        assert process.stdout.readline().decode().startswith(f"-,1.0,2.0,{LOW}")
        assert b"stalled" in process.stderr.readline()
        _, reported = process.communicate(bytes(2 * 3 * RATE), timeout=60)
    assert b"flat" in reported and process.returncode == 0


def detections(starts):
    return [SoundRecord("", start, start + 1, "owl", 0.9) for start in sorted(starts)]


def test_alerts_wait_for_the_duration_and_then_rest():
    assert [alert.start_s for alert in live.alerts(detections([0, 2, 3, 4, 5, 6, 7, 8, 20]), 2, 5)] == [3, 8]


@given(st.sets(st.integers(0, 30)))
def test_merging_covers_the_same_time_in_pieces_that_do_not_touch(starts):
    pieces = list(merged(detections(starts)))
    assert [second for piece in pieces for second in range(piece.start_s, piece.end_s)] == sorted(starts)
    assert not {piece.end_s for piece in pieces} & starts


def test_classes_keeps_some_and_names_renames_them(predict, onnx_model, card, tmp_path):
    predict(output="all.csv")
    expected = [row | {"label": "Greenfinch"} for row in rows_of(tmp_path / "all.csv") if row["label"] == LOW]
    (listed := tmp_path / "local species.txt").write_text(f"\ufeff{LOW}_Greenfinch\r\nCorvus corax_Raven\r\n", "utf-8")
    assert "Corvus corax" in predict(f"classes={listed}", f"names={listed}").err
    assert expected and rows_of(tmp_path / "out.csv") == expected
    assert {record.label for record in fieldzoo.load(onnx_model).predict(card, classes=[LOW.upper()])} == {LOW}
    assert f"did you mean {LOW}" in predict("classes=[Grünfink]", output="b.csv", fails=True).error
    assert "not for sound" in predict("format=yolo", output="c", fails=True).error
