"""The words of a text in any language, for `recall`'s search and for ranking what a fold keeps."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from frugal.text import words

QUESTION = re.compile(r"[?？؟]\W*\Z")
_SENTENCE_END = re.compile(r"(?<=[。！？；।؟])|(?<=\S\S\S[.!?])\s|\n")
_DIGIT = re.compile("[0-9]")
_ACCENT = re.compile("[\u0300-\u036f]")


class _Plain(dict[int, str]):
    """A table for `str.translate`. One character at a time, normalising takes linear time."""

    def __missing__(self, code: int) -> str:
        if (digit := unicodedata.decimal(chr(code), None)) is not None:
            self[code] = str(digit)
        else:
            self[code] = _ACCENT.sub("", unicodedata.normalize("NFKD", chr(code)).casefold())
        return self[code]


_PLAIN = _Plain()


def searchable(text: str) -> str:
    """The text without differences of case, width, accents and the script of digits."""
    return text.lower() if text.isascii() else text.translate(_PLAIN)


def terms(text: str) -> list[str]:
    """Each different word once."""
    return list(dict.fromkeys(words(searchable(text))))


def sentences(text: str) -> list[str]:
    return [each.strip() for each in _SENTENCE_END.split(text) if each.strip()]


def rarity(lines: Sequence[str], others: Sequence[str] = ()) -> list[float]:
    """How much each line says that the rest, and `others`, do not: from 0 to 1. Lines that differ
    only in their numbers say the same."""
    split = list(map(terms, lines))
    holders = Counter(word for each in (*split, *map(terms, others)) for word in each)
    # The 3 keeps a line of one odd word from ranking first.
    return [
        sum(1 / holders[word] for word in each if not _DIGIT.search(word)) / (len(each) + 3)
        for each in split
    ]
