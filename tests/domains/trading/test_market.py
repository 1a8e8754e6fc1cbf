import json
import sys
from datetime import UTC, datetime, time, timedelta
from statistics import fmean, pstdev

import pytest

from app.domains.trading.market import Series, load, sample
from frugal.errors import FrugalError

TIMES = [datetime(2026, 1, 13, tzinfo=UTC) + timedelta(hours=n) for n in range(40)]
HEADER = "time,pair,close,volume"


def write(tmp_path, lines, encoding="utf-8"):
    (path := tmp_path / "file.csv").write_text("\n".join(lines), encoding)
    return path


def test_indicators_match_their_definitions():
    closes = [100.0 + n % 2 * 3 + n // 2 for n in range(200)]  # up 3, down 2, and so on
    found = Series(TIMES[0], closes, [1] * 200).indicators
    assert found["rsi"] == pytest.approx(100 * 14 * 3 / (14 * 3 + 13 * 2), abs=0.1)
    middle, width = fmean(closes[-20:]), 2 * pstdev(closes[-20:])
    assert found["band_low"] == pytest.approx(middle - width, abs=0.1)
    assert found["band_high"] == pytest.approx(middle + width, abs=0.1)
    assert found["signal"] == pytest.approx(0.5 * (26 - 12) / 2, abs=0.05)


def test_a_market_that_never_moves_is_neither_oversold_nor_an_anomaly():
    still = Series(TIMES[0], [1.0] * 40, [0] * 40)
    assert still.indicators["rsi"] == 50 and not still.is_anomaly


def test_the_sample_feed_depends_on_seed_and_time_alone():
    first, reseeded, later = sample(0, 600), sample(1, 600), sample(0, 660)
    assert sample(0, 600) == first != reseeded
    assert later["BTC"].closes[:-1] == first["BTC"].closes[1:]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (HEADER, lambda at, n: f"{at.timestamp() * 1000:.0f},btcusdt,{n}.5,7"),
        (HEADER, lambda at, n: f"{at + timedelta(hours=8):%FT%T}+08:00,BTC-USDT,{n}.5,7"),
        (HEADER, lambda at, n: f"{at:%m/%d/%Y %I:%M %p},BTC/USDT,{n}.5,7"),
        ("Date;Time;Symbol;Close;Vol", lambda at, n: f"{at:%d.%m.%Y;%H:%M};BTC/USDT;{n},5;7"),
        ("日期,交易对,收盘价,成交量", lambda at, n: f"{at:%Y年%m月%d日 %H:%M},BTC/USDT,{n}.5,7"),
    ],
)
def test_a_file_reads_the_same_however_it_is_spelt_or_sorted(tmp_path, header, row):
    rows = [row(at, n) for n, at in enumerate(TIMES)]
    expected = Series(TIMES[-1], [n + 0.5 for n in range(40)], [7] * 40)
    assert load(write(tmp_path, [header, *reversed(rows)], "utf-16"), "USDT")[0] == {
        "BTC": expected
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2026-02-01,ETH/BTC,1,1", "line 42: 'ETH/BTC' is no pair in USDT"),
        ("2026-02-01,BTC/USDT,0,1", "line 42: a close must be above zero"),
        ("2026-02-01,BTC/USDT,n/a,1", "line 42: 'n/a' is not a number"),
        ("2026-02-01,BTC/USDT,1,000,1", "line 42: more cells"),
        ("01/02/2026,BTC/USDT,1,1", "line 42: .* two ways"),
        ("2026/2/1 3:00 or so,BTC/USDT,1,1", "line 42: .* is not a time"),
        ("2026-01-14 15:00,BTC/USDT,2,1", "line 42: BTC has another candle"),
        ("2026-02-01,ETH/USDT,1,1", "needs 35 candles.*ETH 1"),
    ],
)
def test_a_bad_row_is_named(tmp_path, line, message):
    with pytest.raises(FrugalError, match=message):
        load(write(tmp_path, [HEADER, *(f"{at},BTC/USDT,1,1" for at in TIMES), line]), "USDT")


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(FrugalError, match="no close column"):
        load(write(tmp_path, ["time,pair,open,volume", "2026-02-01,BTC/USDT,1,1"]), "USDT")


@pytest.mark.parametrize(
    ("name", "header", "row", "coin", "currency"),
    [
        (
            "BTC-USD",
            "Date,Open,High,Low,Close,Adj Close,Volume",
            "{at:%F},1,1,1,2,9,7",
            "BTC",
            "USD",
        ),
        ("aapl", "Date,Close/Last,Volume", "{at:%m/%d/%Y},$2.00,7", "AAPL", None),
        ("x", "date,close,Volume BTC,Volume USDT", "{at:%F},2,7,14", "BTC", "USDT"),
        ("x", "ts_code,trade_date,close,vol", "000001.SZ,{at:%Y%m%d},2,7", "000001.SZ", "CNY"),
    ],
)
def test_other_sources(tmp_path, name, header, row, coin, currency):
    days = [TIMES[0] + timedelta(n) for n in range(40)]
    path = write(tmp_path, [header, *(row.format(at=at) for at in days)]).rename(f"{name}.csv")
    assert load(path, None) == ({coin: Series(days[-1], [2] * 40, [7] * 40)}, currency)


def test_an_old_bad_candle_is_skipped_and_reported(tmp_path, caplog):
    rows = [HEADER, *(f"{at},BTC/USDT,1,1" for at in TIMES), f"{TIMES[3]},BTC/USDT,2,1"]
    market, _ = load(write(tmp_path, [*rows, "46121.3333,BTC/USDT,1,1"]), "USDT")
    assert (set(market["BTC"].closes), market["BTC"].at.time()) == ({1}, time(8))
    assert "line 42: BTC has another candle" in caplog.text


def test_without_ta_lib_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "talib", None)
    with pytest.raises(FrugalError, match="pip install ta-lib"):
        Series(TIMES[0], [1.0] * 40, [0] * 40).indicators  # noqa: B018


@pytest.mark.parametrize("width", [6, 12])
@pytest.mark.parametrize("separator", [",", ";", None])
def test_an_exchanges_candles_have_no_header(tmp_path, width, separator):
    rows = [
        [int(at.timestamp() * 1000), "1", "90", "1", f"{n}.500", "7.000", *["3"] * 6][:width]
        for n, at in enumerate(TIMES)
    ]
    lines = (separator.join(map(str, row)) for row in rows) if separator else [json.dumps(rows)]
    text = "\n".join(lines)
    (path := tmp_path / "BTCUSDT-1h-2026-01").write_text(text)
    expected = Series(TIMES[-1], [n + 0.5 for n in range(40)], [7] * 40)
    assert load(path, None) == ({"BTC": expected}, "USDT")
