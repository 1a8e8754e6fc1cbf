"""Routes and patterns as data: the library's `rules.toml`, the domain's, and the language files."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from frugal.errors import FrugalError
from frugal.locales import LocaleFile, Locales, base_language, identify
from frugal.settings.base import Config, read_toml
from frugal.text import ATOM, nfkc, normalise, unaccented

CORE_FILES = [Path(__file__).with_name("rules.toml")]
LONGEST_PLAIN = 120  # characters; a longer message is never a plain yes, no or greeting
MAY_BE_ASKED = "wants_person", "greeting"  # these mean the same with a question mark
# The word lists that show which language a short message is in.
SHOW_LANGUAGE = "greeting", "thanks", "goodbye", "money", "wants_person", "common"
# These show nothing, since people say "thanks" and "bye" in any language.
BORROWED = ("en", "thanks"), ("en", "goodbye")
SMOOTHING, STEM_LETTERS = 0.5, 5  # of the comparison with examples

_INCLUDE = re.compile(r"\{([a-z_]+)\}")
# Matches anywhere but inside a word of the Latin, Greek or Cyrillic alphabet.
_EDGE = r"(?!(?<=[a-z\u0370-\u052f])[a-z\u0370-\u052f])"
# What may stand between the parts of a plain answer. "ok?" and "ok..." are doubts.
_PAUSE = r" ?+(?:[,.。、~]|!{1,3})? ?¡?"
# Customers often leave accents out, so patterns ignore them.
_UNACCENTED = {
    code: bare for code in range(0xC0, 0x250) if (bare := unaccented(chr(code))).isascii()
}


class RouteRule(Config):
    """One `[[routes]]` table: the messages that go straight to a tier."""

    tier: str
    reason: str
    when: tuple[str, ...]  # names of patterns, all of which must be found
    unless: tuple[str, ...] = ()  # none of which may be found
    like: str | None = None  # examples that the message must be more like than `routine` ones
    margin: float = 0  # by this much, in log odds
    ignore: tuple[str, ...] = ()  # names of patterns that are cut out of the message first
    at_least: int = 1  # different matches of each pattern in `when`
    risky: bool = False  # the message keeps its tier when the budget is nearly spent


class RulesFile(Config):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, dict[str, Any]]  # a domain's own tables

    include: list[str] = []
    routes: list[RouteRule] = []
    patterns: dict[str, list[str]] = {}
    marks: dict[str, list[str]] = {}
    examples: dict[str, list[str]] = {}
    phrases: dict[str, dict[str, str]] = {}  # by phrase, then by language


class Rules:
    """A later file adds to a named pattern, replaces a phrase, and has its routes tried first.

    Language files come from the `locales` folder beside each rules file, and from `locales`.
    Each of their `[words]` lists adds whole words to the pattern of its name.
    """

    def __init__(self, files: Iterable[Path], locales: Iterable[Path] = ()) -> None:
        self.locales = Locales()
        self.patterns: dict[str, list[str]] = {}
        self.marks: dict[str, list[str]] = {}
        self.examples: dict[str, list[str]] = {}
        self.routes: list[RouteRule] = []
        self.tables: dict[str, dict[str, Any]] = {}
        self._compiled: dict[str, re.Pattern[str]] = {}
        self._weights: dict[str, dict[str, float]] = {}
        for path in files:
            self.locales.add_folder(path.with_name("locales"))
            self._add(path)
        for folder in locales:
            self.locales.add_folder(folder)
        words: dict[str, list[str]] = {}
        self._own_words: dict[str, list[str]] = {}  # by language
        for language, name, entries in self.locales.words():
            entries = list(map(_as_typed, entries))
            words.setdefault(name, []).extend(entries)
            if name in SHOW_LANGUAGE and (language, name) not in BORROWED:
                self._own_words.setdefault(base_language(language), []).extend(entries)
        for name, entries in words.items():
            self.patterns.setdefault(name, []).append(_whole_words(entries))
        self.routes.sort(key=lambda route: bool(route.like))  # routes by example are tried last
        self._characters = _UNACCENTED | {
            ord(old): new
            for olds, news in self.tables.get("characters", {}).items()
            for old, new in zip(olds, news, strict=False)
        }

    def say(self, phrase: str, language: str, /, **values: object) -> str:
        return self.locales.say(phrase, language, **values)

    def language_of(self, text: str, current: str) -> str:
        """The conversation's language after this message."""

        def hints(part: str) -> list[str]:
            """The languages whose word lists match."""
            plain = self.plain(part)
            lists = self._own_words.items()
            return [code for code, own in lists if self._compile(_whole_words(own)).search(plain)]

        return identify.language_of(text, current, hints)

    def plain(self, text: str) -> str:
        """The text that patterns are matched on: normalised, unaccented, in simplified Chinese."""
        return normalise(text).translate(self._characters)

    def pattern(self, name: str) -> re.Pattern[str]:
        """Any of the expressions under this name."""
        return self._compile(f"{{{name}}}")

    def has(self, name: str, plain: str) -> bool:
        return self.pattern(name).search(plain) is not None

    def says(self, name: str, text: str, *beside: str) -> bool:
        """Whether the whole message is this pattern, with nothing else but politeness and the
        patterns named in `beside`. So "yes, please" says yes, and "yes, if it is free" does not."""
        if len(text) > LONGEST_PLAIN:
            return False
        plain = self.plain(text)
        if not self.has(name, plain):
            return False
        if name in MAY_BE_ASKED:
            plain = plain.rstrip("? ")
        names = sorted({name, "polite", *beside} & self.patterns.keys())
        part = "|".join(f"{{{each}}}" for each in names)
        return self._compile(f"¡?(?:(?:{part}){_PAUSE}){{1,6}}").fullmatch(plain) is not None

    def cut(self, plain: str, *names: str) -> str:
        """The text with these patterns blanked out, in turn. What is left keeps its place."""
        for name in names:
            plain = self.pattern(name).sub(lambda found: " " * len(found[0]), plain)
        return plain

    def only_filler(self, plain: str) -> bool:
        """Whether nothing is left that could be a request."""
        return not any(map(str.isalnum, self.cut(plain, "filler")))

    def log_odds(self, name: str, plain: str) -> float:
        """How much more the text is like the examples of this name than the `routine` ones."""
        if name not in self._weights:
            if not (self.examples.get(name) and self.examples.get("routine")):
                raise FrugalError(f"A route is like {name!r}: give [examples] it and 'routine'.")
            these, routine = (map(self.plain, self.examples[each]) for each in (name, "routine"))
            self._weights[name] = _naive_bayes(these, routine)
        return math.fsum(self._weights[name].get(each, 0) for each in _features(plain))

    def _add(self, path: Path) -> None:
        file = read_toml(path, RulesFile)
        self.routes[:0] = file.routes
        for kind in "patterns", "marks", "examples":
            for name, entries in getattr(file, kind).items():
                getattr(self, kind).setdefault(name, []).extend(entries)
        for name, own_table in (file.model_extra or {}).items():
            self.tables.setdefault(name, {}).update(own_table)
        for language in {each for texts in file.phrases.values() for each in texts}:
            phrases = {key: t[language] for key, t in file.phrases.items() if language in t}
            self.locales.add(language, path, LocaleFile(phrases=phrases))
        for name in file.include:
            self._add(path.with_name(name))

    def _compile(self, expression: str) -> re.Pattern[str]:
        if expression not in self._compiled:
            try:
                source = self._expand(expression).translate(self._characters)
                # An English word also ends where Chinese begins.
                self._compiled[expression] = re.compile(source.replace(r"\b", r"(?a:\b)"))
            except (KeyError, re.error, RecursionError) as error:
                names = " or ".join(map(repr, _INCLUDE.findall(expression)))
                raise FrugalError(
                    f"In rules.toml or locales/, pattern {names} is missing or bad: {error}."
                ) from None
        return self._compiled[expression]

    def _expand(self, expression: str) -> str:
        """With each `{name}` replaced by that pattern."""
        return _INCLUDE.sub(
            lambda found: f"(?:{self._expand(_either(self.patterns[found[1]]))})", expression
        )


