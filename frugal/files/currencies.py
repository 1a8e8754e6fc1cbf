"""Currencies as files write them: an ISO 4217 code, a sign or a name."""

import re
from functools import cache, lru_cache

from babel import Locale
from babel.numbers import is_currency

from frugal.text import normalise

# Signs and everyday words that Unicode's English and Chinese data lack.
_LOCAL_SIGNS = dict(
    pair.split("=")
    for pair in """元=CNY 块=CNY rmb=CNY 円=JPY 港币=HKD 원=KRW c$=CAD s$=SGD kč=CZK ft=HUF rp=IDR
    rm=MYR ₦=NGN zł=PLN ₽=RUB руб=RUB ฿=THB ₺=TRY tl=TRY ₴=UAH đ=VND""".split()  # noqa: SIM905
)
# A sign that several currencies share is kept as it is written, not guessed.
_SHARED_SIGNS = {
    "$": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP BRL",
    "¥": "CNY JPY",
    "kr": "SEK NOK DKK ISK",
    "Rs": "INR PKR LKR NPR MUR",
}
# ISO 4217's, where they are not two. Babel has those of everyday use, and so none for HUF or IDR.
_DECIMALS = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
}


@lru_cache(1024)
def currency_named(text: str) -> str | None:
    """The code that this text stands for, or a shared sign such as "$"."""
    plain = normalise(text).replace(" ", "").rstrip(".")
    return plain.upper() if is_currency(plain.upper()) else _spellings().get(plain)


@cache
def _spellings() -> dict[str, str]:
    known = {
        normalise(spelling).replace(" ", ""): code
        for locale in (Locale("en"), Locale("zh"))
        for code, spelling in (*locale.currencies.items(), *locale.currency_symbols.items())
    }
    return known | _LOCAL_SIGNS | {sign.lower(): sign for sign in _SHARED_SIGNS}


@lru_cache(1024)
def currency_of_header(header: str) -> str | None:
    """Of "Price (USD)", "price_usd" or "价格（元）"."""
    found = re.search(r"[(（\[](.{1,6})[)）\]]$|[ _]([A-Za-z]{3})$", header)
    return currency_named(found[1] or found[2]) if found else None


def same_currency(one: str | None, other: str | None) -> str | None:
    """The more exact of two names for one currency. ValueError if they cannot be one."""
    if not one or not other or one == other:
        return one or other
    for sign, code in ((one, other), (other, one)):
        if code in _SHARED_SIGNS.get(sign, "").split():
            return code
    raise ValueError(f"it mixes the currencies {one} and {other}")


def decimals(currency: str | None) -> int:
    """How many the currency's smallest unit has."""
    return next((count for count, codes in _DECIMALS.items() if currency in codes.split()), 2)
