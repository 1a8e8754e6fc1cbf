import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.domains.shop import domain as shop
from frugal.cli import build
from frugal.domain import Demo
from frugal.errors import FrugalError
from frugal.testing import StandIn


def demo(*arguments):
    return CliRunner().invoke(build(), ["demo", *arguments], catch_exceptions=False)


def rows(result):
    *turns, last = map(json.loads, result.stdout.splitlines())
    return turns, last["totals"]


@pytest.fixture
def short(monkeypatch):
    async def script(_):
        yield "Show me a [bold]power bank[/bold], 想买个充电宝，" + "越轻越好，" * 12
        yield "I'm looking for a bluetooth speaker"

    monkeypatch.setattr(shop, "domain", replace(shop.domain, demo=Demo("Short", script)))


def test_the_sale_day_shrinks_ends_with_a_waiting_refund_and_adds_up():
    turns, totals = rows(result := demo("--json"))
    assert "rule-based" in result.stderr and totals["stand_in"]
    assert {"lookup", "cheap", "strong"} <= {turn["tier"] for turn in turns}
    assert not any(turn["error"] for turn in turns)
    shrunk = " ".join(each for turn in turns for each in turn["shrunk"])
    assert "search_products" in shrunk
    assert turns[-1]["pending"]["tool"] == "refund_order"
    assert totals["usd"] == pytest.approx(sum(turn["usd"] for turn in turns))
    assert totals["usd"] == pytest.approx(totals["full_usd"] - sum(totals["saved"].values()))
    assert totals["saved_by_cheaper_models"] > 0 and totals["strong_usd"] > totals["usd"]


def test_it_prints_each_message_as_written_and_says_who_answers(short):
    text = (result := demo()).stdout
    assert "rule-based" in result.stderr
    assert "[bold]power bank" in text and text.count("越") == 24
    for words in "nothing of answer quality", "cheaper models", "full history":
        assert words in " ".join(text.split())


def test_only_live_reaches_the_provider_and_neither_touches_the_users_data(
    short, monkeypatch, tmp_path
):
    provider = StandIn()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("FRUGAL_DATABASE_URL", f"sqlite:///{tmp_path}/mine.db")
    with provider.serve() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        assert rows(demo("--json"))[1]["stand_in"] and not provider.billed
        _, totals = rows(result := demo("--json", "--live"))
    assert not totals["stand_in"] and "rule-based" not in result.output
    assert totals["model_calls"] == sum(each["calls"] for each in provider.billed.values()) > 0
    assert not Path(os.environ["FRUGAL_HOME"]).exists() and not list(tmp_path.iterdir())


def test_an_unknown_price_is_not_shown_as_nothing(short, monkeypatch):
    monkeypatch.setenv("FRUGAL_CHEAP_MODEL", "my-own-model")
    text = demo().stdout
    assert "price is unknown" in text and "This agent" not in text


def test_what_cannot_be_played_is_refused(monkeypatch):
    with pytest.raises(FrugalError, match="--live needs a provider"):
        demo("--live")
    monkeypatch.setattr(shop, "domain", replace(shop.domain, demo=None))
    with pytest.raises(FrugalError, match="has no demo"):
        demo()
