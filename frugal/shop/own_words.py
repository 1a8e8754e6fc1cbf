"""The synonyms and headers that a project adds to the built-in ones, in its domain's words.toml."""

from typing import Literal

from frugal import project
from frugal.settings.base import Config, read_toml


class OwnWords(Config):
    synonyms: list[str] = []
    headers: dict[Literal["catalog", "orders"], dict[str, list[str]]] = {}  # then by field


def own_words() -> list[OwnWords]:
    return [read_toml(file, OwnWords) for file in project.folder().glob("app/domains/*/words.toml")]
