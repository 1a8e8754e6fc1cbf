import csv
import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from frugal.cli import build
from frugal.cost import ledger, reports
from frugal.cost.ledger import turns
from frugal.cost.meter import Usage
from frugal.errors import FrugalError
from frugal.settings.models import Budget

PROJECT = "project", "--conversations", "800000", "--json", "--model", "gpt-4.1"


def run(*arguments):
    return CliRunner().invoke(build(), ["costs", *arguments], catch_exceptions=False).stdout


def rows(*arguments):
    parsed = map(json.loads, run("--json", *arguments).splitlines())
    return {(row["by"], row["name"]): row["usd"] for row in parsed}


@pytest.fixture
def history(any_db, any_settings, monkeypatch):
    monkeypatch.setenv("FRUGAL_DATABASE_URL", any_settings.database_url)
    now = time.time()
    with any_db.begin() as connection:
        for turn, (shop, thread, model, cents, at) in enumerate(
            [("a", "x", "m", 10, now), ("a", "x", "m", 20, now), ("=b", "y", "n", 50, 0)]
        ):
            shared = {"shop": shop, "thread": thread, "turn": str(turn), "at": at, "tier": "cheap"}
            shared |= Usage(1000, 500, 0, 100)._asdict()
            call = {"model": model, "provider": "p", "purpose": "agent", "outcome": "ok"}
            call |= {"picodollars": cents * 10**10, "unpriced": 0, "estimated": 0, "seconds": 1}
            ledger.record(connection, shared | call, "2027-01-01T00")
            full = {"input_tokens": 4000, "cached_tokens": 1000, "output_tokens": 200, "usd": 1}
            record = {"reason": "", "model_calls": 1, "full": full}
            record |= {"saved": {"context": 0.25, "routing": 1}}
            connection.execute(turns.insert(), shared | record)
    return any_db


def test_spend_and_savings_by_each_heading(history):
    every = rows()
    assert every["total", "all"] == every["day", "2027-01-01"] == every["tier", "cheap"] == 0.8
    assert every["shop", "a"] == every["model", "m"] == 0.3
    assert [name for by, name in every if by == "thread"] == ["=b/y", "a/x"]
    assert (every["saved", "context"], every["saved", "free"]) == (0.75, 0)
    assert every["saved_by_cheaper_model", "routing"] == 3
    assert rows("--days", "1") == rows("--shop", "a") != every
    assert "$0.800000" in run()
    table = list(csv.DictReader(run("--csv").splitlines()))
    assert len(table) == len(every) and "'=b" in [row["name"] for row in table]

    with history.begin() as connection:
        connection.execute(ledger.calls.update().filter_by(model="n").values(unpriced=1, thread=""))
    every = rows()
    assert (every["total", "all"], every["model", "m"]) == (None, 0.3)
    assert [name for by, name in every if by == "thread"] == ["a/x"]
    total = json.loads(run("--json").splitlines()[0])
    assert (total["known_usd"], total["unpriced_calls"]) == (0.8, 1)


def test_a_name_cannot_drive_a_terminal_or_a_spreadsheet(history):
    with history.begin() as connection:
        connection.execute(ledger.calls.update().values(model="\x1b=1+1\x9b2J\r", thread="\x07"))
    for text in run(), run("--csv"), run("--json"):
        assert not set(text) & set("\x1b\x9b\x07\r")
    assert "model,'=1+12J," in run("--csv")


def test_days_are_whole_in_the_shops_time_zone():
    days, since = reports.last_days(7, Budget(timezone="Asia/Shanghai"))
    began = datetime.fromtimestamp(since, ZoneInfo("Asia/Shanghai"))
    assert (began.date(), began.hour, began.minute) == (days[0], 0, 0)
    assert (days[-1] - days[0]).days == 6


def test_a_month_is_projected_from_the_record(history):
    # A mean conversation has 1.5 turns. The model costs $2 in, $0.50 cached and $8 out.
    assert json.loads(run(*PROJECT)) == {
        "model": "gpt-4.1",
        "before_usd": 9720,
        "after_usd": 2460,
        "saved_percent": 74.7,
    }


def test_a_month_is_projected_from_given_counts():
    counts = "--before", "1000,0,100", "--after", "500, 500, 0"
    known, unknown = map(json.loads, run(*PROJECT, "--model", "mystery", *counts).splitlines())
    assert (known["before_usd"], known["after_usd"], unknown["after_usd"]) == (2240, 200, None)


@pytest.mark.parametrize(
    ("counts", "told"),
    [
        ([], "No conversation"),
        (["--before", "1,0,1"], "--after"),
        (["--before", "1,2,3"], "--before"),
    ],
)
def test_a_projection_says_what_it_lacks(counts, told):
    assert rows()["total", "all"] == 0
    with pytest.raises(FrugalError, match=told):
        run(*PROJECT, *counts)
