from pathlib import Path

from fieldzoo.configs.commands import Export
from fieldzoo.runtime.engines import ENGINES
from fieldzoo.runtime.entries import ENTRIES, locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_writable, write_whole


def run(settings: Export) -> None:
    output, precision = Path(str(settings.output)), settings.precision
    suffix = output.suffix.lower().removeprefix(".")
    format = settings.format or (suffix if suffix in ENGINES else "onnx")
    if suffix != format:
        raise FieldzooError(f"output={output} must end in .{format}")
    source = locate(str(settings.checkpoint))
    check_writable(output, settings.overwrite, [source])
    has_data = settings.data.root or settings.data.unlabelled
    shipped = ENTRIES / f"{source.stem}.{precision}.{format}"
    if source.parent == ENTRIES and shipped.exists() and not has_data:
        write_whole(output, shipped.read_bytes(), settings.overwrite)
        print(f"Wrote {output}: the entry's own verified export, {shipped.stat().st_size / 1e6:.3f} MB.")
        return

    from fieldzoo.export.converter import check_target
    from fieldzoo.workflows.building import open_model_file
    from fieldzoo.workflows.exporting import export_checked, split_data

    check_target(format, precision)
    model = open_model_file(settings)
    data = split_data(model, settings.data) if has_data else None
    facts = export_checked(model, data, output, precision, settings.max_drop, settings.overwrite)
    print(f"Wrote {output}: {facts['size_mb']:.3f} MB, {facts['latency_ms']:.3f} ms for one input on one thread.")
    print(f"In float, its scores are within {facts['float_difference']:.1e} of the source's.")
    if (metric := facts.get("metric")) and facts[metric] is not None:
        loss = f", of which int8 cost {facts['drop']:.3f}" if precision == "int8" else ""
        print(f"Validation {metric} {facts[metric]:.3f}{loss}.")
    for licence in model.info.licences:
        print(f"It carries these terms: {licence}")
    if precision == "int8":
        verdict = ": float is faster on this machine" if facts["float_latency_ms"] < facts["latency_ms"] else ""
        print(f"Float takes {facts['float_latency_ms']:.3f} ms{verdict}.")
