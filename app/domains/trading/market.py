"""A coin's recent candles, and what code works out from them. They come from a sample feed, or from
an OHLCV file with a row for each pair and candle, in any order."""

import logging
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from babel.numbers import is_currency

from frugal import FrugalError
from frugal.files.sheets import Sheet, read_sheet

log = logging.getLogger(__name__)

FEWEST, MOST = 35, 200  # candles: MACD needs the first, and older ones no longer move the RSI
JUMP, SURGE = 0.04, 3  # an anomaly: this move in one candle, or this many times the usual volume
SAMPLE = {"BTC": 64_000, "ETH": 3_200, "SOL": 150, "BNB": 580, "XRP": 0.6}

# With no header, candles are known by their width: CCXT's have six values, and Binance's twelve.
_HEADERS = {
    "pair": "pair,symbol,ticker,ts code,code,market,instrument,交易对,币种,代码,股票代码,证券代码",
    "time": "time,datetime,open time,trade time,timestamp,unix,时间,开盘时间,时间戳"
    ",column 1 of 6,column 1 of 12",
    "date": "date,trade date,day,日期,交易日期",
    "close": "close,close price,close/last,last,收盘价,收盘,adj close,column 5 of 6,column 5 of 12",
    "volume": "volume,vol,base volume,volume from,成交量,column 6 of 6,column 6 of 12",
}
# What a pair may end in, where nothing separates its two halves.
_QUOTES = ("FDUSD", "USDT", "USDC", "BUSD", "USD", "EUR", "GBP", "JPY", "BTC", "ETH", "BNB")
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Series:
    at: datetime  # of the last candle
    closes: list[float]
    volumes: list[float]

    @property
    def price(self) -> Decimal:
        return Decimal(str(self.closes[-1]))

    @property
    def change(self) -> float:
        return self.closes[-1] / self.closes[-2] - 1

    @property
    def volume(self) -> float:
        """As a multiple of the usual."""
        return self.volumes[-1] / (fmean(self.volumes[-21:-1]) or self.volumes[-1] or 1)

    @property
    def is_anomaly(self) -> bool:
        return abs(self.change) >= JUMP or self.volume >= SURGE

    @cached_property
    def indicators(self) -> dict[str, Any]:
        """The first use loads the library, so async code asks in a thread."""
        import numpy

        try:
            import talib
        except ImportError:
            raise FrugalError("Trading needs TA-Lib: pip install ta-lib") from None

        closes = numpy.array(self.closes, dtype=float)
        line, signal, _ = talib.MACD(closes, 12, 26, 9)
        upper, _, lower = talib.BBANDS(closes, 20, 2, 2)
        # TA-Lib gives 0 for a price that never moves, which would read as oversold.
        rsi = talib.RSI(closes, 14)[-1] if closes.min() < closes.max() else 50
        rest = {"macd": line, "signal": signal, "band_low": lower, "band_high": upper}
        return {"rsi": round(float(rsi), 1), **{k: rounded(v[-1], 4) for k, v in rest.items()}}


Market = dict[str, Series]  # by coin


def rounded(number: float, digits: int = 6) -> float:
    return float(f"{number:.{digits}g}")


@lru_cache(maxsize=1)
def sample(seed: int, minute: int) -> Market:
    """Hourly candles up to this minute: seeded waves, and every few days a crash that fades."""
    market = {}
    for coin, level in SAMPLE.items():
        chance = Random(f"{seed} {coin}")
        waves = [
            (0.0022 * n**0.55, chance.uniform(n, 2 * n), chance.random()) for n in (3, 9, 27, 81)
        ]
        every, start = chance.randint(70, 140), chance.randint(0, 140)
        closes, volumes = [], []
        for hour in (minute / 60 - back for back in reversed(range(MOST))):
            swing = sum(size * math.sin(math.tau * (hour / n + phase)) for size, n, phase in waves)
            since_crash = (hour + start) % every
            closes.append(rounded(level * math.exp(swing - 0.07 * math.exp(-since_crash / 12))))
            volumes.append((1 + 0.6 * math.sin(hour / 2 + start)) * (7 if since_crash < 1 else 1))
        market[coin] = Series(datetime.fromtimestamp(minute * 60, UTC), closes, volumes)
    return market


