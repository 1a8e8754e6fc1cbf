import json
import random

import pytest
from typer.testing import CliRunner

from frugal.actions.actions import audit
from frugal.actions.staff import written
from frugal.actions.tickets import tickets
from frugal.cli import build
from frugal.conversations import outcomes
from frugal.cost import budget, ledger
from frugal.cost.ledger import turns
from frugal.cost.meter import Payer, Usage
from frugal.settings import Settings


def converse(connection, thread, cents, arm=None, *, unpriced=0, at=1, **turn):
    """One turn, which is free if `cents` is 0."""
    shared = {"shop": "s", "thread": thread, "turn": f"{thread}{arm}{at}", "at": at}
    shared |= Usage()._asdict() | {"tier": "cheap"}
    record = {"reason": "", "model_calls": 1, "full": {}, "saved": {}, "control": arm}
    connection.execute(turns.insert(), shared | record | turn)
    call = {"model": "m", "provider": "p", "purpose": "agent", "outcome": "ok", "seconds": 1}
    call |= {"picodollars": cents * 10**10, "unpriced": unpriced, "estimated": 0}
    if cents or unpriced:
        ledger.record(connection, shared | call, "2027-01-01T00")


def rows(connection, by, shop="s"):
    return {row["name"]: row for row in outcomes.report(connection, shop, 0) if row["by"] == by}


def hand_off(connection, thread):
    ticket = {"id": thread, "reason": "", "summary": "", "facts": "", "opened": 1}
    connection.execute(tickets.insert(), ticket | {"shop": "s", "thread": thread})


def test_a_hand_off_a_message_and_an_approval_each_need_a_person(any_db):
    with any_db.begin() as connection:
        for thread, cents in zip("abcde", (0, 2, 3, 6, 9), strict=True):
            converse(connection, thread, cents)
        hand_off(connection, "c")
        connection.execute(written.insert(), {"shop": "s", "thread": "d", "id": "1", "staff": "x"})
        for thread, status in ("b", "done"), ("e", "waiting"):
            step = {"action": "1", "at": 1, "status": status, "actor": "agent"}
            connection.execute(audit.insert(), step | {"shop": "s", "thread": thread})
        alone, helped, *_ = rows(connection, "ended").values()
        assert (alone["share"], helped["share"]) == (0.4, 0.6)
        assert (alone["usd"], helped["usd"]) == pytest.approx((0.01, 0.06))
        assert rows(connection, "arm") == {}
        assert rows(connection, "ended", "other")["no_person"]["share"] is None

        converse(connection, "f", 0, unpriced=1)
        assert rows(connection, "ended")["no_person"]["usd"] is None


def test_what_was_not_answered_is_counted_apart(any_db):
    with any_db.begin() as connection:
        for thread in "fine", "disliked", "handed":
            converse(connection, thread, 2, arm=False)
        for thread in "refused", "down", "recovered":
            converse(connection, thread, 0, arm=False, reason="unavailable")
        converse(connection, "recovered", 2, arm=False, at=2)
        budget.Budgets(Settings(), Payer("s", "refused")).refuse(
            connection, budget.Gauge("turn", "usd", 1)
        )
        hand_off(connection, "handed")
        for thread in "disliked", "handed", "fine":
            outcomes.rate(connection, "s", thread, "1", up=thread == "fine")
        ended = {name: row["conversations"] for name, row in rows(connection, "ended").items()}
        assert ended == dict.fromkeys(outcomes.ENDINGS, 1) | {"no_person": 2}
        signs = {
            name: set(e["latest"].split()) for name, e in rows(connection, "unanswered").items()
        }
        assert signs == {
            "rated_down": {"s/disliked", "s/handed"},
            "handed_off": {"s/handed"},
            "refused": {"s/refused"},
        }
        arm = rows(connection, "arm")["savings_on"]
        assert (arm["conversations"], arm["unserved"], arm["usd"]) == (4, 2, pytest.approx(0.02))


def test_an_estimate_of_unknown_price_is_not_zero(any_db):
    with any_db.begin() as connection:
        converse(connection, "priced", 1, full={"usd": 0.5})
        assert rows(connection, "estimate")["full_history"]["usd"] == 0.5
        converse(connection, "unpriced", 0, full={"usd": None})
        [estimate] = rows(connection, "estimate").values()
        assert (estimate["usd"], estimate["known_usd"]) == (None, 0.5)


def test_the_arms_have_intervals_once_there_are_enough(any_db, any_settings, monkeypatch):
    with any_db.begin() as connection:
        for number in range(40):
            converse(connection, f"t{number}", 1 + number % 2, arm=False)
            outcomes.rate(connection, "s", f"t{number}", "first", up=True)
            outcomes.rate(connection, "s", f"t{number}", "second", up=number >= 10)
        for thread in "t0", "t1", "t2", "t3":
            hand_off(connection, thread)
        converse(connection, "held", 5, arm=True)
        converse(connection, "before the trial", 50)
        for arm in True, False:
            converse(connection, "in both", 50, arm=arm)

    monkeypatch.setenv("FRUGAL_DATABASE_URL", any_settings.database_url)
    lines = CliRunner().invoke(build(), ["costs", "--json"], catch_exceptions=False).stdout
    on, off = (row for row in map(json.loads, lines.splitlines()) if row["by"] == "arm")
    assert (on["conversations"], on["handed_off"], on["rated_up"]) == (40, 0.1, 0.75)
    assert (on["usd_low"], on["usd_high"]) == pytest.approx((0.01343, 0.01657), abs=1e-5)
    assert (on["handed_off_low"], on["handed_off_high"]) == pytest.approx((0.04, 0.231), abs=1e-3)
    assert (off["conversations"], off["usd_low"], off["rated_up"]) == (1, None, None)
    monkeypatch.setenv("COLUMNS", "140")
    text = CliRunner().invoke(build(), ["costs"], catch_exceptions=False).stdout
    assert text.count("too few yet") == 3 and "10% (4% to 23%)" in text


def test_the_share_is_kept_and_raising_it_only_adds_threads():
    threads = [f"{random.Random(number).random()}" for number in range(4000)]
    arms = (Settings(control_group=share) for share in (0.1, 0.3))
    few, more = ({t for t in threads if each.is_control("s", t)} for each in arms)
    assert few < more and len(few) == pytest.approx(400, rel=0.15)
