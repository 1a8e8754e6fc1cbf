"""Prices from an OHLCV file: a row for each pair and candle, in any order."""

import logging
import re
from collections import defaultdict
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from babel.numbers import is_currency

from app.domains.trading.market import FEWEST, MOST, Market, Series
from frugal import FrugalError
from frugal.files.sheets import Record, Sheet, read_sheet

log = logging.getLogger(__name__)

_COLUMNS = {
    "pair": "pair,symbol,ticker,ts code,code,market,instrument,交易对,币种,代码,股票代码,证券代码",
    "time": "time,datetime,open time,trade time,timestamp,unix,时间,开盘时间,时间戳",
    "date": "date,trade date,day,日期,交易日期",
    "close": "close,close price,close/last,last,收盘价,收盘,adj close",
    "volume": "volume,vol,base volume,volume from,成交量",
}
# Candles with no header are known by their width: CCXT's have six values, and Binance's twelve.
_PLACES = {"time": 1, "close": 5, "volume": 6}
# What a pair may end in, where nothing separates its two halves.
_QUOTES = ("FDUSD", "USDT", "USDC", "BUSD", "USD", "EUR", "GBP", "JPY", "BTC", "ETH", "BNB")

_LONG_AGO = datetime.min.replace(tzinfo=UTC)

Candles = dict[datetime, tuple[float, float]]  # close and volume


def split(pair: str, currency: str | None = None) -> tuple[str, str | None]:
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
    candles: dict[str, Candles] = defaultdict(dict)
    faults: list[tuple[str, datetime | None, str]] = []
    for record in sheet.records:
        coin, at = "", None
        try:
            written = record["pair"] if "pair" in sheet.columns else only_pair
            coin, quote = split(written, currency)
            if not coin or quote not in (None, currency := currency or quote):
                raise ValueError(f"{written!r} is no pair in {currency}, the account's currency")
            at = days.moment(_when(record))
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
    return {coin: _series(rows) for coin, rows in sorted(candles.items())}, currency


def _sheet(path: Path, pair: str | None) -> tuple[Sheet, str]:
    """The table, and the pair of its rows if they name none."""
    aliases = {name: listed.split(",") for name, listed in _COLUMNS.items()}
    for name, place in _PLACES.items():
        aliases[name] += [f"column {place} of 6", f"column {place} of 12"]
    sheet = read_sheet(path, aliases)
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


def _series(candles: Candles) -> Series:
    times = sorted(candles)[-MOST:]
    return Series(times[-1], [candles[t][0] for t in times], [candles[t][1] for t in times])


def _when(record: Record) -> str:
    if re.match(r"\d\d?:", record["time"]):
        return f"{record['date']} {record['time']}"
    return record["time"] or record["date"]
