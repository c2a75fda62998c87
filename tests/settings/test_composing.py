"""Defaults < checkpoint < experiment < overrides, and nothing is passed over in silence."""

import json
import shutil

import pytest
import torch
import yaml
from makers import make_boxes, metrics_of, scene, settings_for, tone, write_features, write_sound
from safetensors.torch import load_file, save_file

import fieldzoo
from fieldzoo.settings.composing import compose


@pytest.fixture
def own(tmp_path):
    """Writes a user's experiment, and returns the words that choose it."""

    def write(text, header="# @package _global_\n"):
        (tmp_path / "conf/experiment").mkdir(parents=True, exist_ok=True)
        (tmp_path / "conf/experiment/mine.yaml").write_text(header + text, encoding="utf-8")
        return ["--config-dir", tmp_path / "conf", "experiment=mine"]

    return write


def printed(cli, *arguments):
    return yaml.safe_load(cli(*arguments, "--cfg", "job").out)


def test_the_four_layers_in_their_order(cli, own):
    mine = own("data: {mask: 0.01, warp: 0.02}\ncompression: {steps: 7}\nseed: ${data.split_seed}")
    used = printed(cli, "compress", "checkpoint=esc10-mobilenetv2", *mine, "data.warp=0.03")
    assert [used["data"][name] for name in ("gain_db", "mix", "mask", "warp")] == [14, 0.5, 0.01, 0.03]
    assert (used["compression"]["steps"], used["compression"]["pruning"]["rounds"], used["seed"]) == (7, 4, 0)
    assert "model" not in used and "optimizer" not in used


@pytest.mark.parametrize(("recipe", "macs", "activation"), [("int8", 0.1, "relu"), ("paper", 0.25, None)])
def test_a_compression_recipe_changes_only_what_it_names(recipe, macs, activation):
    for start in ("checkpoint=esc10-mobilenetv2", "experiment=pig_sounds"):
        method = settings_for(start, f"compression={recipe}").compression
        assert (method.default_budget.macs, method.pruning.activation, method.steps) == (macs, activation, 1200)


def test_a_chosen_model_brings_its_own_recipe_to_a_checkpoint():
    settings = settings_for("checkpoint=birds-small", "experiment=few_clips")
    assert (settings.optimizer.name, settings.trainer.max_steps, settings.data.val_fraction) == ("adamw", 300, 0.1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data: {batchsize: 4}", "no setting 'data.batchsize'; did you mean data.batch_size?"),
        ("optimiser: {lr: 0.1}", "did you mean optimizer.lr?"),
        ("optimizer: {name: addam}", "did you mean adam?"),
        ("trainer: {max_step: 3}", "did you mean trainer.max_steps?"),
        ("data: {synthetic_background: never}", "must be true or false"),
        ("optimizer: {name: adamw, momentum: 0.5}", "optimizer.momentum= would have no effect"),
        ("data: {mix: [", "mine.yaml"),
        ("seed: ${nothing}", "nothing"),
    ],
)
def test_a_mistake_in_yaml_gets_one_clear_line(cli, own, text, cause):
    error = cli("train", *own(text), "output=out", fails=True).error
    assert cause in error and "\n" not in error


