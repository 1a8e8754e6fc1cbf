"""What questions and passages are compared by, in any script and with no word list."""

from functools import lru_cache
from itertools import chain
from unicodedata import normalize

import regex

from frugal.text import CHARACTER, UNSPACED, normalise, unaccented, words

_WIDE = regex.compile(r"[\uff00-\uffef]+")
_NEEDLESS_SPACE = regex.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")
# Words whose capitals carry meaning: units ("5 MW", "mW") and short abbreviations ("US", "MBps").
_CASED = r"(?<=\d ?)\p{L}{1,4}\b|\b\p{L}*\p{Ll}\p{Lu}\p{L}*"
_ABBREVIATION = r"\b\p{Lu}{2,4}s?\b|\b\p{Lu}{2}\p{Ll}+"
LONGEST_WORD = 40


def wording(text: str) -> str:
    """The same for two texts only if they cannot differ in meaning. Width, spacing, closing
    punctuation and most capitals are dropped; "5 mW" and "5 MW", or "10²" and "102", stay apart."""
    text = normalize("NFC", _WIDE.sub(lambda wide: normalize("NFKC", wide[0]), text))
    text = " ".join(text.replace("’", "'").split()).lstrip("¿¡").rstrip(" ?!.~。؟।")
    keeps_case = _CASED if text.isupper() else f"{_CASED}|{_ABBREVIATION}"
    # Spaces are added around unspaced scripts first, so that the words among them have edges.
    parts = regex.split(f"({keeps_case})", regex.sub(f"[{UNSPACED}]+", r" \g<0> ", text))
    text = "".join(part if at % 2 else part.lower() for at, part in enumerate(parts))
    return _NEEDLESS_SPACE.sub("", " ".join(text.split()))


def search_terms(text: str) -> list[str]:
    """What search compares: each word and its beginnings, so that "returned" finds "returns" in
    any language; and in unspaced scripts, each character and each pair."""
    plain = normalise(text)
    characters = [] if plain.isascii() else CHARACTER.findall(plain)
    return [*characters, *chain.from_iterable(map(_beginnings, words(plain)))]


@lru_cache(100_000)
def _beginnings(word: str) -> tuple[str, ...]:
    word = unaccented(word[:LONGEST_WORD])
    if any(map(str.isdigit, word)):
        return (word,)
    return tuple(dict.fromkeys([word[:3], word[:4], word[:6], word]))
