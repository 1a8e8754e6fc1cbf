"""JSON in fewer tokens, without loss. `shrink` and `expand` are each other's inverse.

    name: Lamp
    variants:[id,look.colour,price
    "007",red,9.5
    "008","black, matt",12]

A string is quoted only where it could be taken for something else. An empty cell is a missing key.
A table in braces is a map, whose keys are its first column. Each result and each row is complete,
so a model never has to work out what a shorthand points at.
"""

import json
import re
from contextlib import suppress
from typing import Any

MAX_CHARS = 2_000_000  # a longer or deeper result is treated as plain text
MAX_DEPTH = 40
QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
WORD = re.compile(r'[^\s\x00-\x1f",:\[\]{}(][^\x00-\x1f",:\[\]{}]*+')
NAME = re.compile(r'[^\s\x00-\x1f",:\[\]{}(#.][^\x00-\x1f",:\[\]{}.]*+')
LITERAL = re.compile(r"true|false|null|NaN|-?Infinity|-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
FIELD = re.compile(f"(?:{QUOTED.pattern}|{NAME.pattern}):")
_TABLE = re.compile(rf'[\[{{](?:{QUOTED.pattern}|[^\n":\[\]{{}}])++\n')
ROWS_MARK = re.compile(r"\n\[(rows \d+-\d+ of \d+)[^\n]*\]\Z")

fields = re.compile(f"\n(?={FIELD.pattern})").split
Path = tuple[str | None, ...]  # None leads the columns of row numbers and keys


class Number(str):
    """A number as it was written, so that 1.10 and twenty-digit integers survive."""


class Numbered(list[Any]):
    """Rows that are shown with their numbers."""

    first = 1


def parse(text: str) -> Any:
    """The object or list that `text` holds, or None if it is best left as it is."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise ValueError("a repeated key")
        return record

    if len(text) > MAX_CHARS or text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return json.loads(text, parse_int=Number, parse_float=Number, object_pairs_hook=unique)
    except (ValueError, RecursionError):
        return None


def shrink(text: str) -> str:
    return write(parse(text)) or text


def expand(text: str) -> Any:
    """The value that a result in view stands for; plain text comes back as it is."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return _Parser(ROWS_MARK.sub("", text)).whole()
    return text


def write(value: Any) -> str | None:
    """None for what cannot be written: nothing, deep nesting, or half a surrogate pair."""
    try:
        if isinstance(value, dict) and value:
            text = "\n".join(_fields(value, 0, tables=True))
        else:
            text = _value(value, 0, tables=True)
        text.encode()
    except ValueError:
        return None
    return None if value is None else text


def page(value: Any, message: int, first: int, most: int) -> str | None:
    """Some rows of a list, or of an object's longest list, with a mark for the rest."""
    name = None
    if isinstance(value, dict):
        lists = [key for key, part in value.items() if isinstance(part, list)]
        name = max(lists, key=lambda key: len(value[key]), default=None)
    rows = value if name is None else value[name]
    if not isinstance(rows, list) or first > len(rows):
        return None
    shown = Numbered(rows[first - 1 : first - 1 + most])
    shown.first, last = first, first + len(shown) - 1
    text = write(shown if name is None else value | {name: shown})
    if text is None or len(shown) == len(rows):
        return text
    more = f"; recall(id={message},row={last + 1})" if last < len(rows) else ""
    return f"{text}\n[rows {first}-{last} of {len(rows)}{more}]"


def _value(value: Any, depth: int, tables: bool = False) -> str:
    if type(value) is str:
        bare = WORD.fullmatch(value) and value == value.strip() and not LITERAL.fullmatch(value)
        return value if bare else json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list):
        return value if isinstance(value, Number) else json.dumps(value)
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    if tables and (table := _table(value, depth + 1)):
        return table
    if isinstance(value, dict):
        return "{" + ",".join(_fields(value, depth + 1, tables)) + "}"
    return "[" + ",".join(_value(item, depth + 1) for item in value) + "]"


def _fields(record: dict[str, Any], depth: int, tables: bool) -> list[str]:
    return [_field(_key(key), _value(part, depth, tables)) for key, part in record.items()]


