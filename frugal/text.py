"""Text made comparable, and split into words in any script."""

import re
import unicodedata

import regex

# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_JOINED = f"{UNSPACED}가-힣"  # Korean has spaces, but joins its particles to the word before
CHARACTER = regex.compile(f"[{_JOINED}]")
WORD = regex.compile(rf"[^\W_{_JOINED}]+")
# The least that has a meaning: one such character, a number, or a run of letters.
ATOM = regex.compile(rf"[{_JOINED}]|\d+(?:\.\d+)?|[^\W\d_{_JOINED}]+")
_PAIR = regex.compile(f"[{_JOINED}]{{2}}")

HAN = re.compile(r"[\u3400-\u9fff]")
_ACCENT = re.compile("[\u0300-\u036f]")
# A stretch of text, and the marks or Korean vowels that belong to its last letter.
_PIECE = re.compile(r".{1,128}[\W\u1160-\u11ff\uff9e\uff9f]{0,32}", re.DOTALL)


def nfkc(text: str) -> str:
    """Unicode's NFKC, a piece at a time: Python sorts a run of marks in quadratic time."""
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFKC", piece) for piece in _PIECE.findall(text))


def normalise(text: str) -> str:
    """Without differences of width, case and spacing."""
    return " ".join(nfkc(text).casefold().split())


def words(text: str) -> list[str]:
    """Where a script does not mark its words, any two neighbouring characters may be one."""
    return WORD.findall(text) + ([] if text.isascii() else _PAIR.findall(text, overlapped=True))


def unaccented(text: str) -> str:
    letters = _ACCENT.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", letters)


def encodable(text: str) -> str:
    """With "?" for any half of a surrogate pair, as a clipped emoji leaves. UTF-8 has no form for
    one, so it could be neither stored nor sent."""
    return text.encode(errors="replace").decode()