def split_pair(pair: str, currency: str | None = None) -> tuple[str, str | None]:
    """BTC and USDT for btc/usdt or BTCUSDT. A share's ticker may name no currency."""
    name, quotes = pair.strip().upper(), (*filter(None, [currency]), *_QUOTES)
    base, quote = [*re.split(r"[\s/_-]+", name), ""][:2]
    if quote in quotes or is_currency(quote):
        return base, quote
    for quote in quotes:
        if base.endswith(quote) and len(base) > len(quote) + 1:
            return base.removesuffix(quote), quote
    return name, "CNY" if name.endswith((".SH", ".SZ", ".BJ")) else None


def load(path: Path, currency: str | None, pair: str | None = None) -> tuple[Market, str | None]:
    """As the file is now, and the currency that it is quoted in."""
    try:
        state = (path := path.expanduser()).stat()
    except OSError as error:
        raise FrugalError(f"Cannot read {path}: {error.strerror}. See docs/trading.md.") from None
    return _read(path, currency, pair, state.st_mtime_ns, state.st_size)


@lru_cache(maxsize=1)
def _read(
    path: Path, currency: str | None, pair: str | None, *_version: int
) -> tuple[Market, str | None]:
    sheet, only_pair = _sheet(path, pair)
    number, days = sheet.numbers("close", "volume"), sheet.days("date", "time")
    candles: dict[str, dict[datetime, tuple[float, float]]] = defaultdict(dict)  # close, volume
    faults: list[tuple[str, datetime | None, str]] = []
    for record in sheet.records:
        coin, at = "", None
        try:
            written = record["pair"] if "pair" in sheet.columns else only_pair
            coin, quote = split_pair(written, currency)
            if not coin or quote not in (None, currency := currency or quote):
                raise ValueError(f"{written!r} is no pair in {currency}, the account's currency")
            is_clock = re.match(r"\d\d?:", time := record["time"])
            at = days.moment(f"{record['date']} {time}" if is_clock else time or record["date"])
            at = at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
            record.check()
            if not record["close"]:  # a holiday, or a candle that is still open
                faults.append((coin, _LONG_AGO, f"{path}, {record.where}: no close."))
                continue
            candle = float(number(record["close"])), float(number(record["volume"] or "0"))
            if candle[0] <= 0 or candle[1] < 0:
                raise ValueError("a close must be above zero, and a volume not below it")
            if candles[coin].setdefault(at, candle) != candle:
                raise ValueError(f"{coin} has another candle at {at:%Y-%m-%d %H:%M}")
        except ValueError as error:
            faults.append((coin, at, f"{path}, {record.where}: {error}."))
    newest = {coin: max(rows) for coin, rows in candles.items() if rows}
    for coin, at, fault in faults:
        if not at or at >= newest.get(coin, _LONG_AGO):  # it may be the price to trade at
            raise FrugalError(fault)
    if faults:
        log.warning("Candles skipped: %d. %s", len(faults), " ".join(f[2] for f in faults[:5]))
    if min(map(len, candles.values()), default=0) < FEWEST:
        counts = ", ".join(f"{name} {len(rows)}" for name, rows in candles.items()) or "none"
        raise FrugalError(f"Each pair needs {FEWEST} candles for its indicators. {path}: {counts}.")
    market = {}
    for coin, rows in sorted(candles.items()):
        closes, volumes = zip(*(rows[at] for at in sorted(rows)[-MOST:]), strict=True)
        market[coin] = Series(newest[coin], list(closes), list(volumes))
    return market, currency


def _sheet(path: Path, pair: str | None) -> tuple[Sheet, str]:
    """The table, and the pair of its rows if they name none."""
    sheet = read_sheet(path, {name: listed.split(",") for name, listed in _HEADERS.items()})
    named = re.search(r"[A-Z\d]+[-_]?(?:" + "|".join(_QUOTES) + r")(?![A-Z])", path.stem.upper())
    pair = pair or (named[0] if named else None)
    # "Volume BTC" and "Volume USD": the base currency's comes first.
    volumes = [header for header in sheet.headers if re.fullmatch(r"(?i)volume[ _]\w+", header)]
    if volumes and sheet.columns.get("volume") in (None, *volumes):
        sheet.columns["volume"] = volumes[0]
        pair = pair or "/".join(header[len("volume ") :] for header in volumes[:2])
    for needed in (["time", "date"], ["close"], ["volume"]):
        if not sheet.columns.keys() & needed:
            has = ", ".join(sheet.headers)
            raise FrugalError(f"{path} has no {needed[0]} column. It has: {has}.")
    return sheet, pair or path.stem
