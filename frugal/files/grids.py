"""A file as grids of text: CSV and its kin, the sheets of a workbook, JSON or JSON Lines."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import IO

from frugal.files.cells import Exact
from frugal.files.json_rows import json_rows
from frugal.files.spool import Spool

MAX_BYTES = 500 * 2**20
# Cyrillic is left out, since a few short cells such as "Café" would be taken for it.
ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "gb18030",
    "big5hkscs",
    "cp932",
    "cp949",
    "cp1252",
]
HEADER_WITHIN = 30  # rows
ABSENT = "\0"  # the cell of a key that a JSON record lacks, which is not the same as an empty one

Line = tuple[str, list[str]]  # where it is, and its cells


@dataclass
class Grid:
    lines: Iterable[Line]
    name: str = ""  # of a workbook's sheet
    separator: str = ""
    is_json: bool = False  # so its first line is the header


def read_grids(
    file: IO[bytes], known: Callable[[list[str]], int], nested: Mapping[str, str]
) -> Iterator[Grid]:
    """`known` counts the column names in a row, which shows the separator. Where that does not,
    the one that gives the first row most cells wins."""
    if not file.seekable():  # a pipe
        file = io.BytesIO(file.read(MAX_BYTES + 1))
    if file.seek(0, 2) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 20} MB; split it")
    file.seek(0)
    if file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        file.seek(0)
        yield from _workbook(file)
        return
    text = _as_text(file)
    top = text.read(100_000)
    text.seek(0)
    text.read(len(top) - len(top := top.lstrip("\ufeff")))
    if re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', top):
        yield _json(text, nested)
        return
    csv.field_size_limit(MAX_BYTES)

    def fit(separator: str) -> tuple[int, int]:
        rows = [*islice(csv.reader(io.StringIO(top), delimiter=separator), HEADER_WITHIN)]
        return max(map(known, rows), default=0), max(map(len, rows[:1]), default=0)

    separator = max(",\t;|", key=fit)
    yield Grid(_delimited(text, separator), separator=separator)


def decode(data: bytes, encodings: list[str] = ENCODINGS) -> str:
    """The more encodings there are to choose from, the more text it takes to choose rightly."""
    return data.decode(_encoding(data, encodings)).lstrip("\ufeff")


def _encoding(data: bytes, encodings: list[str] = ENCODINGS) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=encodings)["encoding"]
    if found is None:
        raise ValueError("it is not text or a workbook; save it as CSV in UTF-8")
    return found


def _as_text(file: IO[bytes]) -> IO[str]:
    """The encoding is judged by the first lines that are not plain ASCII, wherever they are."""
    file.seek(0)
    lines = iter(partial(file.readline, 2**16), b"")
    sample = b"".join(islice((each for each in lines if not each.isascii() or b"\0" in each), 100))
    file.seek(0)
    return io.TextIOWrapper(file, _encoding(sample))


def _delimited(text: IO[str], separator: str) -> Iterator[Line]:
    lines = (line.rstrip("\x1a") for line in text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f"a quotation mark on line {start} is not closed, or not doubled"
        ) from None


def _workbook(file: IO[bytes]) -> Iterator[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(file)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in shown:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            place = f"sheet {name}, row" if len(shown) > 1 else "row"
            rows = enumerate(sheet.iter_rows() if sheet.height else (), 1)
            yield Grid(((f"{place} {n}", list(map(_cell, row))) for n, row in rows), name)
    except CalamineError as error:
        raise ValueError(f"the workbook is damaged or has a password ({error})") from None


def _cell(value: object) -> str:
    # Excel keeps 15 digits. A longer number comes out with an exponent, which shows the loss.
    return Exact(f"{value:.15g}") if isinstance(value, float) else str(value)


def _json(text: IO[str], nested: Mapping[str, str]) -> Grid:
    rows = Spool(json_rows(text, nested))
    header = list({name: None for _, row in rows for name in row})
    lines = ((where, [row.get(name, ABSENT) for name in header]) for where, row in rows)
    return Grid(chain([("", header)], lines), is_json=True)
