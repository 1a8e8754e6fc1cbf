"""What code says and understands in each language. A language is one file, such as `es.toml`."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from pathlib import Path
from typing import Any

from frugal.errors import FrugalError
from frugal.settings.base import Config, read_toml
from frugal.text import nfkc

log = logging.getLogger(__name__)

BUILT_IN = Path(__file__).parent
FALLBACK = "en"


class LocaleFile(Config):
    name: str | None = None  # the language's own name for itself
    phrases: dict[str, str] = {}  # what code says to a customer
    words: dict[str, list[str]] = {}  # what code listens for; see `Rules`
    page: dict[str, Any] = {}  # the labels of the chat page and the staff's desk


class Locales:
    """The built-in files, then those of each folder. A later file overrides, key by key."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self._files: dict[str, dict[Path, LocaleFile]] = {}  # by language, oldest first
        for folder in BUILT_IN, *folders:
            self.add_folder(folder)

    def add_folder(self, folder: Path) -> None:
        for path in sorted(folder.glob("[!.]*.toml")):
            read = _read_built_in if path.is_relative_to(BUILT_IN.parent) else _read
            self.add(path.stem, path, read(path))

    def add(self, language: str, path: Path, file: LocaleFile) -> None:
        self._files.setdefault(_tag(language), {}).setdefault(path.resolve(), file)

    @property
    def languages(self) -> dict[str, str]:
        """The code and the name of each language that has a file."""
        return {
            code: next((file.name for file in reversed(files.values()) if file.name), code)
            for code, files in self._files.items()
        }

    def best(self, language: str) -> str:
        """The nearest language that has a file: "pt" for "pt-BR", or else English."""
        return self._nearest(language)[0]

    def has(self, phrase: str) -> bool:
        return any(phrase in file.phrases for _, file in self._newest_first(FALLBACK))

    def say(self, phrase: str, language: str, /, **values: object) -> str:
        for path, file in self._newest_first(language):
            if phrase in file.phrases:
                try:
                    return file.phrases[phrase].format(**values)
                except (LookupError, ValueError, AttributeError) as error:
                    # A typing mistake must not stop the reply, so the next file is tried.
                    log.warning("%s: phrase %r has a bad placeholder: %s", path, phrase, error)
        raise FrugalError(f"No usable phrase {phrase!r}. Put one in locales/{FALLBACK}.toml.")

    def page(self, language: str) -> dict[str, Any]:
        """The `[page]` table, with English where the language has no entry."""
        tables = [file.page for _, file in self._newest_first(language)]
        return reduce(overlaid, reversed(tables), {})

    def words(self) -> Iterator[tuple[str, str, list[str]]]:
        """Every word list, with its language and its name."""
        for language, files in self._files.items():
            for file in files.values():
                yield from ((language, name, entries) for name, entries in file.words.items())

    def _newest_first(self, language: str) -> Iterator[tuple[Path, LocaleFile]]:
        for code in self._nearest(language):
            yield from reversed(self._files[code].items())

    def _nearest(self, language: str) -> list[str]:
        codes = dict.fromkeys([_tag(language), base_language(language), FALLBACK])
        return [code for code in codes if code in self._files]


def overlaid(base: Any, changes: Any) -> Any:
    """One TOML table laid over another, key by key at every depth."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: overlaid(base.get(key), value) for key, value in changes.items()}


def base_language(language: str) -> str:
    """The language without its region: "pt" for "pt-BR"."""
    return _tag(language).partition("-")[0]


@cache
def _read_built_in(path: Path) -> LocaleFile:
    return read_toml(path, LocaleFile)


def _read(path: Path) -> LocaleFile:
    """Its patterns are tried now, or a bad one would fail in the middle of a conversation."""
    file = read_toml(path, LocaleFile)
    for name, entries in file.words.items():
        for entry in entries:
            try:
                if re.fullmatch(nfkc(entry), ""):
                    raise re.error("it matches any message")
            except re.error as error:
                raise FrugalError(f"{path}: words.{name}: {entry!r}: {error}.") from None
    return file


def _tag(language: str) -> str:
    return language.lower().replace("_", "-")