def _whole_words(entries: list[str]) -> str:
    return f"{_EDGE}(?:{_either(entries)}){_EDGE}"


def _either(expressions: list[str]) -> str:
    return "|".join(f"(?:{each})" for each in expressions) or "(?!)"


def _as_typed(entry: str) -> str:
    """Without capitals and full-width forms, except in an escape such as `\\W`."""
    return re.sub(r"(?<!\\)[^\\]+", lambda found: nfkc(found[0]).casefold(), entry)


def _features(plain: str) -> set[str]:
    """The beginnings of words, or single Chinese characters, and each pair of neighbours."""
    stems = ["0" if word[0].isdigit() else word[:STEM_LETTERS] for word in ATOM.findall(plain)]
    return {*stems, *map(" ".join, pairwise(["^", *stems, "$"]))}


def _naive_bayes(these: Iterable[str], others: Iterable[str]) -> dict[str, float]:
    """Each feature's weight, which is above zero if it speaks for `these`."""
    ours, theirs = (Counter(chain(*map(_features, side))) for side in (these, others))
    known = ours.keys() | theirs.keys()
    our_size, their_size = (side.total() + SMOOTHING * len(known) for side in (ours, theirs))
    return {
        each: math.log((ours[each] + SMOOTHING) / our_size)
        - math.log((theirs[each] + SMOOTHING) / their_size)
        for each in known
    }