def test_an_experiment_without_its_header_is_explained(cli, own):
    assert "@package _global_" in cli("train", *own("seed: 1", ""), "output=out", fails=True).error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train experiment=bird_sound", "did you mean bird_sounds?"),
        ("train experimnt=demo", "did you mean experiment?"),
        ("train lr=0.1", "did you mean optimizer.lr?"),
        ("train data.annotations=compleet", "did you mean complete?"),
        ("train trainer.max_steps=-1", "never end"),
        ("train experiment=wheat_impacts data.mix=0.5", "computed once"),
        ("train experiment=few_clips data.gain_db=3", "computed once"),
        ("train checkpoint=knocks-mlp data.warp=0.3", "an MLP"),
        ("train experiment=wheat_impacts optimizer.momentum=0", "not adamw"),
        ("train experiment=music_genres optimizer.lr=0.1", "search.method=null"),
        ("train search.evaluations=3", "search.method"),
        ("train model.pretrained=true", "callnet has no weights"),
        ("train budget.macs=0.5", "train does not use it"),
        ("train data.unlabelled=x", "train does not use it"),
        ("train checkpoint=birds-small model.dropout=0", "that of checkpoint="),
        ("train checkpoint=birds-small data=table", "cannot use table data"),
        ("train experiment=pig_detection false_alarms_per_hour=1", "timed labels"),
        ("run data.folds=3 keep_best=true", "data.folds"),
        ("run max_drop=0.1", "precision=int8"),
        ("compress checkpoint=birds-small optimizer.lr=0.1", "compress does not use it"),
        ("compress checkpoint=birds-small precision=int8", "budgets of time, size or RAM"),
        ("compress checkpoint=birds-small budget.latency_table=x.json", "budget.latency_ms"),
        ("compress checkpoint=birds-small budget.latency_table=x.json budget.size_mb=1 budget.ram_kb=256", "Micro"),
        ("evaluate checkpoint=birds-small data.mix=0.1", "evaluate does not use it"),
        ("inspect optimizer.lr=0.1", "inspect does not use it"),
    ],
)
def test_a_setting_that_is_mistyped_or_would_do_nothing_is_refused(cli, tmp_path, arguments, cause):
    assert cause in cli(*arguments.split(), f"output={tmp_path}/out", fails=True).error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("checkpoint", "extra", "cause"),
    [
        ("knocks-mlp", "min_duration_s=2", "live sound"),
        ("knocks-mlp", "pictures=drawn", "not for sound models"),
        ("knocks-mlp", "overlap_s=0.01", "no regular windows"),
        ("pigs-yolov3", "merge=true", "not for detection models"),
        ("knocks-mlp", "output=o.html", "must end in .csv"),
        ("knocks-mlp", "format=raven", "must end in .txt"),
    ],
)
def test_predict_refuses_what_it_would_not_do(cli, tmp_path, monkeypatch, checkpoint, extra, cause):
    monkeypatch.chdir(tmp_path)
    write_sound(tmp_path / "a.wav", tone(1000))
    assert cause in cli("predict", f"checkpoint={checkpoint}", "input=.", "output=o.csv", extra, fails=True).error
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]


