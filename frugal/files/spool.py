"""Rows kept in temporary files, so that a large table takes little memory."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from tempfile import TemporaryFile
from typing import Generic, TypeVar

from langchain_core.utils.iter import batch_iterate

T = TypeVar("T")


class Spool(Generic[T]):
    """A list that can only be extended and read through."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 (closed with the spool)
        weakref.finalize(self, self._file.close)
        self._starts: list[int] = []
        self.extend(items)

    def extend(self, items: Iterable[T]) -> None:
        for batch in batch_iterate(500, items):
            self._starts.append(self._file.seek(0, 2))
            pickle.dump(batch, self._file)

    def __iter__(self) -> Iterator[T]:
        for start in self._starts:
            self._file.seek(start)
            yield from pickle.load(self._file)


def grouped(items: Iterable[tuple[str, T]]) -> Iterator[tuple[str, list[T]]]:
    """Each key with its values, in their order, however far apart they stood."""
    with closing(sqlite3.connect("")) as db:  # with no name, SQLite uses a temporary file
        db.execute("CREATE TABLE items (key TEXT, value BLOB)")
        db.executemany("INSERT INTO items VALUES (?, ?)", ((k, pickle.dumps(v)) for k, v in items))
        rows = db.execute("SELECT key, value FROM items ORDER BY key, rowid")
        for key, group in groupby(rows, lambda row: row[0]):
            yield key, [pickle.loads(value) for _, value in group]
