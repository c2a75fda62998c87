from fieldzoo.cli.printing import print_result
from fieldzoo.cli.train import refuse_ddp
from fieldzoo.configs.commands import Training
from fieldzoo.training.speed import keep_freed_memory
from fieldzoo.workflows.building import open_model_file
from fieldzoo.workflows.compressing import compress


def run(settings: Training) -> None:
    keep_freed_memory()
    if settings.budget.max_drop is not None:
        refuse_ddp(settings, "budget.max_drop")
    if metrics := compress(settings, open_model_file(settings)):
        print_result(metrics, str(settings.output))
