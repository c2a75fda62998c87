import logging
from pathlib import Path

from fieldzoo.configs.commands import Frames
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import atomic, check_writable, existing, mirrored
from fieldzoo.runtime.gaps import describe_gaps
from fieldzoo.runtime.images.frames import existing_pictures, picture_path
from fieldzoo.runtime.images.video import VideoStream
from fieldzoo.runtime.inventory import VIDEO, Inventory

log = logging.getLogger(__name__)


def run(settings: Frames) -> None:
    account, folder, count = Inventory(existing(str(settings.input))), Path(str(settings.output)), 0
    if not (videos := account.take(VIDEO)):
        raise FieldzooError(f"{account.root} holds no video ({', '.join(sorted(VIDEO.suffixes))})")
    for message in account.messages("not video"):
        log.warning(message)
    stems, problems = mirrored(videos, account.root, folder), account.problems
    for path in existing_pictures(stems):
        check_writable(path, settings.overwrite)
    for video, stem in stems.items():
        try:
            for frame in (frames := VideoStream(video, settings.every_s)):
                with atomic(picture_path(stem, frame.number), settings.overwrite) as scratch:
                    frame.image.save(scratch, quality=95)
                count += 1
            problems |= {video: describe_gaps(frames.gaps)} if frames.gaps else {}
        except FieldzooError as error:
            problems[video] = str(error)
    print(f"Wrote {count} frames to {folder}")
    if problems:
        listed = "".join(f"\n  {file}: {problem}" for file, problem in problems.items())
        raise FieldzooError(f"{len(problems)} could not be read in full:{listed}")
