"""The language of a conversation. Support messages are short, so it changes only on good evidence.

py3langid does the identifying, offline. Its model takes half a second to load, so a message that
plainly changes nothing is settled without it.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from frugal.locales import base_language
from frugal.text import HAN, nfkc

# Gives the languages whose own words, such as a greeting, are in a text.
Hints = Callable[[str], list[str]]

# The model weighs all of its 139 alike, so rare ones would take the odds of their neighbours.
LANGUAGES = (
    "ar bg bn cs da de el en es fa fi fr he hi hu id it ja ko nl no pl pt ro ru sv th tr uk vi zh"
)
LONGEST_READ = 300
LIKELY, VERY_LIKELY = 0.4, 0.7  # probabilities
AHEAD = 8  # how many times likelier than the current language a new one must be
LONGEST_PARTICLE = 3  # letters of the "de", "von" and "rue" in names and addresses
LONGEST_HAN_NAME = 3

_CODE = re.compile(r"(?<![!-~])[!-~]*[0-9@/_][!-~]*")  # ids, amounts, links and e-mail addresses
_KANA = re.compile(r"[\u3041-\u3096\u30a1-\u30fa]")
_HAN_ADDRESS = re.compile(r"\w{0,12}[市区區县縣県]\w{1,20}?\d[\w -]{0,12}")
_WORD = re.compile(r"[^\W\d_\u3040-\u30ff\u3400-\u9fff]+")  # in any script but kana and Han


def language_of(text: str, current: str, hints: Hints = lambda _: []) -> str:
    """The conversation's language after this message. `Rules.language_of` supplies the hints."""
    text = nfkc(text[:LONGEST_READ]).strip()
    text, is_address = _CODE.sub(" ", text), _HAN_ADDRESS.fullmatch(text)
    words, han, kana = _WORD.findall(text), "".join(HAN.findall(text)), _KANA.findall(text)
    base = base_language(current)
    spelt = [word for word in words if not word.isupper()] if han or kana else words  # not "USB"
    if len(spelt) > len(han) + len(kana):
        found = _of_words(text, words, base, hints)
    elif kana:
        found = "ja"
    elif han and not is_address:
        may_be_a_name = len(han) <= LONGEST_HAN_NAME and han in text and not words
        found = _of_han(han, base, hints, may_be_a_name)
    else:
        found = base
    return current if found == base else found


def _of_han(han: str, current: str, hints: Hints, may_be_a_name: bool) -> str:
    """Japanese can be all kanji. A character that only one of the languages has tells best."""
    fits = {"ja": _fits(han, "shift_jis"), "zh": _fits(han, "gb2312") or _fits(han, "big5")}
    if fits.get(current):
        return current
    possible = [code for code in fits if fits[code]] or ["zh"]
    if len(possible) == 1 and not may_be_a_name:
        return possible[0]
    if len(hinted := [code for code in hints(han) if code in possible]) == 1:
        return hinted[0]
    # The model takes many kanji for traditional Chinese, so it is trusted on simplified text only.
    if not may_be_a_name and _fits(han, "gb2312") and _odds(han).get("zh", 0) >= VERY_LIKELY:
        return "zh"
    return current


def _of_words(text: str, words: list[str], current: str, hints: Hints) -> str:
    names = [] if text.isupper() else [word for word in words[1:] if word[0].isupper()]
    has_plain_word = any(len(word) > LONGEST_PARTICLE and word.islower() for word in words)
    is_sentence = len(words) > 1 and (not names or has_plain_word or "?" in text)
    hinted = hints(text)
    if hinted == [current] or not (is_sentence or hinted):
        return current
    if len(hinted) == 1 and not is_sentence:
        return hinted[0]
    odds = _odds(_WORD.sub(lambda word: "" if word[0] in names else word[0], text))
    best = max(odds.keys() - {"zh", "ja"}, key=odds.__getitem__)  # those two have other scripts
    is_doubtful = best != current and (len(words) == 2 or (hinted and best not in hinted))
    least = max(VERY_LIKELY if is_doubtful else LIKELY, AHEAD * odds.get(current, 0))
    if is_sentence and odds[best] >= (LIKELY if best == current else least):
        return best
    return (
        current if current in hinted else max(hinted, key=lambda c: odds.get(c, 0), default=current)
    )


def _odds(text: str) -> dict[str, float]:
    return dict(model().rank(" ".join(text.lower().split())))


@cache
def model() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(LANGUAGES.split())
    return identifier


def _fits(han: str, encoding: str) -> bool:
    return han.encode(encoding, "ignore").decode(encoding) == han
