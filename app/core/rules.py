"""Wording as data: the core's `phrases.toml` and `rules.toml`, then the domain's `rules.toml`."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from app.core.errors import FrugalError
from app.core.text import Language

CORE_FILES = [Path(__file__).with_name("phrases.toml"), Path(__file__).with_name("rules.toml")]


class Rules:
    """A later file adds to a named pattern, replaces a phrase, and has its routes tried first."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.phrases: dict[str, dict[str, str]] = {}
        self.patterns: dict[str, list[str]] = {}
        self.marks: dict[str, list[str]] = {}
        self.routes: list[dict[str, Any]] = []
        self._compiled: dict[str, re.Pattern[str]] = {}
        for file in files:
            try:
                data = tomllib.loads(file.read_text("utf-8-sig"))
            except ValueError as error:
                raise FrugalError(f"Cannot read {file} as UTF-8 TOML: {error}.") from None
            self.phrases |= data.get("phrases", {})
            self.routes[:0] = data.get("routes", [])
            for table, merged in ("patterns", self.patterns), ("marks", self.marks):
                for name, expressions in data.get(table, {}).items():
                    merged.setdefault(name, []).extend(expressions)

    def pattern(self, name: str) -> re.Pattern[str]:
        """Any of the expressions under this name. They are written for normalised text."""
        if name not in self._compiled:
            try:
                self._compiled[name] = re.compile("|".join(f"(?:{e})" for e in self.patterns[name]))
            except (KeyError, re.error) as error:
                raise FrugalError(
                    f"rules.toml: pattern {name!r} is missing or bad: {error}."
                ) from None
        return self._compiled[name]

    def say(self, phrase: str, language: Language, /, **values: object) -> str:
        return self.phrases[phrase][language].format(**values)
