"""Imports point one way, and only the table of tasks knows the tasks."""

import ast
import re
from pathlib import Path

import pytest

import fieldzoo
from fieldzoo.tasks import TASKS

PACKAGE = Path(fieldzoo.__file__).parent
MODULES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
# Each may import those before it. The error class lies below the rest of its package.
LAYERS = [
    *("runtime.errors", "tasks", "configs", "runtime", "review", "datamodules", "zoo", "evaluation", "training"),
    *("export", "compression", "report", "settings", "workflows", "api", "__init__", "cli", "__main__"),
]


def layer_of(module):
    return next(number for number, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}."))


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and [alias.name for alias in node.names] != ["__version__"]:
            yield node.module


def test_imports_point_down_the_layers():
    upward = [
        (module, name)
        for module, path in MODULES.items()
        for name in imported_by(path)
        if name.split(".")[0] == "fieldzoo" and layer_of(name.partition(".")[2] or "__init__") > layer_of(module)
    ]
    assert upward == []


def test_what_a_device_runs_imports_no_torch():
    light = [path for module, path in MODULES.items() if layer_of(module) <= layer_of("review")]
    packages = {name.split(".")[0] for path in light for name in imported_by(path)}
    assert "numpy" in packages and packages.isdisjoint({"torch", "lightning", "timm", "scipy", "hydra"})


def test_no_code_asks_which_task_it_has():
    names = "|".join(TASKS)
    asking = re.compile(rf"""task["\]]* *(==|!=|in|not in) *[(\[{{]?"({names})"|isinstance\([^)]*\wDataModule""")
    assert [module for module, path in MODULES.items() if asking.search(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_every_part_of_a_task_exists(task):
    for part in ("analysis", "data_settings", "datamodule", "model", "module", "outcome", "baseline_features"):
        assert callable(task.load(part)) == bool(getattr(task, part))
    if task.data_settings:
        assert task.load("data_settings")().task == task.name and task.model_families()
