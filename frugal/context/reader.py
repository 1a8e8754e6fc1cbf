"""The grammar of the notation that `tables.py` writes, and its parser."""

import json
import re
from typing import Any

QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
WORD = re.compile(r'[^\s\x00-\x1f",:\[\]{}(][^\x00-\x1f",:\[\]{}]*+')
NAME = re.compile(r'[^\s\x00-\x1f",:\[\]{}(#.][^\x00-\x1f",:\[\]{}.]*+')
LITERAL = re.compile(r"true|false|null|NaN|-?Infinity|-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
FIELD = re.compile(f"(?:{QUOTED.pattern}|{NAME.pattern}):")
_TABLE = re.compile(rf'[\[{{](?:{QUOTED.pattern}|[^\n":\[\]{{}}])++\n')

Path = tuple[str | None, ...]  # None leads the columns of row numbers and keys


class Reader:
    """Raises ValueError or LookupError on any other text."""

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
