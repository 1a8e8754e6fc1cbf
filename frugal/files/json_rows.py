"""JSON and JSON Lines as rows of text, read a record at a time."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import IO, Any

import ijson

from frugal.files.cells import Exact

LONGEST_PATH = 1000  # characters, in a path such as "data.rows.item"
_NAMES_A_RECORD = re.compile("(id|number|title|name|号)$", re.I)
_NAN = re.compile(r'(?<!\\)": ?NaN')  # which is not JSON, but is how Python writes an empty cell


def json_rows(file: IO[str], nested: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Where each record is, and its cells. A list under a key of `nested` gives a row an object."""
    source = _Source(file)
    try:
        path = _path_of_records(source, nested)
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"bad JSON on line {source.line} ({cause})") from None
    source = _Source(file)
    for number, record in enumerate(ijson.items(source, path, multiple_values=True), 1):
        where = f"record {number}" if path else f"line {source.line}"
        if isinstance(record, list):
            record = {str(place): cell for place, cell in enumerate(record, 1)}
        if not isinstance(record, dict):
            raise ValueError(f"{where} is not a JSON object")
        name = next((key for key in nested if _is_records(record.get(key))), "")
        parts = [_flat(part, f"{nested[name]} ") for part in record.pop(name)] if name else [{}]
        shared = _flat(record)
        yield from ((where, shared | part) for part in parts)


class _Source:
    """Gives ijson no more than a line at a time, so that a fault can name its line."""

    def __init__(self, file: IO[str]) -> None:
        file.seek(0)
        self._file, self._last, self.line = file, "", 1

    def read(self, size: int) -> bytes:
        self.line += self._last.endswith("\n")
        self._last = self._file.readline(min(size, 4096))
        return _NAN.sub('":null', self._last.replace("\ufeff", " ")).encode()


def _path_of_records(source: _Source, nested: Mapping[str, str]) -> str:
    """The longest list, which may be in a wrapper such as {"data": {"rows": [...]}}. The path is
    empty where each value of the file is a record itself, as in JSON Lines."""
    sizes, named, items, values = Counter[str](), set[str](), None, 0
    for path, event, value in ijson.parse(source, multiple_values=True):
        if len(path) > LONGEST_PATH:
            raise ValueError(f"line {source.line} is nested too deeply")
        values += not path and event in ("start_map", "start_array")
        if items and path.startswith(items):
            sizes[items] += path == items and event in ("start_map", "start_array")
        elif event == "map_key" and _NAMES_A_RECORD.search(value):
            named.add(path)
        else:
            items = f"{path}.item".lstrip(".") if event == "start_array" else None
    if any(f"{path}.{key}.item".lstrip(".") in +sizes for path in named for key in nested):
        return ""  # one record, with its parts
    return max(+sizes, key=sizes.__getitem__, default="") if values == 1 else ""


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            for item in value:
                for name, text in _flat({key: item}, prefix).items():
                    flat[name] = f"{flat[name]}\n{text}" if name in flat else text
        else:
            flat[prefix + key] = value or "" if isinstance(value, str | None) else Exact(value)
    return flat
