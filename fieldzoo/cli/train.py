from collections.abc import Callable
from typing import Any

from fieldzoo.cli.printing import print_result
from fieldzoo.configs.commands import Training
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.training.speed import keep_freed_memory
from fieldzoo.workflows.building import open_model_file, with_generated_data
from fieldzoo.workflows.folds import cross_validate
from fieldzoo.workflows.training import train


def refuse_ddp(settings: Training, what: str) -> None:
    """Lightning starts the other ranks once, so they cannot follow a second training."""
    if settings.trainer.devices != 1 or settings.trainer.num_nodes != 1:
        raise FieldzooError(
            f"{what} trains more than once, so it needs a single device; train and compress can use several"
        )


def run(settings: Training, workflow: Callable[..., Any] = train) -> dict[str, Any] | None:
    """Return the metrics, on the main process."""
    keep_freed_memory()
    settings, source = with_generated_data(settings), open_model_file(settings) if settings.checkpoint else None
    if settings.data.folds:
        refuse_ddp(settings, "data.folds")
    if metrics := cross_validate(settings, source, workflow) if settings.data.folds else workflow(settings, source):
        print_result(metrics, str(settings.output))
    return metrics
