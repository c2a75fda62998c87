"""Time each way of using each kind of entry, on a small and a large input."""

import time
from collections.abc import Callable
from functools import partial

from common import made, parser, report, timed

import fieldzoo

# Each entry's data set, and the folder in it that is the large input.
ENTRIES = {
    "birds-small": ("birds/test", "birds/train"),
    "esc10-mobilenetv2": ("esc10", "esc10/audio"),
    "knocks-mlp": ("knocks", "knocks"),
    "music-mlp": ("music", "music"),
    "pigs-yolov3": ("pigs", "pigs/images"),
}


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def main() -> None:
    options = parser(__doc__).parse_args()
    work, records = options.work / "interfaces", {}
    fieldzoo.load("knocks-mlp")  # the imports are paid once
    for entry, (labelled, large) in ENTRIES.items():
        (export := work / f"{entry}.onnx").unlink(missing_ok=True)
        record = {"export": seconds_of(partial(made, export, "export", f"checkpoint={entry}"))}
        record["evaluate"] = timed("evaluate", f"checkpoint={entry}", f"data.root={options.data / labelled}")[0]
        record["load()"] = seconds_of(partial(fieldzoo.load, entry))
        module, predictor = fieldzoo.load(entry), fieldzoo.load(export)
        files = predictor.analysis().sources(options.data / large)
        record["files"] = len(files)
        for size, path in {"1": files[0][1], "all": options.data / large}.items():
            arguments = [f"checkpoint={export}", f"input={path}", f"output={work}/out.csv", "overwrite=true"]
            record[f"predict {size}"] = timed("predict", *arguments)[0]
            record[f"onnx .predict {size}"] = seconds_of(partial(predictor.predict, path))
            record[f"torch .predict {size}"] = seconds_of(partial(module.predict, path))
        record["embed all"] = seconds_of(partial(module.embed, options.data / large))
        records[entry] = record
    report(options.work / "interfaces.json", records)


if __name__ == "__main__":
    main()
