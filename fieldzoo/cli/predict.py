import hashlib
import logging
import sys
from contextlib import closing, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import fieldzoo
from fieldzoo.runtime.entries import locate
from fieldzoo.runtime.errors import FieldzooError, check_choice, check_range
from fieldzoo.runtime.files import claim
from fieldzoo.runtime.journal import Journal
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.runtime.records import SoundRecord
from fieldzoo.runtime.results import Results, RowResults
from fieldzoo.runtime.sound_results import SoundResults
from fieldzoo.runtime.survey import Survey, usable_cores
from fieldzoo.runtime.tables import write_rows

log = logging.getLogger(__name__)


def run(settings: dict[str, Any]) -> None:
    model = fieldzoo.load(checkpoint := locate(settings["checkpoint"]))
    model.check_options(settings["threshold"], settings["overlap_s"], settings["every_s"])
    check_choice("format", settings["format"], ["csv", "raven", "audacity"] if model.info.task == "sound" else ["csv"])
    check_range("threads", threads := settings["threads"] or usable_cores(), 1, 1024, whole=True)
    for name, lowest in {"interval_s": 0.001, "min_duration_s": 0, "cooldown_s": 0, "patience_s": 0.1}.items():
        check_range(name, settings[name], lowest)
    if model.info.task == "sound" and not model.info.has_background:
        log.warning("This model was trained with no background, so it takes any sound for one of its classes.")
    if "torch" in sys.modules and threads > 1:
        sys.modules["torch"].set_num_threads(1)  # our own threads fill the cores
    if settings["input"] == "-":
        _listen(model, settings)
    elif settings["output"] is None:
        raise FieldzooError("predict needs output=...")
    else:
        _analyse(model, checkpoint, settings, threads)


def _listen(model: Predictor, settings: dict[str, Any]) -> None:
    from fieldzoo.runtime import live

    if model.info.task != "sound" or settings["format"] != "csv":
        raise FieldzooError("input=- is for sound models, and writes CSV")
    if output := settings["output"] not in (None, "-") and Path(settings["output"]):
        claim(output, settings["overwrite"])
        output.parent.mkdir(parents=True, exist_ok=True)
    rate, channel = model.info.sample_rate, settings["channel"] or model.info.data["channel"]
    chunks = live.watched(
        lambda: live.open_standard_input(rate, channel, settings["raw_rate"]), rate, settings["patience_s"]
    )
    records = live.listen(model, chunks, settings["threshold"], settings["overlap_s"])
    # A stream has no end at which to put a whole file in place, so each row is written as it comes.
    with (
        output.open("w" if settings["overwrite"] else "x", encoding="utf-8", newline="")
        if output
        else nullcontext() as file
    ):
        for row in chain(
            [SoundRecord._fields], live.alerts(records, settings["min_duration_s"], settings["cooldown_s"])
        ):
            for stream in filter(None, [sys.stdout, file]):
                write_rows(stream, [row])
                stream.flush()


def _results(model: Predictor, settings: dict[str, Any]) -> Results:
    files, account = model.take_files(settings["input"])
    common = model.info, account.root, files, account.problems, Path(settings["output"]), settings["threshold"]
    if model.info.task == "sound":
        return SoundResults(*common, settings["format"], settings["merge"], settings["channel"])
    if model.info.task == "table":
        return RowResults(*common)
    from fieldzoo.runtime.box_results import BoxResults

    pictures = Path(settings["pictures"]) if settings["pictures"] else None
    return BoxResults(*common, settings["interval_s"], settings["every_s"], pictures)


def _analyse(model: Predictor, checkpoint: Path, settings: dict[str, Any], threads: int) -> None:
    results, overwrite = _results(model, settings), settings["overwrite"]
    journal_path = results.output.absolute().with_name(f"{results.output.absolute().name}.partial")
    if not journal_path.exists():
        results.claim(overwrite, checkpoint, None)
    options = {name: settings[name] for name in ("threshold", "overlap_s", "channel", "every_s")}
    decisive = options | {name: settings[name] for name in ("input", "format", "merge", "pictures")}
    decisive |= {"model": hashlib.sha256(checkpoint.read_bytes()).hexdigest(), "release": fieldzoo.__version__}
    with closing(Journal(journal_path, decisive, results.files, overwrite)) as journal:
        results.claim(overwrite, checkpoint, journal)
        Survey(model, **options).run(results.files, journal, threads)
        results.claim(overwrite, checkpoint, journal)  # hours may have passed
        results.write(journal)
        inputs = results.inputs()
        problems = [f"\n  {file}: {problem}" for file in inputs if (problem := results.summary(file)["problem"])]
    journal_path.unlink()
    print(f"Analysed {len(inputs) - len(problems)} of {len(inputs)} files into {results.output}", file=sys.stderr)
    if problems:
        raise FieldzooError(f"{len(problems)} could not be read in full:{''.join(problems)}")
