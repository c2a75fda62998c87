"""The dataclasses of the settings, and the YAML groups."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fieldzoo
from fieldzoo.configs.commands import COMMANDS, Training, data_schemas, model_schemas
from fieldzoo.configs.schema import as_dict, parse, walk
from fieldzoo.settings.composing import compose
from fieldzoo.settings.merging import OwnConfigs
from fieldzoo.workflows.building import describe_input

CONFIGS = Path(fieldzoo.__file__).parent / "configs"
EXPERIMENTS = sorted(path.stem for path in CONFIGS.glob("experiment/*.yaml"))
BIRDS = compose("run").settings


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_what_is_printed_of_an_experiment_composes_to_the_same(name, tmp_path):
    first = compose("run", f"experiment={name}", "output=out")
    assert describe_input(first.settings).task == first.settings.data.task
    (tmp_path / "printed.yaml").write_text(first.as_yaml())
    again = compose("run", own=OwnConfigs((tmp_path,), "printed"))
    assert again.checked().origin.config == first.as_yaml() and again.settings.model == first.settings.model


def test_every_setting_has_a_sentence():
    for schema in [*(command.schema for command in COMMANDS.values()), *data_schemas(), *model_schemas()]:
        assert all(len(spec.metadata["doc"]) > 9 and spec.metadata["doc"][-1] == "." for *_, spec in walk(schema()))


def nested(key, value):
    first, _, rest = key.partition(".")
    return {first: nested(rest, value) if rest else value}


@given(st.sampled_from([key for key, *_ in walk(BIRDS) if key.startswith(("data.", "optimizer.", "compression."))]))
def test_a_doubled_letter_in_any_name_is_refused_with_the_right_name(key):
    with pytest.raises(fieldzoo.FieldzooError, match=f"did you mean {key}\\?"):
        parse(BIRDS, nested(key + key[-1], 1))


@given(
    st.sampled_from([key for key, *_ in walk(BIRDS)]),
    st.sampled_from([None, True, "no", "text", -7, 0, 0.5, 1e3, 1e40, float("nan"), [], ["a"], [1], {}, {"a": 1}]),
)
def test_any_value_is_refused_by_name_or_survives_a_round_trip(key, value):
    try:
        settings = parse(BIRDS, nested(key, value))
    except fieldzoo.FieldzooError as error:
        assert key.split(".")[0] in str(error) and "\n" not in str(error)
    else:
        assert parse(Training(), as_dict(settings)) == settings


@pytest.mark.parametrize(("word", "meant"), [("no", False), ("Off", False), ("False", False), ("yes", True)])
def test_a_switch_means_what_it_says(word, meant):
    assert compose("train", f"data.synthetic_background={word}").settings.data.synthetic_background is meant


def test_a_model_brings_its_own_rate_and_length():
    chosen, named = (
        compose("train", words).settings for words in ("model=efficientnet_b0", "experiment=bird_sounds_b0")
    )
    assert chosen == named and (chosen.optimizer.lr, chosen.trainer.max_steps) == (2e-3, 1400)
