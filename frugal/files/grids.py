"""A file as grids of text: CSV and its kin, the sheets of a workbook, JSON or JSON Lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import ijson

from frugal.files.cells import Exact
from frugal.files.spool import Spool

MAX_BYTES = 500 * 2**20
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]
# Cyrillic is left out, since a few short cells such as "Café" would be taken for it.
ENCODINGS = [*_UNICODE, "gb18030", "big5hkscs", "cp932", "cp949", "cp1252"]
HEADER_WITHIN = 30  # rows
ABSENT = "\0"  # the cell of a key that a JSON record lacks, which is not the same as an empty one
LONGEST_PATH = 1000  # characters, in a JSON path such as "data.rows.item"
_NAMES_A_RECORD = re.compile("(id|number|title|name|号)$", re.I)
_NAN = re.compile(r'(?<!\\)": ?NaN')  # which is not JSON, but is how Python writes an empty cell

Line = tuple[str, list[str]]  # where it is, and its cells


@dataclass
class Grid:
    lines: Iterable[Line]
    name: str = ""  # of a workbook's sheet
    separator: str = ""
    is_json: bool = False  # so its first line is the header


def read_grids(
    file: IO[bytes], known: Callable[[list[str]], int], nested: Mapping[str, str]
) -> Iterable[Grid]:
    """`known` counts the column names in a row, which shows the separator. Where that does not,
    the one that gives the first row most cells wins."""
    if not file.seekable():  # a pipe
        file = io.BytesIO(file.read(MAX_BYTES + 1))
    if file.seek(0, 2) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 20} MB; split it")
    file.seek(0)
    is_workbook = file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    file.seek(0)
    if is_workbook:
        return _workbook(file)
    text = _as_text(file)
    top = text.read(100_000).lstrip("\ufeff")
    text.seek(0)
    if re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', top):
        return [_json(text, nested)]
    csv.field_size_limit(MAX_BYTES)

    def fit(separator: str) -> tuple[int, int]:
        rows = [*islice(csv.reader(io.StringIO(top), delimiter=separator), HEADER_WITHIN)]
        return max(map(known, rows), default=0), max(map(len, rows[:1]), default=0)

    separator = max(",\t;|", key=fit)
    return [Grid(_delimited(text, separator), separator=separator)]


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
    lines = iter(partial(file.readline, 2**16), b"")
    sample = b"".join(islice((each for each in lines if not each.isascii() or b"\0" in each), 100))
    file.seek(0)
    return io.TextIOWrapper(file, _encoding(sample))


def _delimited(text: IO[str], separator: str) -> Iterator[Line]:
    lines = (line.lstrip("\ufeff").rstrip("\x1a") for line in text)  # start and end marks
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"a quotation mark on line {start} is not closed or doubled") from error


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
    source = _LineCounter(text)
    try:
        path = _path_of_records(source, nested)
        rows = Spool(_json_rows(source := _LineCounter(text), path, nested))
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"bad JSON on line {source.line} ({cause})") from None
    header = list({name: None for _, row in rows for name in row})
    lines = ((where, [row.get(name, ABSENT) for name in header]) for where, row in rows)
    return Grid(chain([("", header)], lines), is_json=True)


class _LineCounter:
    """Gives ijson no more than a line at a time, so that a fault can name its line."""

    def __init__(self, file: IO[str]) -> None:
        file.seek(0)
        self._file, self._last, self.line = file, "", 1

    def read(self, size: int) -> bytes:
        self.line += self._last.endswith("\n")
        self._last = self._file.readline(min(size, 4096))
        return _NAN.sub('":null', self._last.replace("\ufeff", " ")).encode()


def _path_of_records(source: _LineCounter, nested: Mapping[str, str]) -> str:
    """The longest list, which may be in a wrapper such as {"data": {"rows": [...]}}. The path is
    empty where each value of the file is a record itself, as in JSON Lines."""
    sizes = Counter[str]()  # how many records each list has, and as "" the file
    named, items = set[str](), None  # the objects that have an id, and the list that we are in
    for path, event, value in ijson.parse(source, multiple_values=True):
        if len(path) > LONGEST_PATH:
            raise ValueError(f"line {source.line} is nested too deeply")
        if event in ("start_map", "start_array"):
            sizes[path] += path in ("", items)
        if items and path.startswith(items):
            continue
        if event == "map_key" and _NAMES_A_RECORD.search(value):
            named.add(path)
        else:
            items = f"{path}.item".lstrip(".") if event == "start_array" else None
    # One record with its parts is no wrapper.
    has_parts = any(sizes[f"{path}.{key}.item".lstrip(".")] for path in named for key in nested)
    if sizes.pop("", 0) > 1 or has_parts:
        return ""
    return max(+sizes, key=sizes.__getitem__, default="")


def _json_rows(
    source: _LineCounter, path: str, nested: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Where each record is, and its cells. Each object under a key of `nested` gives a row."""
    for number, record in enumerate(ijson.items(source, path, multiple_values=True), 1):
        where = f"record {number}" if path else f"line {source.line}"
        if isinstance(record, list):
            record = {str(place): cell for place, cell in enumerate(record, 1)}
        if not isinstance(record, dict):
            raise ValueError(f"{where} is not a JSON object")
        name = next((key for key in nested if key in record and _is_records(record[key])), "")
        parts = [_flat(part, f"{nested[name]} ") for part in record.pop(name)] if name else [{}]
        shared = _flat(record)
        yield from ((where, shared | part) for part in parts)


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, str) or value is None:
            flat[prefix + key] = value or ""
        elif isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            for item in value:
                for name, text in _flat({key: item}, prefix).items():
                    flat[name] = f"{flat[name]}\n{text}" if name in flat else text
        else:
            flat[prefix + key] = Exact(value)
    return flat
