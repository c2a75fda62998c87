import hashlib
import logging
import sys
from contextlib import closing, nullcontext
from itertools import chain
from pathlib import Path

import fieldzoo
from fieldzoo.configs.commands import Predict
from fieldzoo.runtime.analysis import Analysis
from fieldzoo.runtime.entries import locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_suffix, check_writable
from fieldzoo.runtime.journal import Journal
from fieldzoo.runtime.survey import Survey, usable_cores
from fieldzoo.runtime.tables.csv_files import write_rows

log = logging.getLogger(__name__)
# A run carries on from its journal only with the same values of these.
DECISIVE = ("threshold", "overlap_s", "channel", "every_s", "input", "format", "merge", "pictures", "classes")


def run(settings: Predict) -> None:
    analysis = fieldzoo.load(checkpoint := locate(str(settings.checkpoint))).analysis(settings)
    analysis.refuse_unused_settings()
    for caveat in analysis.caveats():
        log.warning(caveat)
    threads = settings.threads or usable_cores()
    if "torch" in sys.modules and threads > 1:
        sys.modules["torch"].set_num_threads(1)  # our own threads fill the cores
    if settings.input == "-":
        _listen(analysis, settings)
    elif settings.output is None:
        raise FieldzooError("predict needs output=...")
    else:
        _analyse(analysis, checkpoint, Path(settings.output), threads)


def _listen(analysis: Analysis, settings: Predict) -> None:
    records = analysis.live_records()
    if output := Path(settings.output) if settings.output and settings.output != "-" else None:
        check_suffix("output", output, ".csv", ".txt")
        check_writable(output, settings.overwrite)
        output.parent.mkdir(parents=True, exist_ok=True)
    # A stream has no end at which to put a whole file in place, so each row is written as it comes.
    mode = "w" if settings.overwrite else "x"
    with output.open(mode, encoding="utf-8", newline="") if output else nullcontext() as file:
        for row in chain([analysis.columns], records):
            for stream in filter(None, [sys.stdout, file]):
                write_rows(stream, [row])
                stream.flush()


def _journal_of(output: Path, part: int | None = None) -> Path:
    number = "" if part is None else f".{part}"
    return output.absolute().with_name(f"{output.absolute().name}{number}.partial")


def _analyse(analysis: Analysis, checkpoint: Path, output: Path, threads: int) -> None:
    settings, overwrite = analysis.settings, analysis.settings.overwrite
    files, account = analysis.take_files(str(settings.input))
    results = analysis.results_class()(analysis, account.root, files, account.problems, output)
    journal_path = _journal_of(output)
    if not journal_path.exists():
        results.check_writable(overwrite, checkpoint, None)
    decisive = {name: getattr(settings, name) for name in DECISIVE}
    decisive |= {"model": hashlib.sha256(checkpoint.read_bytes()).hexdigest(), "release": fieldzoo.__version__}
    if settings.part is not None:
        own = files[settings.part :: settings.parts]
        with closing(Journal(_journal_of(output, settings.part), decisive, own, overwrite)) as journal:
            Survey(analysis).run(own, journal, threads)
        return
    parts = []  # their journals stay to the end, so that after a killed merge no part is scored again
    with closing(Journal(journal_path, decisive, files, overwrite)) as journal:
        results.check_writable(overwrite, checkpoint, journal)
        for part in range(settings.parts or 0):
            if (path := _journal_of(output, part)).exists():
                with closing(Journal(path, decisive, files[part :: settings.parts], overwrite)) as other:
                    journal.absorb(other)
                parts.append(path)
        Survey(analysis).run(files, journal, threads)
        results.check_writable(overwrite, checkpoint, journal)  # hours may have passed
        results.write(journal)
        inputs = results.inputs()
        problems = [f"\n  {file}: {problem}" for file in inputs if (problem := results.summary(file)["problem"])]
    for path in (journal_path, *parts):
        path.unlink()
    print(f"Analysed {len(inputs) - len(problems)} of {len(inputs)} files into {output}", file=sys.stderr)
    if problems:
        raise FieldzooError(f"{len(problems)} could not be read in full:{''.join(problems)}")
