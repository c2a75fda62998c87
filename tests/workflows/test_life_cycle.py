"""Every kind of model through train, compress, export, predict and evaluate."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from makers import PITCHES, RATE, SOUND_TRAINING, metrics_of, rows_of, tone, write_sound

import fieldzoo

LOW, HIGH = PITCHES
FEW_STEPS = ["compression.steps=20", "compression.pruning.rounds=2", "data.val_fraction=0.3"]


def test_training_learns_and_writes_its_three_files(sound_model):
    assert metrics_of(sound_model)["validation"]["macro_ap"] > 0.95
    report = (sound_model / "report.html").read_text(encoding="utf-8")
    assert "Grünfink 鸟" in report and "&lt;script&gt;" in report and "<script>" not in report
    model = fieldzoo.load(sound_model / "model.safetensors")
    assert isinstance(model, torch.nn.Module) and not model.training
    assert model.labels == sorted(PITCHES)
    assert {record.label for record in model.predict(tone(1000), RATE)} == {LOW}
    assert model.embed(tone(1000, 3), RATE).shape == (3, model.network.classifier.in_features)


@pytest.mark.parametrize("sound", [np.zeros(RATE), np.zeros(99), tone(0), 20 * tone(0)])
def test_silence_and_noise_give_finite_scores_and_no_detection(sound_model, sound):
    model = fieldzoo.load(sound_model)
    assert model.predict(sound, RATE) == []
    scores = [record.score for record in model.predict(sound, RATE, threshold=0)]
    assert scores and np.isfinite(scores).all()


def test_compress_then_fine_tune_the_pruned_shape(cli, sound_model, tones, tmp_path):
    write_sound(tmp_path / "unlabelled/a.wav", tone(2000, 9))
    arguments = [f"checkpoint={sound_model}", f"data.root={tones}", f"data.unlabelled={tmp_path}/unlabelled"]
    cli("compress", *arguments, "budget.macs=0.4", "compression.pruning.activation=relu", f"output={tmp_path}/small")
    teacher, student = fieldzoo.load(sound_model), fieldzoo.load(tmp_path / "small")
    assert 0.97 * 0.4 <= student.info.macs / teacher.info.macs <= 0.4
    assert student.info.split["validation"] == teacher.info.split["validation"]
    assert metrics_of(tmp_path / "small")["validation"]["macro_ap"] > 0.9

    for label, pitch in {"a": 500, "b": 2000, "c": 6000}.items():
        for seed in range(4):
            write_sound(tmp_path / f"new/{label}/{seed}.wav", tone(pitch, seed=seed))
    for extra in (["trainer.max_steps=60"], ["experiment=few_clips"]):
        cli(
            "train",
            f"checkpoint={tmp_path}/small",
            f"data.root={tmp_path}/new",
            f"output={tmp_path}/tuned",
            "overwrite=true",
            *extra,
        )
        tuned = fieldzoo.load(tmp_path / "tuned")
        assert tuned.labels == ["a", "b", "c"] and tuned.info.macs < 1.2 * student.info.macs
        assert tuned.predict(tone(6000, seed=9), RATE)[0].label == "c"


def test_the_smallest_model_within_a_drop(cli, sound_model, tones, tmp_path):
    cli(
        "compress",
        f"checkpoint={sound_model}",
        f"data.root={tones}",
        "budget.max_drop=0.2",
        "compression.trials=2",
        f"output={tmp_path}",
    )
    metrics = metrics_of(tmp_path)
    share = min(trial["macs"] for trial in metrics["trials"] if trial["drop"] <= 0.2)
    assert fieldzoo.load(tmp_path).info.macs / metrics["before"]["macs"] == pytest.approx(share, rel=0.1)


def test_evaluate_leaves_out_what_was_trained_on(cli, sound_model, onnx_model, tones, tmp_path):
    split = metrics_of(sound_model)["split"]
    shutil.copytree(tones, tmp_path / "renamed")
    printed = cli(
        "evaluate", f"checkpoint={sound_model}", f"data.root={tmp_path}/renamed", f"output={tmp_path}/a.json"
    ).out
    results = json.loads((tmp_path / "a.json").read_text(encoding="utf-8"))
    assert (results["left_out"], results["examples"]) == (split["train"], split["validation"])
    assert "used for tuning" in printed
    printed = cli("evaluate", f"checkpoint={onnx_model}", f"data.root={tones}", f"output={tmp_path}/b.json").out
    (caveat,) = json.loads((tmp_path / "b.json").read_text(encoding="utf-8"))["caveats"]
    assert "does not know" in caveat and caveat in printed


def test_evaluate_names_and_counts_the_labels_that_the_model_lacks(cli, onnx_model, tmp_path):
    write_sound(tmp_path / "d/a.wav", tone(1000, 6))
    (tmp_path / "d/a.txt").write_text(f"0\t1\t{LOW}\n2\t3\tGrünfink_鸟\n4\t5\tGrünfink_鸟\n", encoding="utf-8")
    printed = cli("evaluate", f"checkpoint={onnx_model}", f"data.root={tmp_path}/d", f"output={tmp_path}/a.json").err
    assert json.loads((tmp_path / "a.json").read_text(encoding="utf-8"))["other_labels"] == {"Grünfink_鸟": 2}
    assert f"Grünfink_鸟 (2, spelt '{LOW}' in the model)" in printed


def test_evaluate_counts_events_and_sets_thresholds_for_a_false_alarm_rate(cli, sound_model, tmp_path):
    # Two marked calls, of which the second is not there, and one call that is not marked.
    write_sound(tmp_path / "d/a.wav", np.concatenate([tone(1000, 2), tone(0, 10), tone(1000, 2), tone(0, 4)]))
    (tmp_path / "d/a.txt").write_text(f"0\t2\t{LOW}\n6\t7\t{LOW}\n", encoding="utf-8")

    def evaluated(*extra):
        cli("evaluate", f"data.root={tmp_path}/d", f"output={tmp_path}/a.json", "overwrite=true", *extra)
        return json.loads((tmp_path / "a.json").read_text(encoding="utf-8"))

    results = evaluated(f"checkpoint={sound_model}")
    assert (results["events"], results["event_recall"], results["false_alarms_per_hour"]) == pytest.approx(
        (2, 0.5, 200)
    )
    evaluated(f"checkpoint={sound_model}", "false_alarms_per_hour=10", f"save_model={tmp_path}/quiet.safetensors")
    results = evaluated(f"checkpoint={tmp_path}/quiet.safetensors")
    assert (results["false_alarms_per_hour"], results["used_for_tuning"]) == (0, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["experiment=wheat_impacts", "trainer.max_steps=200", "format=tflite"],
        ["experiment=wheat_impacts_paper", "trainer.max_steps=200", "optimizer.lr=0.01", "format=onnx"],
        ["experiment=music_genres", "model.window_s=1", "trainer.max_steps=60", "search.evaluations=7", "format=onnx"],
        [
            *SOUND_TRAINING[1:2],
            "experiment=pig_sounds_paper",
            "model.width=0.2",
            "model.resolution=0.143",
            "budget.macs=0.9",
            "trainer.max_steps=80",
            "data.batch_size=8",
            "format=onnx",
        ],
    ],
    ids=["wheat", "wheat_paper", "music", "pig_paper"],
)
def test_the_other_sound_systems_run_end_to_end(cli, tones, tmp_path, arguments):
    cli("run", *arguments, *FEW_STEPS, f"data.root={tones}", f"output={tmp_path}")
    metrics = metrics_of(tmp_path)
    assert metrics["macs"] < metrics["before"]["macs"] and len(metrics["exports"]) == 2
    (exported,) = (path for path in tmp_path.glob("model.*") if path.suffix != ".safetensors")
    source, copy = (fieldzoo.load(path).predict(tones / HIGH / "0.wav", threshold=0) for path in (tmp_path, exported))
    assert [record.score for record in source] == pytest.approx([record.score for record in copy], abs=1e-4)


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    lines = [
        f"team{n % 4},{'ab'[n % 3 == 0]},{rng.normal(4 * (n % 3 == 0)):.3f},{rng.normal() if n % 5 else ''}"
        for n in range(120)
    ]
    (tmp_path / "calls.csv").write_text("\n".join(["Recording Team,Valence,F0,F1", *lines]))
    columns = ["data.label_column=Valence", "data.features=F0:F1", "data.group=Recording Team"]
    return ["experiment=feature_table", f"data.root={tmp_path}/calls.csv", "trainer.max_steps=80", *columns]


def test_a_feature_table_with_empty_cells(cli, table, tmp_path):
    cli("run", *table, *FEW_STEPS, "format=onnx", f"output={tmp_path}/out")
    cli("predict", f"checkpoint={tmp_path}/out/model.onnx", f"input={tmp_path}/calls.csv", f"output={tmp_path}/p.csv")
    pairs = list(zip(rows_of(tmp_path / "p.csv"), rows_of(tmp_path / "calls.csv"), strict=True))
    assert np.mean([found["label"] == row["Valence"] for found, row in pairs]) > 0.9


def test_cross_validation_and_baselines_share_their_folds(cli, table, tmp_path):
    cli("train", *table, "data.folds=4", f"output={tmp_path}/out")
    folds = metrics_of(tmp_path / "out")
    assert folds["cross_validation"]["mean"] > 0.9 and np.sum(folds["validation"]["confusion"]) == 120
    cli("baselines", *table[:2], *table[3:], "data.folds=4", f"output={tmp_path}/b.json")
    results = json.loads((tmp_path / "b.json").read_text())
    assert len(results) == 4 and all(
        len(result["values"]) == 4 and result["mean"] > 0.85 for result in results.values()
    )


def test_baselines_and_inspect_on_sound_with_background(cli, tones, tmp_path):
    assert "macro_ap" in cli("baselines", f"data.root={tones}", f"output={tmp_path}/b.json").out
    assert max(result["mean"] for result in json.loads((tmp_path / "b.json").read_text()).values()) > 0.95
    printed = cli("inspect", f"data.root={tones}", f"output={tmp_path}/a.html").out
    background = next(line.split() for line in printed.splitlines() if "(background)" in line)
    assert int(background[1]) + int(background[2]) == 18 and "54 of 54 files are used" in printed
    assert (tmp_path / "a.html").read_text(encoding="utf-8").count("<img") == 9


def test_a_sweep_ends_in_one_table(cli, table, tmp_path):
    cli("train", *table, "model.dropout=0.0,0.5", "--multirun", f"output={tmp_path}/out")
    for number, (row, dropout) in enumerate(zip(rows_of(tmp_path / "out/summary.csv"), (0.0, 0.5), strict=True)):
        assert row["overrides"] == f"model.dropout={dropout}"
        assert fieldzoo.load(tmp_path / f"out/{number}").info.network["dropout"] == dropout
        assert float(row["accuracy"]) == pytest.approx(metrics_of(tmp_path / f"out/{number}")["validation"]["accuracy"])


def test_budgets_from_a_latency_table(cli, table, tmp_path):
    cli("train", *table, "model.hidden=[300,300]", f"output={tmp_path}/big")
    cli("probes", f"checkpoint={tmp_path}/big", f"output={tmp_path}/probes")
    cli("benchmark", f"checkpoint={tmp_path}/probes", f"output={tmp_path}/table.json")
    # Stand in for a device whose time goes with the MACs, so that nothing here depends on a clock.
    measured = json.loads((tmp_path / "table.json").read_text())
    for probe in measured["probes"]:
        probe["latency_ms"] = 1 + probe["work"]["dense_macs"] / 10_000
    (tmp_path / "table.json").write_text(json.dumps(measured))
    arguments = [f"checkpoint={tmp_path}/big", table[1], f"budget.latency_table={tmp_path}/table.json", *FEW_STEPS]
    cli("compress", *arguments, "budget.latency_ms=4", f"output={tmp_path}/fast")
    assert metrics_of(tmp_path / "fast")["macs"] == pytest.approx(30_000, rel=0.05)
    cli("compress", *arguments, "budget.size_mb=0.1", f"output={tmp_path}/light")
    cli("export", f"checkpoint={tmp_path}/light", f"output={tmp_path}/light.onnx")
    assert 90_000 < (tmp_path / "light.onnx").stat().st_size <= 100_000


def test_without_the_converter_run_ends_with_onnx(cli, table, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "litert_torch", None)
    assert "only ONNX" in cli("run", *table, *FEW_STEPS, f"output={tmp_path}/out").err
    assert fieldzoo.load(tmp_path / "out/model.onnx").predict([[4, 0]])[0].label == "b"
    assert (
        "fieldzoo[tflite]"
        in cli("export", f"checkpoint={tmp_path}/out", f"output={tmp_path}/a.tflite", fails=True).error
    )
