"""JSON in fewer tokens, without loss. `shrink` and `expand` are each other's inverse.

    name: Lamp
    variants: [table keyed by id, all rows {size: L}, columns id|look.colour|price
    "007"|red|9.5
    "008"|"black, matt"|12]

A string is quoted only where it could be taken for something else. An empty cell is a missing key.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from app.core.messages import Message, text_of

MAX_CHARS = 2_000_000  # a longer or deeper result is treated as plain text
MAX_DEPTH = 40
SAME = "(same as above"

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_WORD = r'[^\s"|,:\[\]{}(][^\x00-\x1f"|,:\[\]{}]*+'
_NAME = r'[^\s"|,:\[\]{}(#.][^\x00-\x1f"|,:\[\]{}.]*+'
_LITERAL = re.compile(r"true|false|null|NaN|-?Infinity|-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_RESERVED = re.compile(f"{_LITERAL.pattern}|table(?: keyed by .*)?")
_IS_WORD, _IS_NAME = re.compile(_WORD).fullmatch, re.compile(_NAME).fullmatch
_KEY = re.compile(f"{_QUOTED}|{_NAME}")
_SCALAR = re.compile(f"{_QUOTED}|{_WORD}")
_FIELD = re.compile(f"(?:{_QUOTED}|{_NAME}):")
_NEXT_FIELD = re.compile(f"\n(?={_FIELD.pattern})")
ROWS_MARK = re.compile(r"\n\[(rows \d+-\d+ of \d+)[^\n]*\]\Z")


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


def write(value: Any) -> str | None:
    """None for what cannot be written: nothing, deep nesting, or half a surrogate pair."""
    try:
        if isinstance(value, dict) and value:
            text = "\n".join(_fields(value, 0, tables=True))
        else:
            text = _write(value, 0, tables=True)
        text.encode()
    except ValueError:
        return None
    return None if value is None else text


def _write(value: Any, depth: int, tables: bool = False) -> str:
    if type(value) is str:
        bare = _IS_WORD(value) and value == value.strip() and not _RESERVED.fullmatch(value)
        return value if bare else json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list):
        return value if isinstance(value, Number) else json.dumps(value)
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    if tables and (table := _table(value, depth + 1)):
        return table
    if isinstance(value, dict):
        return "{" + ", ".join(_fields(value, depth + 1, tables)) + "}"
    return "[" + ", ".join(_write(item, depth + 1) for item in value) + "]"


def _key(key: str) -> str:
    return key if _IS_NAME(key) and key == key.strip() else json.dumps(key, ensure_ascii=False)


def _fields(record: dict[str, Any], depth: int, tables: bool) -> Iterable[str]:
    return (_field(_key(key), _write(value, depth, tables)) for key, value in record.items())


def _field(name: str, text: str) -> str:
    # A space is free before a word, and a token of its own before a digit.
    return f"{name}: {text}" if text[0].isalpha() else f"{name}:{text}"


def _table(value: Any, depth: int) -> str | None:
    records = list(value.values()) if isinstance(value, dict) else value
    numbered = isinstance(value, Numbered)
    if len(records) < 2 - numbered or not all(isinstance(r, dict) and r for r in records):
        return None
    names = dict.fromkeys(name for record in records for name in record)
    if len(names) * len(records) > 1.5 * sum(map(len, records)):
        return None  # too unlike each other
    columns: dict[str, list[str]] = {}
    for name in names:
        inner = [record.get(name) for record in records]
        if all(isinstance(i, dict) and i and i.keys() == inner[0].keys() for i in inner):
            for part in inner[0]:
                columns[f"{_key(name)}.{_key(part)}"] = [_write(i[part], depth) for i in inner]
        else:
            columns[_key(name)] = [_write(r[name], depth) if name in r else "" for r in records]

    head, lead = "[table", {}
    if isinstance(value, dict):
        keys = [_write(key, depth) for key in value]
        twin = next((name for name, cells in columns.items() if cells == keys), None)
        head += f" keyed by {twin or '#key'}"
        lead = {} if twin else {"#key": keys}
    elif numbered:
        lead = {"#": [str(value.first + at) for at in range(len(records))]}
    shared = [name for name in list(columns)[1:] if len(set(columns[name])) == 1 < len(records)]
    if shared:
        head += ", all rows {" + ", ".join(_field(n, columns.pop(n)[0]) for n in shared) + "}"
    columns = lead | columns
    rows = map("|".join, zip(*columns.values(), strict=True))
    return "\n".join([f"{head}, columns {'|'.join(columns)}", *rows]) + "]"


def refer(text: str, earlier: Sequence[str]) -> str:
    """Replace each long field that repeats an earlier result's by a reference to it."""
    first, *fields = _NEXT_FIELD.split(text)
    for at, field in enumerate(fields):
        if (name := _FIELD.match(field)) and len(field) > 60 and any(field in e for e in earlier):
            for mark in f"{SAME})", f"{SAME} for {first})":
                short = f"{name[0]} {mark}"
                if "\n" not in short and _referent(short, earlier) == field:
                    fields[at] = min(field, short, key=len)
                    break
    return "\n".join([first, *fields])


