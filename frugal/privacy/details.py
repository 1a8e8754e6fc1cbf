"""Find phone numbers, email addresses and identity numbers in text.

A hidden value is put back, so hiding too much costs little. The patterns lean that way.
"""

import re
from collections.abc import Collection, Iterator

# Full-width forms, and every dash and space, as ASCII. One for one, so positions still hold.
_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_ASCII |= dict.fromkeys(map(ord, "‐‑‒–—―−"), ord("-"))
_ASCII |= dict.fromkeys(map(ord, "\xa0\u2009\u202f\u3000"), ord(" "))

_START, _END = r"(?<![0-9A-Za-z])", r"(?![0-9A-Za-z])"
_LETTER = "0-9A-Za-zÀ-ž"  # not Chinese, which runs on into an address with no space
_EMAIL = re.compile(
    rf"(?<![{_LETTER}])[{_LETTER}_][{_LETTER}_.+%'-]{{0,63}}"
    rf"@[{_LETTER}-]{{1,63}}(?:\.[{_LETTER}-]{{1,63}})+"
)
_NATIONAL_ID = re.compile(
    _START + r"(?:[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]"  # China
    r"|\d{3}-\d\d-\d{4}"  # United States
    r"|\d{3}\.\d{3}\.\d{3}-\d\d"  # Brazil
    r"|(?:[XYZ]\d{7}|\d{8})-?[A-Z]"  # Spain
    r"|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]"  # United Kingdom
    r"|[12] \d\d \d\d \d\d \d{3} \d{3}(?: \d\d)?)" + _END  # France
)
_CODE = re.compile(_START + r"[A-Za-z]{0,3}\d(?:[ .-]?\d|[A-Z]){5,19}" + _END)
_NUMBER = re.compile(
    _START + r"(?:\(\+?\d+\) ?|\+)?\d(?:(?: ?[./-] ?|\)[ -]?| ?\(| )?\d){4,18}" + _END
)
_DATE_OR_AMOUNT = re.compile(r"\d{4}[/-]\d\d[/-]\d\d\b|\d\d[./-]\d\d[./-]\d{4}\b|\d+\.\d+\Z")
_MOBILE_IN_CHINA = re.compile(_START + r"(?:86)?1[3-9]\d{9}" + _END)


def _label(words: str) -> re.Pattern[str]:
    """Matches the end of a text that introduces a number, as "my phone number is" does."""
    link = r"[\W_]|number|num|no|nr|n[º°]|id|card|is|es|est|ist|é|s|lautet|n[uú]m[eé]ro|nummer"
    starts_word = r"(?:(?<![a-z])|(?![a-z]))"  # Chinese and Japanese have no spaces
    return re.compile(rf"{starts_word}(?:{words})(?:{link}|[号號码碼是为は番]){{0,12}}\Z", re.I)


_PHONE_LABEL = _label(
    r"(tele|cell ?)?phone|tel|mobile|cell|whatsapp|(call|text|reach) me( at| on)?"
    r"|t[eé]l[eé](fono?|phone|fone)|m[oó]vil|celular|portable|handy|电话|電話|手机|手機|携帯"
)
_ID_LABEL = _label(
    r"passport|(national|tax|personal|my)[ _]id|id(?=[ _](card|number))|identity|ssn|licen[cs]e"
    r"|social[ _]security|dni|nie|nif|cpf|rg|pasaporte|passeport|passaporte|sécurité sociale"
    r"|(personal)?ausweis|reisepass|steuer-?id|身份[证證]|护照|護照|证件|マイナンバー|パスポート"
)


def find(text: str, kinds: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each value with what to call it: EMAIL, ID, PHONE, or NUMBER for one that may be a phone."""
    for found, kind in _matches(text.translate(_ASCII), kinds):
        yield text[found.start() : found.end()], kind


def _matches(text: str, kinds: Collection[str]) -> Iterator[tuple[re.Match[str], str]]:
    def follows(label: re.Pattern[str], found: re.Match[str]) -> bool:
        return label.search(text, max(found.start() - 48, 0), found.start()) is not None

    if "email" in kinds and "@" in text:
        yield from ((found, "EMAIL") for found in _EMAIL.finditer(text))
    if "id" in kinds:
        yield from ((found, "ID") for found in _CODE.finditer(text) if follows(_ID_LABEL, found))
        yield from ((found, "ID") for found in _NATIONAL_ID.finditer(text))
    for found in _NUMBER.finditer(text) if "phone" in kinds else ():
        run, digits = found[0], sum(map(str.isdigit, found[0]))
        if "+" not in run and (mobiles := list(_MOBILE_IN_CHINA.finditer(text, *found.span()))):
            yield from ((each, "PHONE") for each in mobiles)  # a postcode may stand beside it
        elif (digits >= 7 and follows(_PHONE_LABEL, found)) or ("+" in run and digits >= 8):
            yield found, "PHONE"
        elif run.isdigit() and 10 <= digits <= 11:
            yield found, "NUMBER"
        elif not (run.isdigit() or digits < 9 or _DATE_OR_AMOUNT.match(run)):
            yield found, "PHONE" if digits <= 13 else "NUMBER"
