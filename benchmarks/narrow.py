"""The default compression of birds-small, beside a narrow CallNet that is trained for as long as that takes."""

import json
from pathlib import Path

from common import bird_data, bird_roots, made, metrics_of, parser, report

import fieldzoo

WIDTH = 0.7  # half of the MACs


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--steps", type=int, required=True, help="of the narrow one; check the seconds that result")
    options = arguments.parse_args()
    data, work = options.data, options.work / "narrow"
    narrow = ["experiment=bird_sounds", f"model.width={WIDTH}", f"trainer.max_steps={options.steps}"]
    models: dict[str, Path | str] = {
        "birds-small": "birds-small",
        "compressed": made(work / "compressed", "compress", "checkpoint=birds-small", f"data.root={bird_roots(data)}"),
        "narrow": made(work / "narrow", "train", *narrow, *bird_data(data)),
    }
    records = {}
    for name, model in models.items():
        path = made(work / f"{name}.json", "evaluate", f"checkpoint={model}", f"data.root={data / 'birds/test'}")
        records[name] = {"macro_ap": json.loads(path.read_text())["macro_ap"], "macs": fieldzoo.load(model).info.macs}
        records[name] |= {"seconds": metrics_of(model)["seconds"]} if isinstance(model, Path) else {}
    report(options.work / "narrow.json", records)


if __name__ == "__main__":
    main()
