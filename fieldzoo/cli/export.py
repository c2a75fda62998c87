import tempfile
from pathlib import Path

from fieldzoo.configs.commands import ExportCommand
from fieldzoo.runtime.engines import ENGINES, Export
from fieldzoo.runtime.entries import ENTRIES, locate
from fieldzoo.runtime.errors import FieldzooError, import_extra
from fieldzoo.runtime.files import check_writable, write_whole
from fieldzoo.runtime.labels import common_names
from fieldzoo.runtime.metadata import read_model_info

# The formats that are a TFLite file and a second one beside it, with that one's suffix.
COMPANIONS = {"tflite_micro": ".h", "birdnet": ".txt"}


def run(settings: ExportCommand) -> None:
    output = Path(str(settings.output))
    suffix = output.suffix.lower().removeprefix(".")
    format = settings.format or (suffix if suffix in ENGINES else "onnx")
    if suffix != (wanted := "tflite" if format in COMPANIONS else format):
        raise FieldzooError(f"output={output} must end in .{wanted}")
    source = locate(str(settings.checkpoint))
    for path in {output, output.with_suffix(COMPANIONS.get(format, output.suffix))}:
        check_writable(path, settings.overwrite, [source, *map(Path, filter(None, [settings.names]))])
    if format == "birdnet":
        said = _for_birdnet(settings, output)
    elif format == "tflite_micro":
        said = _for_microcontrollers(settings, source, output)
    else:
        said = _plain(settings, source, output, format)
    print(f"Wrote {output}: " + "\n".join(said))


def _terms(licences: list[str]) -> list[str]:
    return [f"It carries these terms: {licence}" for licence in licences]


def _plain(settings: ExportCommand, source: Path, output: Path, format: str) -> list[str]:
    """Write the file, and return what there is to say of it."""
    precision, has_data = settings.precision, settings.data.root or settings.data.unlabelled
    shipped = ENTRIES / f"{source.stem}.{precision}.{format}"
    if source.parent == ENTRIES and shipped.exists() and not has_data:
        write_whole(output, shipped.read_bytes(), settings.overwrite)
        size_mb, licences = shipped.stat().st_size / 1e6, read_model_info(source).licences
        return [f"the entry's own verified export, {size_mb:.3f} MB.", *_terms(licences)]

    from fieldzoo.export.converter import check_target
    from fieldzoo.workflows.building import open_model_file
    from fieldzoo.workflows.exporting import export_checked, split_data

    check_target(format, precision)
    model = open_model_file(settings)
    data = split_data(model, settings.data) if has_data else None
    model.info.for_micro |= settings.format == "tflite_micro"
    facts = export_checked(model, data, output, precision, settings.max_drop, settings.overwrite)
    said = [f"{facts['size_mb']:.3f} MB, {facts['latency_ms']:.3f} ms for one input on one thread."]
    said.append(f"In float, its scores are within {facts['float_difference']:.1e} of the source's.")
    if (metric := facts.get("metric")) and facts[metric] is not None:
        loss = f", of which int8 cost {facts['drop']:.3f}" if precision == "int8" else ""
        said.append(f"Validation {metric} {facts[metric]:.3f}{loss}.")
    if precision == "int8":
        verdict = ": float is faster on this machine" if facts["float_latency_ms"] < facts["latency_ms"] else ""
        said.append(f"Float takes {facts['float_latency_ms']:.3f} ms{verdict}.")
    return said + _terms(model.info.licences)


def _for_microcontrollers(settings: ExportCommand, source: Path, output: Path) -> list[str]:
    import_extra("tflite_micro", "micro")
    from fieldzoo.export.micro import c_header, check

    with tempfile.TemporaryDirectory() as folder:
        said = _plain(settings, source, draft := Path(folder, output.name), "tflite")
        content, exported = draft.read_bytes(), Export(draft)
    needs, info = check(content, exported), exported.info
    write_whole(header := output.with_suffix(".h"), c_header(output.stem, content, info, needs), settings.overwrite)
    write_whole(output, content, settings.overwrite)
    return [
        *said,
        f"{header} has it as a C array. In TFLite Micro, its scores are within {needs.difference:.1e} of LiteRT's.",
        f"It needs an arena of {needs.arena_bytes // 1024} KB, and these operators: {', '.join(needs.operators)}.",
    ]


def _for_birdnet(settings: ExportCommand, output: Path) -> list[str]:
    from fieldzoo.export import export
    from fieldzoo.export.birdnet import as_birdnet, label_lines
    from fieldzoo.workflows.building import open_model_file

    model = open_model_file(settings)
    wrapped, lines = as_birdnet(model), label_lines(common_names(settings.names, model.labels))
    facts = export(wrapped, output, overwrite=settings.overwrite)
    write_whole(labels := output.with_suffix(".txt"), lines, settings.overwrite)
    return [
        f"{facts['size_mb']:.3f} MB, {facts['latency_ms']:.3f} ms for 3 s of sound on one thread.",
        f"Its labels are in {labels}. Its own thresholds, up to {max(model.info.thresholds):.2f}, are not applied.",
        *_terms(model.info.licences),
    ]
