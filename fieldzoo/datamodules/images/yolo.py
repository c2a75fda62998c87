"""Read boxes in the YOLO and Darknet layouts."""

from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from fieldzoo.datamodules.images.pictures import Box, Picture, enclosing, part_of
from fieldzoo.datamodules.items import PARTS
from fieldzoo.datamodules.matching import Finder
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.inventory import Inventory
from fieldzoo.runtime.labels import clean_label
from fieldzoo.runtime.tables.csv_files import parse_number, read_text

MAX_NORMALISED = 1.5  # beyond this, a coordinate is no rounding error


def _settings_in(path: Path) -> dict[str, Any]:
    """Those of a data.yaml or an obj.data, or the names in a list of classes."""
    if path.suffix.lower() == ".data":
        lines = (line.partition("=") for line in read_text(path).splitlines())
        return {key.strip(): value.strip() for key, _, value in lines}
    if path.suffix.lower() in (".names", ".txt"):
        return {"names": list(filter(str.strip, read_text(path).splitlines()))}
    try:  # this loader builds only text, so a class called `no` or `007` keeps its name
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise FieldzooError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return content if isinstance(content, dict) and "names" in content else {}


def _numbered(names: list[str] | dict[str, str]) -> dict[str, str]:
    return {
        str(key): clean_label(name) for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }


def _boxes(path: Path, names: dict[str, str], has_keypoints: bool) -> list[Box]:
    boxes = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        where = f"{path}, line {number}"
        if not (cells := line.split()[: 5 if has_keypoints else None]):
            continue
        if len(cells) < 5 or len(cells) % 2 == 0:
            raise FieldzooError(
                f"{where}: expected 'class cx cy w h' or a class and a polygon, not {len(cells)} values"
            )
        kind, *values = (parse_number(cell, where) for cell in cells)
        if f"{kind:g}" not in names:
            raise FieldzooError(f"{where}: class {kind:g} is not among those named ({truncated_list(names)})")
        if max(values) > MAX_NORMALISED:
            raise FieldzooError(f"{where}: these look like pixels, but YOLO coordinates run from 0 to 1")
        if len(values) == 4:
            x, y, width, height = values
            if min(width, height) < 0:
                raise FieldzooError(f"{where}: the box has a negative size")
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        boxes.append(Box(names[f"{kind:g}"], enclosing(values)))
    return list(dict.fromkeys(boxes))


class YoloReader:
    def __init__(self, inventory: Inventory, finder: Finder, images: list[Path], given: Path) -> None:
        """`given` is `data.root`. If that is a data.yaml, no other is read."""
        self.inventory, self.finder, self.images = inventory, finder, images
        described = inventory.with_suffix({".yaml", ".yml", ".data"}) if given.is_dir() else [given]
        described.sort(key=lambda path: path.stem not in ("data", "obj"))
        lists = [path for path in inventory.files if path.suffix.lower() == ".names" or path.name == "classes.txt"]
        self.settings = {path: own for path in (*described, *lists) if (own := _settings_in(path))}
        self.names: list[str] = []
        self._naming = cache(self._file_that_names)

    def _file_that_names(self, folder: Path) -> Path | None:
        """The nearest list of classes above a folder of labels. Lists that lie elsewhere must agree."""
        named = {path: own["names"] for path, own in self.settings.items() if isinstance(own.get("names"), list | dict)}
        wanted = {PureWindowsPath(str(own.get("names"))).name for own in self.settings.values()}  # by an obj.data
        for place in (folder, *folder.parents):
            if here := [path for path in named if path.parent == place]:
                return max(here, key=lambda path: path.name in wanted)
        others = [path for path in named if path.name in wanted] or list(named)
        if len({str(_numbered(named[path])) for path in others}) > 1:
            raise FieldzooError(
                f"{truncated_list(others)} name the classes differently: put the right list in {folder}"
            )
        return others[0] if others else None

    def _places(self, path: Path, entry: str) -> list[Path]:
        """Where a part may lie. These paths are often another machine's, so they are matched from their end."""
        steps = [step for step in PureWindowsPath(entry).parts if step not in ("..", "\\")]
        base = [
            step for step in PureWindowsPath(self.settings[path].get("path") or "").parts if step not in ("..", "\\")
        ]
        return [path.parent.joinpath(*[*base, *steps][skip:]) for skip in range(len(base) + len(steps))]

    def _parts(self) -> dict[Path, str]:
        parts: dict[Path, str] = {}
        for path, settings in reversed(self.settings.items()):
            for key in ("test", "val", "valid", "train"):  # an image that is also listed for training is training
                entries = settings.get(key) or []
                for entry in entries if isinstance(entries, list) else [entries]:
                    if place := next((place for place in self._places(path, str(entry)) if place.exists()), None):
                        lines = [] if place.is_dir() else filter(None, map(str.strip, read_text(place).splitlines()))
                        listed = [image for image in self.finder.find_all(lines, place).values() if image]
                        below = [image for image in self.images if image.is_relative_to(place)]
                        parts |= dict.fromkeys(listed + below, PARTS[key])
                        self.inventory.use([path, place])
        return parts

    def read(self, fallback_names: list[str]) -> list[Picture]:
        """`fallback_names` name the class numbers where the data set does not."""
        parts, pictures, root = self._parts(), [], self.finder.root
        for image in self.images:
            before, found, after = f"/{image.as_posix()}".rpartition("/images/")
            if not found:  # the root may itself lie inside `images`
                before, found, after = f"/{image.absolute().as_posix()}".rpartition("/images/")
            places = [Path(f"{before}/labels/{after}"[1:])] * bool(found) + [image]
            if not (labels := next((path for place in places if (path := place.with_suffix(".txt")).is_file()), None)):
                continue
            naming = self._naming(labels.parent)
            if not (names := _numbered(self.settings[naming]["names"] if naming else fallback_names)):
                raise FieldzooError(f"{root} has no class names: add a data.yaml with `names:`, or give data.classes=")
            self.names += [name for name in names.values() if name not in self.names]
            self.inventory.use([labels, naming or labels])
            boxes = _boxes(labels, names, has_keypoints=bool(naming and "kpt_shape" in self.settings[naming]))
            part = parts.get(image) or part_of(image.parent.relative_to(root))
            pictures.append(Picture(image, part=part, boxes=boxes, extent=(1, 1)))
        return pictures
