"""Text made comparable, and split into words in any script."""

import re
import unicodedata
from functools import lru_cache
from hashlib import sha256
from itertools import chain

import regex

# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_JOINED = f"{UNSPACED}가-힣"  # Korean has spaces, but joins its particles to the word before
CHARACTER = regex.compile(f"[{_JOINED}]")
WORD = regex.compile(rf"[^\W_{_JOINED}]+")
# The least that has a meaning: one such character, a number, or a run of letters.
ATOM = regex.compile(rf"[{_JOINED}]|\d+(?:\.\d+)?|[^\W\d_{_JOINED}]+")
_PAIR = regex.compile(f"[{_JOINED}]{{2}}")
# `re` is twice as quick as `regex`, but ends a word at a vowel sign, so it gets only ASCII.
_ASCII_WORD, _ASCII_ATOM = re.compile("[a-zA-Z0-9]+"), re.compile(r"[a-zA-Z]+|\d+(?:\.\d+)?")
LONGEST_WORD = 40

HAN = re.compile(r"[\u3400-\u9fff]")
_ACCENT = re.compile("[\u0300-\u036f]")
# A stretch of text, and the marks or Korean vowels that belong to its last letter.
_PIECE = re.compile(r".{1,128}[\W\u1160-\u11ff\uff9e\uff9f]{0,32}", re.DOTALL)
_WIDE = re.compile(r"[\uff00-\uffef]+")
_NEEDLESS_SPACE = regex.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")
# Words whose capitals carry meaning: units ("5 MW", "mW") and short abbreviations ("US", "MBps").
_CASED = r"(?<=\d ?)\p{L}{1,4}\b|\b\p{L}*\p{Ll}\p{Lu}\p{L}*"
_ABBREVIATION = r"\b\p{Lu}{2,4}s?\b|\b\p{Lu}{2}\p{Ll}+"


def nfkc(text: str) -> str:
    """Unicode's NFKC, a piece at a time: Python sorts a run of marks in quadratic time."""
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFKC", piece) for piece in _PIECE.findall(text))


def normalise(text: str) -> str:
    """Without differences of width, case and spacing."""
    return " ".join(nfkc(text).casefold().split())


def wording(text: str) -> str:
    """The same for two texts only if they cannot differ in meaning. Width, spacing, closing
    punctuation and most capitals are dropped; "5 mW" and "5 MW", or "10²" and "102", stay apart."""
    text = unicodedata.normalize("NFC", _WIDE.sub(lambda wide: nfkc(wide[0]), text))
    text = " ".join(text.replace("’", "'").split()).lstrip("¿¡").rstrip(" ?!.~。؟।")
    keeps_case = _CASED if text.isupper() else f"{_CASED}|{_ABBREVIATION}"
    # Spaces are added around unspaced scripts first, so that the words among them have edges.
    parts = regex.split(f"({keeps_case})", regex.sub(f"[{UNSPACED}]+", r" \g<0> ", text))
    text = "".join(part if at % 2 else part.lower() for at, part in enumerate(parts))
    return _NEEDLESS_SPACE.sub("", " ".join(text.split()))


def atoms(text: str) -> list[str]:
    return (_ASCII_ATOM if text.isascii() else ATOM).findall(text)


def words(text: str) -> list[str]:
    """Where a script does not mark its words, any two neighbouring characters may be one."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return WORD.findall(text) + _PAIR.findall(text, overlapped=True)


def search_terms(text: str) -> list[str]:
    """What a search of help compares: each word and its beginnings, so that "returned" finds
    "returns" in any language; and in unspaced scripts, each character and each pair."""
    plain = normalise(text)
    characters = [] if plain.isascii() else CHARACTER.findall(plain)
    return [*characters, *chain.from_iterable(map(_beginnings, words(plain)))]


@lru_cache(100_000)
def _beginnings(word: str) -> tuple[str, ...]:
    word = unaccented(word[:LONGEST_WORD])
    if any(map(str.isdigit, word)):
        return (word,)
    return tuple(dict.fromkeys([word[:3], word[:4], word[:6], word]))


def unaccented(text: str) -> str:
    letters = _ACCENT.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", letters)


def encodable(text: str) -> str:
    """With "?" for any half of a surrogate pair, as a clipped emoji leaves. UTF-8 has no form for
    one, so it could be neither stored nor sent."""
    return text.encode(errors="replace").decode()


def cut(text: str, most: int) -> str:
    """A model that is not told of a cut takes what it cannot see for absent."""
    return text if len(text) <= most else f"{text[:most]} [cut: {len(text) - most} more characters]"


def digest_of(text: str, length: int = 64) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:length]


def is_drawn(name: str, share: float) -> bool:
    """True for this share of all names, and the same in every process."""
    return int(digest_of(name, 8), 16) < share * 2**32
