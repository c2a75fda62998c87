"""The scores of a `predict` run, kept on disk as they come, so that a killed run can carry on."""

import io
import json
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fieldzoo.runtime.errors import FieldzooError

SCHEMA = """
pragma locking_mode = exclusive;
pragma journal_mode = wal;
pragma synchronous = normal;
create table if not exists run (settings text);
create table if not exists blocks (file text, scores blob);
create table if not exists finished (file text primary key, summary text);
create table if not exists written (file text primary key);
create index if not exists blocks_by_file on blocks (file);
"""


def _key(file: Path) -> str:
    """A file that has changed since it was scored is another file."""
    try:
        status = file.stat()
    except OSError:
        return json.dumps(str(file))
    return json.dumps([str(file), status.st_size, status.st_mtime_ns])


class Journal:
    def __init__(self, path: Path, settings: dict[str, Any], files: list[Path], overwrite: bool) -> None:
        self.path, self._lock = path, threading.Lock()
        self._keys = {file: _key(file) for file in files}
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
            tables = {name for (name,) in self._database.execute("select name from sqlite_master where type = 'table'")}
            if tables - {"run", "blocks", "finished", "written"}:
                raise sqlite3.DatabaseError("it is another program's database")
            self._database.executescript(SCHEMA)
        except sqlite3.Error as error:
            raise FieldzooError(f"cannot use {path}, which another run may be writing: {error}") from error
        earlier = next((json.loads(text) for (text,) in self._run("select settings from run")), settings)
        if changed := [name for name in settings if settings[name] != earlier.get(name)]:
            if not overwrite:
                self._database.close()
                raise FieldzooError(
                    f"the unfinished run in {path} had another {' and '.join(changed)}: "
                    "repeat its settings, or add overwrite=true to start again"
                )
            self._run("delete from finished")
        self._run("delete from blocks where file not in (select file from finished)")
        self._run("replace into run (rowid, settings) values (1, ?)", json.dumps(settings))

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._database.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                raise OSError(f"cannot write {self.path}: {error}") from error

    def add(self, file: Path, block: np.ndarray) -> None:
        np.save(buffer := io.BytesIO(), block)
        self._run("insert into blocks values (?, ?)", self._keys[file], buffer.getvalue())

    def finish(self, file: Path, summary: dict[str, Any]) -> None:
        self._run("insert into finished values (?, ?)", self._keys[file], json.dumps(summary))

    def summary(self, file: Path) -> dict[str, Any] | None:
        found = self._run("select summary from finished where file = ?", self._keys[file])
        return json.loads(found[0][0]) if found else None

    def blocks(self, file: Path) -> Iterator[np.ndarray]:
        query = "select scores from blocks where file = ? order by rowid"
        for (content,) in self._database.execute(query, (self._keys[file],)):
            yield np.load(io.BytesIO(content))

    def absorb(self, other: "Journal") -> None:
        """Take over each file that the other has finished, and this one has not."""
        for file in other._keys:
            if self.summary(file) is None and (summary := other.summary(file)) is not None:
                for block in other.blocks(file):
                    self.add(file, block)
                self.finish(file, summary)

    def note_written(self, path: Path) -> None:
        self._run("replace into written values (?)", _key(path.absolute()))

    def has_written(self, path: Path) -> bool:
        """Whether the file at this path is, unchanged, one that this run wrote before it was killed."""
        return bool(self._run("select 1 from written where file = ?", _key(path.absolute())))

    def close(self) -> None:
        self._database.close()
