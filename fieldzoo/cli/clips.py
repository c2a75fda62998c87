import re
from functools import cache
from itertools import groupby
from pathlib import Path

from fieldzoo.configs.commands import Clips
from fieldzoo.review.clips import choose, cut
from fieldzoo.review.detections import read_detections
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import digest_of, existing, write_whole
from fieldzoo.runtime.labels import labels_in
from fieldzoo.runtime.sound.clip_files import as_wav, clip_name, origin_of
from fieldzoo.runtime.sound.records import SoundRecord


def run(settings: Clips) -> None:
    folder = Path(str(settings.output))
    if folder.is_file() or (not settings.overwrite and any(folder.glob("[!.]*"))):
        raise FieldzooError(f"{folder} is not an empty folder: choose another output, or add to it with overwrite=true")
    records, labels = read_detections(settings)
    for label in (label for label in labels if re.search(r"^\.|[/\\]", label) or labels_in(label) != {label}):
        raise FieldzooError(f"the class '{label}' cannot be the name of a folder: leave it out with classes=")
    folders = [folder, *([existing(settings.reviewed)] if settings.reviewed else [])]
    earlier = {origin for own in folders for path in own.rglob("*") if (origin := origin_of(path))}
    problems: dict[str, str] = {}

    @cache
    def digest(file: str) -> str | None:
        try:
            return digest_of(Path(file))
        except OSError as error:
            problems[file] = f"{error.strerror}; run this in the folder where predict ran"
            return None

    def is_new(record: SoundRecord) -> bool:
        return bool(digest(record.file)) and (f"{record.start_s:.3f}", digest(record.file)) not in earlier

    count = 0
    for file, own in groupby(choose(records, settings.pick, settings.count, is_new), lambda record: record.file):
        try:
            for record, samples, rate in cut(Path(file), list(own), settings.context_s, settings.channel):
                name = clip_name(Path(file), str(digest(file)), record.start_s, record.score)
                write_whole(folder / record.label / name, as_wav(samples, rate), overwrite=False)
                count += 1
        except FieldzooError as error:
            problems[file] = str(error)
    if count:
        (folder / "background").mkdir(exist_ok=True)
        print(f"Wrote {count} clips to {folder}. Move each wrong one to its class's folder, or to background.")
    else:
        print("There are no new detections to cut.")
    if problems:
        listed = "".join(f"\n  {file}: {problem}" for file, problem in list(problems.items())[:20])
        raise FieldzooError(f"{len(problems)} recordings could not be read:{listed}")