def _referent(field: str, earlier: Sequence[str]) -> str:
    """The latest field of this name: in any result, or in one that opens with the given line."""
    name = _FIELD.match(field)
    if name and field.startswith(f" {SAME}", name.end()):
        opening = field[name.end() + len(SAME) + 1 : -1].removeprefix(" for ")
        for text in reversed(earlier):
            fields = _NEXT_FIELD.split(text) if name[0] in text else [""]
            if opening in ("", fields[0]):
                for found in fields:
                    if found.startswith(name[0]):
                        return found
    return field


def _resolve(text: str, earlier: Sequence[str]) -> str:
    if SAME not in text:
        return text
    return "\n".join(_referent(field, earlier) for field in _NEXT_FIELD.split(text))


def expand(text: str, before: Iterable[Message] = ()) -> Any:
    """The value that a result in view stands for; plain text comes back as it is.

    `before` holds the messages that precede it in the request, to which it may refer.
    """
    earlier: list[str] = []
    if SAME in text:
        for message in before:
            if message["role"] == "tool":
                earlier.append(_resolve(text_of(message), earlier))
    for read in json.loads, lambda t: _Reader(ROWS_MARK.sub("", _resolve(t, earlier))).whole():
        try:
            return read(text)
        except (ValueError, LookupError, TypeError, RecursionError):
            continue
    return text


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def whole(self) -> Any:
        value = self.fields("\n") if _FIELD.match(self.text) else self.value()
        if self.at < len(self.text):
            raise ValueError("plain text")
        return value

    def skip(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        self.at += found * len(literal)
        return found

    def token(self, pattern: re.Pattern[str]) -> str:
        if not (match := pattern.match(self.text, self.at)):
            raise ValueError("plain text")
        self.at = match.end()
        return match[0]

    def path(self) -> tuple[str, ...]:
        if self.skip("#"):
            return ("", "", "key" if self.skip("key") else "number")  # no real path is this long
        key = self.token(_KEY)
        return (json.loads(key) if key[0] == '"' else key, *(self.path() if self.skip(".") else ()))

    def fields(self, separator: str) -> dict[str, Any]:
        record: dict[str, Any] = {}
        while not record or self.skip(separator):
            path = self.path()
            if not (self.skip(": ") or self.skip(":")):
                raise ValueError("plain text")
            _put(record, path, self.value())
        return record

    def value(self) -> Any:
        if self.skip("{}"):
            return {}
        if self.skip("{"):
            return self.closed(self.fields(", "), "}")
        if self.text.startswith(("[table,", "[table keyed by "), self.at):
            return self.closed(self.table(), "]")
        if self.skip("["):
            items = [] if self.text[self.at] == "]" else [self.value()]
            while self.skip(", "):
                items.append(self.value())
            return self.closed(items, "]")
        word = self.token(_SCALAR)
        return json.loads(word) if word[0] == '"' or _LITERAL.fullmatch(word) else word

    def closed(self, value: Any, bracket: str) -> Any:
        if not self.skip(bracket):
            raise ValueError("plain text")
        return value

    def table(self) -> Any:
        self.skip("[table")
        key = self.path() if self.skip(" keyed by ") else None
        shared = json.dumps(self.value() if self.skip(", all rows ") else {})
        self.skip(", columns ")
        columns = [self.path()]
        while self.skip("|"):
            columns.append(self.path())
        keys, records = [], []
        while self.skip("\n"):
            records.append(json.loads(shared))
            for column in columns:
                if self.text[self.at] not in "|\n]":
                    cell = self.value()
                    if column == key:
                        keys.append(cell)
                    if len(column) < 3:
                        _put(records[-1], column, cell)
                self.skip("|")
        return dict(zip(keys, records, strict=True)) if key else records


def _put(record: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    for key in path[:-1]:
        record = record.setdefault(key, {})
    record[path[-1]] = value


def page(value: Any, message: int, first: int, most: int) -> str | None:
    """Some rows of a list, or of an object's one list, with a mark for the rest."""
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
    more = f"; more: recall(id={message},row={last + 1})" if last < len(rows) else ""
    return f"{text}\n[rows {first}-{last} of {len(rows)}{more}]"
