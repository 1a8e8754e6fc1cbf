"""Text as search sees it.

The index holds atoms (see `frugal.text`) and each pair of neighbours joined. That one idea gives
Chinese words without a dictionary, makes "WH-100", "wh 100" and "WH100" alike, and finds
"tooth brush" by "toothbrush".
"""

import re
import tomllib
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from frugal.text import ATOM, CHARACTER, WORD, normalise

WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))
STEMMER = (
    TextAnalyzerBuilder(Tokenizer.whitespace())
    .filter(Filter.ascii_fold())
    .filter(Filter.stemmer("english"))
    .build()
)


def any_of(words: Iterable[str], ending: str = "") -> str:
    """A pattern for whole English words, and for Chinese ones wherever they stand."""
    longest_first = sorted(words, key=len, reverse=True)
    english = "|".join(re.escape(word) for word in longest_first if word.isascii())
    chinese = "|".join(re.escape(word) for word in longest_first if not word.isascii())
    either = rf"(?<![a-z])(?:{english or '(?!)'}){ending}(?![a-z])|{chinese or '(?!)'}"
    initials = re.escape("".join(sorted({word[0] for word in longest_first})))
    return f"(?=[{initials}])(?:{either})"  # most places fail at once


ASIDE = re.compile(any_of(WORDS["asides"].split()))
COLOUR = re.compile(any_of(WORDS["colours"].split()))
_UNIT = re.compile(rf"(\d) ?({any_of(WORDS['units'])})(?!级)")
_PHRASE_END = re.compile(
    rf"[^\w .'/-]| [/-] |(?<![a-z])[a-z]*\d[a-z\d.]*|(?<=[\u3400-\u9fff]) |{COLOUR.pattern}"
)
_ACCESSORIES = {
    form: word
    for word in WORDS["accessories"].split()
    for form in (word, f"{word}s", f"{word[:-1]}ies")
}
_CHINESE_ACCESSORY = re.compile(any_of(w for w in WORDS["accessories"].split() if not w.isascii()))


@lru_cache(4096)  # brands and categories repeat
def clean(text: str) -> str:
    # NFKC would spell the trade mark sign as letters of the word before it.
    text = normalise(text.replace("™", " ")).replace("’", "'").replace("'s ", "s ")
    return text if text.isascii() else _UNIT.sub(lambda m: m[1] + WORDS["units"][m[2]] + " ", text)


def pairs(some: list[str]) -> list[str]:
    return [f"{a}-{b}" if a[-1] <= "9" and b[0] <= "9" else a + b for a, b in pairwise(some)]


def parts(cleaned: str) -> str:
    """Atoms and their pairs."""
    some = ATOM.findall(cleaned)
    return " ".join({*some, *pairs(some)})


def itself(cleaned: str) -> str:
    """Without what the thing fits or comes with, unless the text opens with that."""
    return ASIDE.split(cleaned, maxsplit=1)[0].strip() or cleaned


def stems(words: Iterable[str]) -> list[str]:
    return STEMMER.analyze(" ".join(words))


def phrases(cleaned: str) -> list[list[str]]:
    """In both languages a phrase ends with the thing that it names: a "desk lamp" is a lamp."""
    return [some for phrase in _PHRASE_END.split(cleaned) if (some := ATOM.findall(phrase))]


def name(cleaned: str) -> str:
    """One term for a whole name, which no word can be taken for."""
    return "=" + "".join(ATOM.findall(cleaned))


def accessories(cleaned: str) -> list[str]:
    english = [_ACCESSORIES[word] for word in WORD.findall(cleaned) if word in _ACCESSORIES]
    return english if cleaned.isascii() else english + _CHINESE_ACCESSORY.findall(cleaned)


def ending(phrase: list[str]) -> list[str]:
    """The terms for a phrase's last word. One Chinese character out of several is not a word."""
    pair = pairs(phrase[-2:])
    return pair if pair and CHARACTER.match(phrase[-1]) else [phrase[-1], *pair]
