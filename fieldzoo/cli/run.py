from fieldzoo.cli import train
from fieldzoo.cli.printing import print_records
from fieldzoo.configs.commands import Training
from fieldzoo.workflows.pipeline import pipeline


def run(settings: Training) -> None:
    train.refuse_ddp(settings, "run")
    if exports := (train.run(settings, pipeline) or {}).get("exports"):
        print_records("model", exports)
