import logging
import os
import sys
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings
from makers import IMAGE_TRAINING, SOUND_TRAINING, make_boxes, make_tones, write_features

from fieldzoo.cli.main import main

# Sums round differently on other thread counts, and tests compare runs in this process with runs in others.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FIELDZOO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def call(*arguments):
    """Run the command in this process. Return its error message, or None."""
    saved = sys.argv[:]
    logger = logging.getLogger("fieldzoo")
    sys.argv[1:] = map(str, arguments)
    try:
        main()
    except SystemExit as exit:
        return exit.code or None
    finally:
        sys.argv[:] = saved
        logger.handlers, logger.propagate = [], True


def succeed(*arguments):
    assert call(*arguments) is None


@pytest.fixture
def cli(capsys):
    def run(*arguments, fails=False):
        error = call(*arguments)
        assert bool(error) == fails, error
        printed = capsys.readouterr()
        return SimpleNamespace(error=error, out=printed.out, err=printed.err)

    return run


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    return make_tones(tmp_path_factory.mktemp("tones"))


@pytest.fixture(scope="session")
def sound_model(tmp_path_factory, tones):
    """The output folder of a small CNN that has learnt the tones."""
    folder = tmp_path_factory.mktemp("sound")
    succeed("train", *SOUND_TRAINING, "trainer.max_steps=250", f"data.root={tones}", f"output={folder}")
    return folder


@pytest.fixture(scope="session")
def sound_exports(sound_model):
    paths = {format: sound_model / f"model.{format}" for format in ("onnx", "tflite")}
    for path in paths.values():
        succeed("export", f"checkpoint={sound_model}", f"output={path}")
    return paths


@pytest.fixture(scope="session")
def onnx_model(sound_exports):
    return sound_exports["onnx"]


@pytest.fixture
def features(tmp_path):
    """The overrides for a quick training on a table."""
    table = write_features(tmp_path / "features.csv")
    return ["experiment=feature_table", f"data.root={table}", "data.features=F0:F1", "trainer.max_steps=16"]


@pytest.fixture(scope="session")
def boxes(tmp_path_factory):
    return make_boxes(tmp_path_factory.mktemp("boxes"))


@pytest.fixture(scope="session")
def detector(tmp_path_factory, boxes):
    """The output folder of a small detector: trained, compressed, and exported to ONNX."""
    folder = tmp_path_factory.mktemp("detector")
    succeed("run", *IMAGE_TRAINING, "format=onnx", f"data.root={boxes}", f"output={folder}")
    return folder
