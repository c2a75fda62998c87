from pathlib import Path
from typing import Any

from fieldzoo.cli.inherit import open_model_file
from fieldzoo.runtime.engines import ENGINES
from fieldzoo.runtime.entries import ENTRIES, locate
from fieldzoo.runtime.errors import FieldzooError, check_choice
from fieldzoo.runtime.files import claim, write_whole


def run(settings: dict[str, Any]) -> None:
    output, precision = Path(settings["output"]), settings["precision"]
    suffix = output.suffix.lower().removeprefix(".")
    format = suffix if "format" not in settings["chosen"] and suffix in ENGINES else settings["format"]
    check_choice("format", format, ENGINES)
    if suffix != format:
        raise FieldzooError(f"output={output} must end in .{format}")
    source = locate(settings["checkpoint"])
    claim(output, settings["overwrite"], [source])
    shipped = ENTRIES / f"{source.stem}.{precision}.{format}"
    if source.parent == ENTRIES and shipped.exists() and settings["data"]["root"] is None:
        write_whole(output, shipped.read_bytes(), settings["overwrite"])
        print(f"Wrote {output}: the entry's own verified export, {shipped.stat().st_size / 1e6:.3f} MB.")
        return

    from fieldzoo.export.converter import check_target
    from fieldzoo.workflows.exporting import export_checked, split_data

    check_target(format, precision)
    model, settings = open_model_file(settings)
    data = split_data(model, settings["data"]) if settings["data"]["root"] else None
    facts = export_checked(model, data, output, precision, settings["max_drop"], settings["overwrite"])
    print(f"Wrote {output}: {facts['size_mb']:.3f} MB, {facts['latency_ms']:.3f} ms for one input on one thread.")
    print(f"In float, its scores are within {facts['float_difference']:.1e} of the source's.")
    if (metric := facts.get("metric")) and facts[metric] is not None:
        loss = f", of which int8 cost {facts['drop']:.3f}" if precision == "int8" else ""
        print(f"Validation {metric} {facts[metric]:.3f}{loss}.")
    if precision == "int8":
        verdict = ": float is faster on this machine" if facts["float_latency_ms"] < facts["latency_ms"] else ""
        print(f"Float takes {facts['float_latency_ms']:.3f} ms{verdict}.")
