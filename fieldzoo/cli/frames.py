from pathlib import Path
from typing import Any

from fieldzoo.runtime.errors import FieldzooError, check_range
from fieldzoo.runtime.files import VIDEO_SUFFIXES, atomic, claim, existing, find_files, mirrored
from fieldzoo.runtime.images import read_frames


def run(settings: dict[str, Any]) -> None:
    check_range("every_s", settings["every_s"], 0.001)
    root, folder, count = existing(settings["input"]), Path(settings["output"]), 0
    if not (videos := find_files(root, VIDEO_SUFFIXES)):
        raise FieldzooError(f"{root} holds no video ({', '.join(sorted(VIDEO_SUFFIXES))})")
    for video, stem in mirrored(videos, root, folder).items():
        try:
            for frame in read_frames(video, every_s=settings["every_s"]):
                # By these names, training keeps each video on one side of its split.
                claim(path := Path(f"{stem}_{frame.number:06d}.jpg"), settings["overwrite"], [video])
                with atomic(path) as scratch:
                    frame.image.save(scratch, quality=95)
                count += 1
        except FieldzooError as error:
            raise FieldzooError(f"{video}: {error}") from error
    print(f"Wrote {count} frames to {folder}")
