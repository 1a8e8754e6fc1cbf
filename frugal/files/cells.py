"""Numbers, currencies and dates as people write them in a table. What could be read two ways raises
ValueError, unless other values of the column settle it."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, cached_property, lru_cache

from babel import Locale
from babel.numbers import is_currency

from frugal.text import normalise

_PLAIN_NUMBER = re.compile(r"[0-9]+(\.[0-9][0-9]?)?")
_UNIT = r"[^\d.,'+万-]{1,6}\.?"
_NUMBER = re.compile(rf"([-+]?)({_UNIT})?(-?)([\d.,']+)(e[-+]?\d\d?)?(万?)({_UNIT})?")
_COUNTED_IN = ("件", "个", "台", "pcs")
_BY_DECIMAL_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}
# Where these are used, a point never groups thousands.
_WRITTEN_WITH_A_POINT = (None, "$", "¥", "USD", "GBP", "CNY", "JPY", "INR")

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

_WORD_OR_NUMBER = re.compile(r"[a-z]+|\d+(?![\d:])")
_DAY_OR_MONTH_FIRST = ("%d %m %Y", "%d %m %y", "%m %d %Y", "%m %d %y")
_CLEAR_DAYS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_CLOCK = re.compile(
    r"([上下]午)? ?(\d\d?):(\d\d)(?::(\d\d))?(?:\.\d+)? ?(?:([ap])m)?"
    r" ?(utc|gmt|z)? ?([-+]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
_UNIX_TIME = re.compile(r"(\d{10})(\d{3}){0,3}(\.\d*)?")  # in seconds, or thousandths and so on
_SPREADSHEET_TIME = re.compile(r"[2-6]\d{4}([.,]\d*)?")  # in days


class Exact(str):
    """A number that the file held as a number, so its point is a decimal point."""


def number_reader(column: Iterable[str], *, likely_mark: str = ".") -> Callable[[str], Decimal]:
    """Reads "¥1,299.00" and "1.299,00 €". `likely_mark` is "" where neither is more likely."""

    @cache
    def marks_seen() -> set[str]:
        return _proven(_readings(text)[0] for text in column if not isinstance(text, Exact))

    @lru_cache(4096, typed=True)
    def read(text: str) -> Decimal:
        found, currency = _readings(text)
        if not found:
            raise ValueError(f"{text!r} is not a number")
        if len(set(found.values())) == 1 or isinstance(text, Exact):
            return next(iter(found.values()))
        if len(marks := marks_seen()) == 1:
            return found[next(iter(marks))]
        if not marks and currency not in _WRITTEN_WITH_A_POINT and decimals(currency) < 3:
            return max(found.values())  # "1.299 €" has too many decimals to be anything else
        if marks or not likely_mark:
            raise ValueError(f"{text!r} may be {found['.']} or {found[',']}; give it two decimals")
        return found[likely_mark]

    return read


def currency_in(text: str) -> str | None:
    """The currency that is written beside a number."""
    return _readings(text)[1]


@lru_cache(4096)
def _readings(text: str) -> tuple[dict[str, Decimal], str | None]:
    """The value under each decimal mark that fits, and its currency."""
    if len(text) > 60:
        return {}, None
    if _PLAIN_NUMBER.fullmatch(text):  # as most are
        return {".": Decimal(text)} | ({} if "." in text else {",": Decimal(text)}), None
    plain = normalise(text).replace(" ", "").replace("−", "-").replace("’", "'").removesuffix("起")
    match = _NUMBER.fullmatch(re.sub(r"(?<=\d)[.,:]-+", "", plain))  # "60,-" is a whole 60
    if not match or not match[4].strip(".,'"):
        return {}, None
    units = [currency_named(u) for u in match.group(2, 7) if u and u not in _COUNTED_IN]
    try:
        currency = same_currency(units[0], units[-1]) if units else None
    except ValueError:
        return {}, None
    digits, found = match[4].replace("'", ""), {}
    for mark, group in (".,", ",."):
        if all(units) and _BY_DECIMAL_MARK[mark].fullmatch(digits):
            value = Decimal(digits.replace(group, "").replace(mark, ".") + (match[5] or ""))
            sign = -1 if "-" in match.group(1, 3) else 1
            found[mark] = value * (10_000 if match[6] else 1) * sign
    return found, currency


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


class TwoWays(ValueError):
    def __init__(self, text: str, readings: list[date]) -> None:
        super().__init__(f"{text!r} may be read two ways; write it as year-month-day")
        self.readings = readings


class DayReader:
    """Reads "2026-01-31 09:00", "2026年1月31日", "31/01/2026", "1/31/26" or "Jan 31, 2026"."""

    def __init__(self, column: Iterable[str]) -> None:
        self._column = column

    def day(self, text: str) -> date:
        """The day as it is written, whatever the clock or zone beside it."""
        readings = _days(_day_part(text))
        if not readings:
            raise ValueError(f"{text!r} is not a date")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if len(self._orders_seen) != 1:
            raise TwoWays(text, list(readings.values()))
        return readings[next(iter(self._orders_seen))]

    def moment(self, text: str) -> datetime:
        """With its zone, if it names one. A day alone is its midnight."""
        if match := _UNIX_TIME.fullmatch(text):
            return datetime.fromtimestamp(int(match[1]), UTC)
        if _SPREADSHEET_TIME.fullmatch(text):
            whole, _, fraction = text.replace(",", ".").partition(".")
            step = 1 if len(fraction) > 5 else 60  # a short fraction is only good to the minute
            seconds = round(float(f"0.{fraction}") * 86_400 / step) * step
            return datetime(1899, 12, 30) + timedelta(int(whole), seconds)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        return datetime.combine(self.day(text), _clock(text) if ":" in text else time())

    @cached_property
    def _orders_seen(self) -> set[str]:
        return _proven(_days(_day_part(text)) for text in self._column) - {"clear"}


def _proven(readings: Iterable[Mapping[str, object]]) -> set[str]:
    """The ways of writing that a column is known to use, as some value fits no other."""
    return {way for found in readings if len(found) == 1 for way in found}


def _day_part(text: str) -> str:
    return " ".join(_WORD_OR_NUMBER.findall(_CLOCK.sub("", normalise(text[:60])))[:3])


@lru_cache(4096)
def _days(parts: str) -> dict[str, date]:
    """The day under each order of its parts that fits: "%d" first, "%m" first, or "clear"."""
    found = {}
    for spelling in (*_DAY_OR_MONTH_FIRST, *_CLEAR_DAYS):
        with suppress(ValueError):
            order = "clear" if spelling in _CLEAR_DAYS else spelling[:2]
            day = datetime.strptime(parts, spelling).date()
            # A sale until 12/31/99 is meant to last, so a short year is of this century.
            found[order] = day.replace(2000 + day.year % 100) if "%y" in spelling else day
    return found


def _clock(text: str) -> time:
    if not (match := _CLOCK.search(text)) or ":" in text[: match.start()]:
        raise ValueError(f"{text!r} is not a time; write it as 2026-01-31 14:00")
    hour, half = int(match[2]), (match[1] or match[5] or "").lower()
    hour = hour % 12 + 12 * (half in ("p", "下午")) if half else hour
    zone = match[7] or ("Z" if match[6] else "")
    return time.fromisoformat(f"{hour:02}:{match[3]}:{match[4] or '00'}{zone}")