def test_a_run_repeats_from_its_config_in_any_folder(cli, features, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy("features.csv", "${odd} (1).csv")
    arguments = ["train", *features, "data.root=${odd} (1).csv", "seed=3", "model.hidden=[5]", "output=a"]
    shown = printed(cli, *arguments)
    cli(*arguments)
    assert yaml.safe_load((tmp_path / "a/config.yaml").read_text()) == shown
    cli("compress", "checkpoint=a", "data.root=features.csv", "compression.steps=5", "budget.macs=0.7", "output=b")
    monkeypatch.chdir(tmp_path / "a")
    for command, folder in (("train", "a"), ("compress", "b")):
        cli(command, "--config-dir", tmp_path / folder, "--config-name", "config", f"output=again-{folder}")
        weights = (load_file(f"{place}/model.safetensors") for place in (tmp_path / folder, f"again-{folder}"))
        torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_user_s_own_config_file_is_not_written_over(cli, features, tmp_path):
    (tmp_path / "config.yaml").write_text("precious: true")
    assert "config.yaml already exists" in cli("train", *features, f"output={tmp_path}", fails=True).error
    assert (tmp_path / "config.yaml").read_text() == "precious: true"


def test_a_length_in_epochs_is_inherited(cli, features, tmp_path):
    length = ["trainer.max_steps=-1", "trainer.max_epochs=2", "data.batches_per_epoch=3"]
    cli("train", *features, *length, f"output={tmp_path}/a")
    cli("train", f"checkpoint={tmp_path}/a", features[1], f"output={tmp_path}/b")
    assert [point["step"] for point in metrics_of(tmp_path / "b")["history"]] == [3, 6]


def test_callbacks_from_the_settings_run(cli, features, tmp_path):
    stopping = "{_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:val/loss,min_delta:99,patience:1}"
    cli("train", *features, "data.batches_per_epoch=2", f"trainer.callbacks=[{stopping}]", f"output={tmp_path}/a")
    assert metrics_of(tmp_path / "a")["history"][-1]["step"] == 4
    wrong = "trainer.callbacks=[{_target_:nowhere.Thing}]"
    assert "trainer.callbacks" in cli("train", *features, wrong, f"output={tmp_path}/b", fails=True).error


def test_an_entry_s_grouping_is_not_applied_to_other_frames(cli, tmp_path):
    make_boxes(tmp_path, count=18)
    (tmp_path / "data.yaml").write_text("train: images/train\nnames: [pig, piglet]\n")
    assert fieldzoo.load("pigs-yolov3").info.data["group"]  # it would make each of these frames a group of its own
    _, data = fieldzoo.build("checkpoint=pigs-yolov3", f"data.root={tmp_path}")
    videos = [{picture.path.name.split("_")[0] for picture in side} for side in (data.training, data.validation)]
    assert data.settings.group is None and videos[1] and videos[0].isdisjoint(videos[1])
    scene(0)[0].save(tmp_path / "images/train/a.png")
    assert (
        "does not match"
        in cli("evaluate", "checkpoint=pigs-yolov3", f"data.root={tmp_path}", "data.group=site", fails=True).error
    )


def test_facts_of_a_data_set_are_inherited_only_by_it(cli, tmp_path):
    for offset, folder in enumerate(["ours", "theirs"]):
        for number in range(6):
            write_sound(tmp_path / f"{folder}/site{number}_1.wav", tone(1000, seed=10 * offset + number))
            (tmp_path / f"{folder}/site{number}_1.txt").write_text(f"0.1\t0.4\t{'ab'[number % 2]}\n")
    facts = ["data.annotations=complete", "data.group=^[^_]+"]
    cli(
        "train",
        "experiment=wheat_impacts",
        "trainer.max_steps=1",
        f"data.root={tmp_path}/ours",
        *facts,
        f"output={tmp_path}/m",
    )
    shutil.copytree(tmp_path / "ours", tmp_path / "moved")
    same, other = (
        settings_for(f"checkpoint={tmp_path}/m", f"data.root={tmp_path}/{name}").data for name in ("moved", "theirs")
    )
    assert [(data.annotations, data.group) for data in (same, other)] == [("complete", "^[^_]+"), (None, None)]


def test_columns_are_inherited_wherever_they_exist(cli, features, tmp_path):
    for name, seed in (("features", 0), ("new", 1)):
        table = write_features(tmp_path / f"{name}.csv", seed=seed)
        table.write_text(table.read_text().replace("label", "Valence"))
    cli("train", *features, "data.label_column=Valence", "data.group=team", f"output={tmp_path}/m")
    write_features(tmp_path / "plain.csv", seed=2)
    new, plain = (
        settings_for(f"checkpoint={tmp_path}/m", f"data.root={tmp_path}/{name}.csv").data for name in ("new", "plain")
    )
    assert (new.label_column, new.group, plain.label_column) == ("Valence", "team", "label")


def test_a_model_file_sets_no_path_callback_or_reference(tmp_path):
    model = fieldzoo.load("knocks-mlp")
    info = json.loads(model.info.to_json())
    info["recipe"] |= {"output": "elsewhere", "trainer": {"callbacks": [{"_target_": "builtins.print"}]}}
    info["data"] |= {"root": "elsewhere", "label_column": "${oc.env:HOME}"}
    save_file(model.state_dict(), tmp_path / "a.safetensors", {"fieldzoo": json.dumps(info)})
    settings = compose("train", f"checkpoint={tmp_path}/a.safetensors").settings
    assert (settings.output, settings.data.root, settings.trainer.callbacks) == (None, None, [])
    assert settings.data.label_column == "${oc.env:HOME}"


def test_help_explains_the_common_settings_first_and_only_those_of_the_command(cli):
    text = cli("compress", "checkpoint=pigs-yolov3", "--help").out
    common, others = text.split("Other settings:")
    assert "budget.macs=null" in common and "MACs to keep" in common and "compression.steps=2500" in common
    assert "data.collage=0.5" in others and " optimizer.lr" not in text


@pytest.mark.parametrize(("backbone", "width"), [("darknet53", 0.125), ("darknet53_timm", 0.25), ("mobilenetv2", 1)])
def test_the_detector_s_width_suits_its_backbone(backbone, width):
    model = settings_for("experiment=pig_detection", f"backbone={backbone}").model
    assert (model.width, model.suitable_width()) == (None, width)