def _table(value: Any, depth: int) -> str | None:
    records = list(value.values()) if isinstance(value, dict) else value
    if not records or not all(isinstance(r, dict) and r for r in records):
        return None
    if len(records) == 1 and not isinstance(value, Numbered):
        return None  # a header would save nothing
    names = dict.fromkeys(name for record in records for name in record)
    if len(names) * len(records) > 2 * sum(map(len, records)):
        return None  # too unlike each other
    columns: dict[str, list[str]] = {}
    for name in names:
        inner: list[Any] = [record.get(name) for record in records]
        if all(isinstance(i, dict) and i and i.keys() == inner[0].keys() for i in inner):
            for key in inner[0]:
                cells = [_value(part[key], depth) for part in inner]
                columns[f"{_key(name)}.{_key(key)}"] = cells
        else:
            cells = [_value(r[name], depth) if name in r else "" for r in records]
            columns[_key(name)] = cells

    brackets, lead = "[]", {}
    if isinstance(value, dict):  # the first column holds the keys
        keys = [_value(key, depth) for key in value]
        twin = next((name for name, cells in columns.items() if cells == keys), "#key")
        brackets, lead = "{}", {twin: keys}
    elif isinstance(value, Numbered):
        lead = {"#": [str(value.first + at) for at in range(len(records))]}
    columns = lead | columns
    rows = map(",".join, zip(*columns.values(), strict=True))
    return brackets[0] + "\n".join([",".join(columns), *rows]) + brackets[1]


def _key(key: str) -> str:
    is_bare = NAME.fullmatch(key) and key == key.strip()
    return key if is_bare else json.dumps(key, ensure_ascii=False)


def _field(name: str, text: str) -> str:
    # A space is free before a word, and a token of its own before a digit.
    return f"{name}: {text}" if text[0].isalpha() else f"{name}:{text}"


class _Parser:
    """Reads the notation. Raises ValueError or LookupError on any other text."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def whole(self) -> Any:
        value = self.fields("\n") if FIELD.match(self.text) else self.value()
        if self.at < len(self.text):
            raise ValueError("text after the value")
        return value

    def skip(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        self.at += found * len(literal)
        return found

    def expect(self, literal: str, value: Any = None) -> Any:
        if not self.skip(literal):
            raise ValueError(f"no {literal}")
        return value

    def token(self, pattern: re.Pattern[str]) -> str:
        if not (match := QUOTED.match(self.text, self.at) or pattern.match(self.text, self.at)):
            raise ValueError("no word")
        self.at = match.end()
        return match[0]

    def path(self) -> Path:
        if self.skip("#"):
            return (None, "key" if self.skip("key") else "number")
        key = self.token(NAME)
        return (json.loads(key) if key[0] == '"' else key, *(self.path() if self.skip(".") else ()))

    def fields(self, separator: str) -> dict[str, Any]:
        record: dict[str, Any] = {}
        while not record or self.skip(separator):
            path = self.expect(":", self.path())
            self.skip(" ")
            _put(record, path, self.value())
        return record

    def value(self) -> Any:
        if _TABLE.match(self.text, self.at):
            return self.table()
        if self.skip("{"):
            return {} if self.skip("}") else self.expect("}", self.fields(","))
        if self.skip("["):
            items = [] if self.text[self.at] == "]" else [self.value()]
            while self.skip(","):
                items.append(self.value())
            return self.expect("]", items)
        word = self.token(WORD)
        return json.loads(word) if word[0] == '"' or LITERAL.fullmatch(word) else word

    def table(self) -> Any:
        keyed = not self.skip("[") and self.skip("{")
        columns: dict[Path, list[Any]] = {self.path(): []}
        while self.skip(","):
            columns[self.path()] = []
        records: list[dict[str, Any]] = []
        while self.skip("\n"):
            records.append({})
            for path, cells in columns.items():
                if self.text[self.at] not in ",\n]}":
                    cells.append(self.value())
                    if path[0] is not None:
                        _put(records[-1], path, cells[-1])
                self.skip(",")
        if keyed:
            return self.expect("}", dict(zip(next(iter(columns.values())), records, strict=True)))
        return self.expect("]", records)


def _put(record: dict[Any, Any], path: Path, value: Any) -> None:
    for key in path[:-1]:
        record = record.setdefault(key, {})
    record[path[-1]] = value
