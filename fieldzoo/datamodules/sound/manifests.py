"""Read a manifest of recordings."""

import re
from pathlib import Path

from fieldzoo.configs.sound import SoundData
from fieldzoo.datamodules.columns import Note
from fieldzoo.datamodules.manifests import manifest_columns, read_manifest
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.datamodules.sound.timed_tables import on_channel
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.tables.csv_files import column_key, read_table

TIME_COLUMN = r"(start|begin|onset|offset)\b(?!.*date).*"


def read_sound_manifest(path: Path, settings: SoundData, note: Note) -> tuple[list[Recording], str]:
    """Return the recordings, and the description of their grouping if a column gave it."""
    table = read_table(path, manifest_columns(settings))
    for column in table.header:
        if re.fullmatch(TIME_COLUMN, column_key(column)) and any(
            re.fullmatch(r"\d*[1-9]\d*([.,]\d+)?|0[.,]\d*[1-9]\d*", cell) for cell in table.texts(column)
        ):
            raise FieldzooError(
                f"{path}: the column '{column}' seems to say when a call sounds; "
                "give such times in seconds, in the columns start and end, or remove it"
            )
    table.keep(on_channel(table, settings.channel).tolist())
    return read_manifest(table, settings, note, Recording)
