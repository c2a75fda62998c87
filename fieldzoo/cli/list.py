import textwrap
import tomllib

from fieldzoo.cli.printing import print_table
from fieldzoo.runtime.entries import ENTRIES, list_models, locate
from fieldzoo.runtime.errors import check_choice
from fieldzoo.runtime.metadata import read_model_info
from fieldzoo.runtime.predictor import Predictor


def card_of(name: str) -> dict[str, object]:
    """What we wrote about an entry, with what its file says of itself."""
    written = tomllib.loads((ENTRIES / "cards.toml").read_text(encoding="utf-8"))[name]
    info = read_model_info(locate(name))
    return {
        **written,
        "architecture": info.architecture,
        "input": Predictor.described_by(info).analysis().describe_input(),
        "labels": ", ".join(info.labels),
        "parameters": info.parameters,
        "macs": info.macs,
        "commands": "; ".join(info.provenance["commands"]),
    }


def show(names: list[str]) -> None:
    if not names or names[0].startswith("-"):
        columns = ["architecture", "parameters", "macs", "metrics"]
        cards = {name: card_of(name) for name in list_models()}
        print_table(["name", *columns], ([name, *map(card.get, columns)] for name, card in cards.items()), (0, 1, 4))
        print("\n`fieldzoo list NAME` shows an entry's card: its labels, data, terms and limits.")
        return
    for name in names:
        check_choice("entry", name, list_models())
        print(name)
        for field, value in card_of(name).items():
            print(textwrap.fill(str(value), 120, initial_indent=f"  {field:<14}", subsequent_indent=" " * 16))
