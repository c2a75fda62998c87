"""Pick the command, hand the rest to Hydra, and turn expected errors into one line."""

import io
import logging
import os
import sys

from fieldzoo import __version__
from fieldzoo.runtime.errors import FieldzooError, suggestion

COMMANDS = {
    "run": "train, compress, export and report:  experiment=demo output=DIR",
    "inspect": "look at a data set before training:  data.root=PATH [output=FILE.html]",
    "frames": "sample frames from video for labelling:  input=VIDEO every_s=10 output=DIR",
    "train": "train a model:  experiment=bird_sounds data.root=PATH output=DIR",
    "distill": "learn from any teacher:  teacher.path=MODEL data.root=PATH data.unlabelled=FOLDER output=DIR",
    "compress": "prune and distil it:  checkpoint=MODEL data.root=PATH budget.macs=0.25 output=DIR",
    "export": "write a verified file:  checkpoint=MODEL format=onnx|tflite precision=fp32|int8 output=FILE",
    "predict": "analyse files or a live stream:  checkpoint=MODEL input=FILE_OR_FOLDER output=FILE.csv",
    "summary": "tabulate detections by species, site and day:  input=FOUND.csv output=FILE.csv",
    "clips": "cut detections out, to check and retrain on:  input=FOUND.csv pick=unsure|best|spread output=DIR",
    "evaluate": "score a model on labelled data:  checkpoint=MODEL data.root=PATH",
    "benchmark": "time a model, or a folder of probes:  checkpoint=MODEL threads=1",
    "probes": "write the models that measure a device:  checkpoint=MODEL format=tflite output=DIR",
    "baselines": "run classic classifiers on the same split:  data.root=PATH",
    "list": "show the pretrained entries, or the card of one:  [NAME]",
}
USAGE = "\n".join(
    [
        "usage: fieldzoo COMMAND [name=value ...]\n",
        *(f"  {name:<10} {summary}" for name, summary in COMMANDS.items()),
        "\nMODEL is an entry's name or a file. `fieldzoo COMMAND --help` explains its settings.",
    ]
)


def _show_warnings_once() -> None:
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        repeated = record.getMessage() in seen
        seen.add(record.getMessage())
        return not repeated

    handler = logging.StreamHandler()
    handler.addFilter(is_new)
    logger = logging.getLogger("fieldzoo")
    logger.handlers, logger.propagate = [handler], False


def dispatch(arguments: list[str]) -> None:
    command = arguments[0] if arguments else "--help"
    if command in ("-h", "--help", "help"):
        print(USAGE)
    elif command == "--version":
        print(__version__)
    elif command == "list":
        from fieldzoo.cli.list import show

        show(arguments[1:])
    elif command in COMMANDS:
        from fieldzoo.cli.launch import launch

        launch(command, arguments[1:], COMMANDS[command])
    else:
        hint = suggestion(command, COMMANDS)
        raise FieldzooError(f"'{command}' is not a command: choose from {', '.join(COMMANDS)}{hint}")


def main() -> None:
    _show_warnings_once()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may hold letters that the terminal lacks
        sys.stdout.reconfigure(errors="replace")
    try:
        dispatch(sys.argv[1:])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (FieldzooError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: this command needs {error.name}, which a full install of fieldzoo brings")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
