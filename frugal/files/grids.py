"""The rows of a file, as text: CSV and its kin, the sheets of a workbook, JSON or JSON Lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import IO, Any

import ijson

from frugal.files.cells import Exact
from frugal.values import leaves

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]
# Cyrillic is left out, since a few short cells such as "Café" would be taken for it.
ENCODINGS = [*_UNICODE, "gb18030", "big5hkscs", "cp932", "cp949", "cp1252"]
LONGEST_PATH = 1000  # characters, in a JSON path such as "data.rows.item"
_NAMES_A_RECORD = re.compile("(id|number|title|name|号)$", re.I)
_NAN = re.compile(r'(?<!\\)": ?NaN')  # which is not JSON, but is how Python writes an empty cell

Lines = Iterator[tuple[str, list[str]]]  # where each row is, and its cells


def decode(data: bytes, encodings: list[str] = ENCODINGS) -> str:
    """The more encodings there are to choose from, the more text it takes to choose rightly."""
    return data.decode(_encoding(data, encodings)).lstrip("\ufeff")


def _encoding(data: bytes, encodings: list[str] = ENCODINGS) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=encodings)["encoding"]
    if found is None:
        raise ValueError("it is not text or a workbook; save it as CSV in UTF-8")
    return found


def as_text(file: IO[bytes]) -> IO[str]:
    """The encoding is judged by the first lines that are not plain ASCII, wherever they are."""
    lines = iter(partial(file.readline, 2**16), b"")
    sample = b"".join(islice((each for each in lines if not each.isascii() or b"\0" in each), 100))
    file.seek(0)
    return io.TextIOWrapper(file, _encoding(sample))


def csv_lines(text: IO[str], separator: str) -> Lines:
    lines = (line.lstrip("\ufeff").rstrip("\x1a") for line in text)  # start and end marks
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"a quotation mark on line {start} is not closed or doubled") from error


def workbook_sheets(file: IO[bytes]) -> Iterator[tuple[str, Lines]]:
    """Those that are not hidden, each with its name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(file)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in shown:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            place = f"sheet {name}, row" if len(shown) > 1 else "row"
            rows = enumerate(sheet.iter_rows() if sheet.height else (), 1)
            yield name, ((f"{place} {n}", list(map(_cell, row))) for n, row in rows)
    except CalamineError as error:
        raise ValueError(f"the workbook is damaged or has a password ({error})") from None


def _cell(value: object) -> str:
    # Excel keeps 15 digits. A longer number comes out with an exponent, which shows the loss.
    return Exact(f"{value:.15g}") if isinstance(value, float) else str(value)


def numbered_headers(count: int) -> list[str]:
    """For rows with no header, such as an exchange's candles. Their width shows their layout."""
    return [f"column {place} of {count}" for place in range(1, count + 1)]


def json_rows(text: IO[str], nested: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Where each record is, and its cells. Each object under a key of `nested` gives a row."""
    try:
        path = _path_of_records(source := _LineCounter(text), nested)
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"bad JSON on line {source.line} ({cause})") from None
    source = _LineCounter(text)
    for number, record in enumerate(ijson.items(source, path, multiple_values=True), 1):
        where = f"record {number}" if path else f"line {source.line}"
        if isinstance(record, list):
            record = dict(zip(numbered_headers(len(record)), record, strict=True))
        if not isinstance(record, dict):
            raise ValueError(f"{where} is not a JSON object")
        key = next((key for key in nested if _is_records(record.get(key))), "")
        parts = [_flat(part, f"{nested[key]} ") for part in record.pop(key)] if key else [{}]
        shared = _flat(record)
        yield from ((where, shared | part) for part in parts)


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


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """The cell of {"a": {"b": 1}} is under "a.b". A list's values share a cell, a line each."""
    flat: dict[str, str] = {}
    for path, value in leaves(record):
        header = prefix + ".".join(key for key in path if isinstance(key, str))
        cell = (value or "") if isinstance(value, str | None) else Exact(value)
        flat[header] = f"{flat[header]}\n{cell}" if header in flat else cell
    return flat
