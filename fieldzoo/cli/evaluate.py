import json
from pathlib import Path
from typing import Any

import fieldzoo
from fieldzoo.cli.printing import print_background, print_records, with_interval
from fieldzoo.configs.commands import Evaluate
from fieldzoo.datamodules import open_data
from fieldzoo.evaluation import score
from fieldzoo.runtime.entries import locate
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.files import check_suffix, check_writable, write_whole
from fieldzoo.workflows.outputs import set_precision, set_thresholds
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import save_model


def run(settings: Evaluate) -> None:
    model = fieldzoo.load(source := locate(str(settings.checkpoint)))
    for name, suffix in {"output": ".json", "save_model": ".safetensors"}.items():
        if path := getattr(settings, name):
            check_suffix(name, Path(path), suffix)
            check_writable(Path(path), settings.overwrite, [source, *map(Path, settings.data.roots)])
    if settings.save_model and not isinstance(model, ZooModel):
        raise FieldzooError("save_model= needs a model file as checkpoint=, not an export")
    info, knows_its_training = model.info, "train" in model.info.split
    data = open_data(settings.data, info)
    items, left_out = data.unseen()
    outcome = score(model, data, items)
    if settings.min_precision or settings.false_alarms_per_hour is not None or settings.save_model:
        if settings.min_precision:
            set_precision(model, outcome, data, settings.min_precision)
        else:
            set_thresholds(model, [outcome], data, settings.false_alarms_per_hour)
        info.split["validation"] = sorted({*info.split.get("validation", ()), *(item.digest for item in items)})
    tuned_on = set(info.split.get("validation", ()))
    results: dict[str, Any] = outcome.summary(info.thresholds) | {"left_out": left_out, "grouping": data.grouping}
    results["used_for_tuning"] = tuned = sum(item.is_among(tuned_on) for item in items)
    caveats = [f"{tuned} of these were used for tuning, so the figures flatter the model."] * bool(tuned)
    if not knows_its_training:
        caveats.append("An export does not know what it was trained on: make sure that this data is new to it.")
    results |= {"caveats": caveats, "other_labels": data.other_labels, "files": data.files, "notes": data.notes}

    print_records("class", results["classes"])
    basis = f"{results['examples']} examples in {results['groups']} groups"
    print(f"\n{with_interval(results, outcome.metric, 'interval')} on {basis}")
    for name in ("macro_auc", "top_1", "ap50", "count_error"):
        if results.get(name) is not None:
            print(f"{name} {results[name]:.3f}")
    print_background(results)
    if "events" in results:
        print(f"{with_interval(results, 'event_recall', 'event_recall_interval')} of {results['events']} events")
        alarms = with_interval(results, "false_alarms_per_hour", "false_alarms_per_hour_interval")
        print(f"{alarms} in {results['hours']:.2f} hours")
    if results["unmeasured"]:
        print(f"Unmeasured, for lack of examples: {truncated_list(results['unmeasured'], 30)}.")
    if knows_its_training:
        print(f"Left out {left_out} that the model was trained on, or on a copy of.")
    for caveat in caveats:
        print(caveat)
    if settings.output:
        write_whole(Path(settings.output), json.dumps(results, indent=1, ensure_ascii=False), settings.overwrite)
    if settings.save_model and isinstance(model, ZooModel):
        save_model(model, Path(settings.save_model), settings.overwrite)
