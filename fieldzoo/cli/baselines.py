import json
from pathlib import Path

from fieldzoo.cli.printing import print_table
from fieldzoo.configs.commands import Training
from fieldzoo.datamodules import open_data
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_suffix, check_writable, write_whole
from fieldzoo.tasks import TASKS
from fieldzoo.workflows.baselines import estimators, run_baselines
from fieldzoo.workflows.building import describe_input, with_generated_data
from fieldzoo.workflows.folds import mean_and_spread


def run(settings: Training) -> None:
    if not TASKS[settings.data.task].baseline_features:
        raise FieldzooError("baselines are for sound and for tables of features")
    candidates, settings = estimators(), with_generated_data(settings)
    if output := settings.output and Path(settings.output):
        check_suffix("output", output, ".json")
        check_writable(output, settings.overwrite, list(map(Path, settings.data.roots)))
    data = open_data(settings.data, describe_input(settings))
    runs = []
    for held_out in data.folds().values() if settings.data.folds else [None]:
        data.split(held_out)
        if not data.validation:
            raise FieldzooError("baselines need validation data")
        runs.append(run_baselines(data, candidates))
    results = {
        name: {
            "metric": runs[0][name]["metric"],
            "fit_s": runs[0][name]["fit_s"],
            **mean_and_spread([run[name]["value"] for run in runs]),
        }
        for name in candidates
    }
    rows = (
        [name, result["mean"], result["spread"] if runs[1:] else None, result["fit_s"]]
        for name, result in results.items()
    )
    print_table(["classifier", results["svm"]["metric"], "spread", "fit_s"], rows)
    if output:
        write_whole(output, json.dumps(results, indent=1), settings.overwrite)
