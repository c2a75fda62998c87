"""What the folders above a file say about it."""

from pathlib import Path

from fieldzoo.datamodules.items import PARTS
from fieldzoo.runtime.labels import is_background


def parts_and_folders(root: Path, paths: list[Path]) -> dict[Path, tuple[str, tuple[str, ...]]]:
    """For each path below the root: the part that a folder names, and the folders that may name its class."""
    folders = {path: path.relative_to(root).parts[:-1] for path in paths if path.is_relative_to(root)}
    places = {
        path: next((place for place, name in enumerate(own) if name.casefold() in PARTS), None)
        for path, own in folders.items()
    }
    named = {PARTS[folders[path][place].casefold()] for path, place in places.items() if place is not None}
    others = [folders[path] for path, place in places.items() if place is None]
    # Beside other classes, a lone `train` is the vehicle.
    if named == {"train"} and any(own and not is_background(own[0]) for own in others):
        return {path: ("", own) for path, own in folders.items()}
    wrappers = {folders[path][:place] for path, place in places.items() if place is not None}
    return {
        path: ("", own) if (place := places[path]) is None
        else (PARTS[own[place].casefold()], (own[:place] if len(wrappers) > 1 else ()) + own[place + 1 :])
        for path, own in folders.items()
    }  # fmt: skip
