"""Mask payment cards. A card is known by its first digits, its length and its check digit, so an
order's id may look like one. The caller says which numbers are `known` to be no card."""

import re
from collections.abc import Collection, Iterator
from itertools import accumulate

from frugal.privacy import fields

_DIGITS = re.compile(r"\d+")
# Thirteen digits or more, in groups. JSON writes a line break as \n.
_RUN = re.compile(r"\d(?:(?:[\s./_·\u200b‐-―−－．／-]|\\[nrt]){0,3}\d){12,}")
# Each network's first digits, and the lengths that it issues.
_ISSUED = re.compile(
    r"(4\d|5[0-8]|2[2-7]|35|6\d|81)\d{14}"  # Visa, Mastercard, JCB, Discover, Maestro, Elo, RuPay
    r"|4\d{12}(\d{6})?"  # Visa's shortest and longest
    r"|3[47]\d{13}"  # American Express
    r"|3[068]\d{12}"  # Diners Club
    r"|62\d{15,17}"  # UnionPay
)
# After such a word, a number is masked even if it was mistyped.
_CALLED_A_CARD = re.compile(
    r"(card|tarjeta|carte|karte|cart[aã]o|卡|カード)\D{0,16}\Z", re.IGNORECASE
)

# A security code is any three or four digits, so only its name or its place gives it away.
_SHORT_NAME = r"(?<![a-z])(?:cv[vcn]2?|csc|ccv)"
_LONG_NAME = (
    r"(?<![a-z])(?:code|cid|c[oó]digo(?: de segur\w+)?|cryptogramme|code de sécurité"
    r"|prüf(?:nummer|ziffer)|sicherheitscode)|安全[码碼]|[后後]三位|セキュリティー?コード"
)
_LINK = r"(?:\W|is|es|est|ist|é|code|number|on the back|[是为は]){0,8}"
_NAMED_CODE = re.compile(rf"((?:{_SHORT_NAME}){_LINK})\d{{3,4}}(?!\d)", re.IGNORECASE)
_CODE_BY_CARD = re.compile(rf"((?:{_LONG_NAME}){_LINK})\d{{3,4}}(?!\d)", re.IGNORECASE)
# As they are printed on the card: the number, the expiry date and the code.
_EXPIRY, _GAP = r"\d\d? ?[/-] ?\d\d(?:\d\d)?(?!\d)", r"[\s,，/|;]{1,3}"
_BARE_CODE = re.compile(
    rf"(\[card ending \d{{4}}\](?:\D{{1,20}}{_EXPIRY}{_GAP}|{_GAP}(?=\d{{3}}(?!\d))))"
    r"\d{3,4}(?![\w/]|[.,]\d)",
    re.ASCII,
)
_ID_FIELD = re.compile(
    r"[._](id|ref|reference|order|booking|tracking|serial|sku|ean|gtin|barcode|imei|url|image)s?"
    r"(_no|_number|_code)?\Z"
)
_PAYMENT_FIELD = re.compile(r"card|pay|[._](cc|pan)\b|卡")


def has_card(text: str) -> bool:
    return any(any(_cards(run, ())) for run in _RUN.finditer(text))


def numbers_in(text: str) -> set[str]:
    """For `known`: each number, and each long one that is written in groups."""
    return {*_DIGITS.findall(text), *map(_digits_of, _RUN.findall(text))}


def mask_cards(text: str, known: Collection[str] = ()) -> str:
    """A card's number becomes `[card ending 1111]`, and its security code `***`."""
    parts, done = [], 0
    for start, end in (each for run in _RUN.finditer(text) for each in _cards(run, known)):
        # Two may overlap, as when an order's id stands before a card. Neither is left in part.
        parts += [text[done:start], f"[card ending {_digits_of(text[start:end])[-4:]}]"]
        done = max(done, end)
    masked = _NAMED_CODE.sub(r"\1***", "".join([*parts, text[done:]]))
    return _BARE_CODE.sub(r"\1***", _CODE_BY_CARD.sub(r"\1***", masked)) if parts else masked


def mask_result(text: str, known: Collection[str], keys: Collection[str]) -> str:
    """A tool's result keeps the ids that are a field's whole value. `keys` name more such fields,
    in any language: the parameters by which tools look records up."""

    def mask(path: str, value: str) -> str:
        name = path.rpartition(".")[2]
        is_id = (_ID_FIELD.search(path) or name in keys) and len(value.split()) == 1
        if is_id and not _PAYMENT_FIELD.search(path):
            return value
        is_code = re.fullmatch(f"{_SHORT_NAME}|security_code", name)
        return "***" if is_code else mask_cards(value, known)

    return fields.changed(text, mask)


def _cards(run: re.Match[str], known: Collection[str]) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. A card may be only part of a run, as when its code follows."""
    text, before = run.string, run.string[max(run.start() - 24, 0) : run.start()]
    found = list(_DIGITS.finditer(text, *run.span()))
    groups = [_digits_of(each[0][:20]) for each in found]
    if "".join(groups) in known:
        return
    # Any grouping counts if only spaces part it, unlike in 27.01.2027 - 28.01.2027.
    is_one_number = len(groups) < 20 and not re.search(r"[^\d\s]", run[0])
    for at in range(before.endswith("+"), len(groups)):  # a phone number starts with a plus
        if len(groups[at]) < 4 and not is_one_number:
            continue
        most_groups = 19 if is_one_number else 6
        for end, number in enumerate(accumulate(groups[at : at + most_groups]), at + 1):
            if not _ISSUED.fullmatch(number):
                continue
            own = groups[at:end]
            is_as_printed = len(own[0]) >= 4 and all(len(each) >= 3 for each in own[:-1])
            if not (is_as_printed or (is_one_number and own == groups)):
                continue
            if _has_check_digit(number) or (own == groups and _CALLED_A_CARD.search(before)):
                are_ids = len(set(own)) == len(own) and all(each in known for each in own)
                rest = " ".join(groups[at + 1 : end + 1])  # an id, and then the card
                if not (number in known or are_ids or (own[0] in known and has_card(rest))):
                    yield found[at].start(), found[end - 1].end()
                break


def _digits_of(text: str) -> str:
    """In ASCII, whatever their script."""
    digits = "".join(filter(str.isdecimal, text))
    return digits if digits.isascii() else "".join(str(int(each)) for each in digits)


def _has_check_digit(number: str) -> bool:
    """Luhn's formula."""
    digits = [int(each) for each in reversed(number)]
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0
