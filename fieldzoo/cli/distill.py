from fieldzoo.cli.printing import print_result
from fieldzoo.configs.commands import Distill
from fieldzoo.training.speed import keep_freed_memory
from fieldzoo.workflows.building import open_model_file
from fieldzoo.workflows.distilling import distill


def run(settings: Distill) -> None:
    keep_freed_memory()
    if metrics := distill(settings, open_model_file(settings) if settings.checkpoint else None):
        print_result(metrics, str(settings.output))
