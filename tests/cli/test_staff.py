import asyncio
import json

import pytest
from typer.testing import CliRunner

from frugal.actions import actions
from frugal.cli import build
from frugal.conversations import retention


@pytest.fixture
def cli():
    async def run(*arguments):
        return await asyncio.to_thread(CliRunner().invoke, build(), arguments)

    return run


@pytest.mark.parametrize(
    ("verb", "opposite", "told"),
    [("approve", "reject", "Done"), ("reject", "approve", "could not approve")],
)
async def test_staff_decide_once_and_the_customer_hears(cli, say, model, verb, opposite, told):
    model.then(("refund_order", {"order_id": "1003"}))
    await say("I want my money back")
    id_ = (await say("yes"))["pending"]["id"]
    assert id_ in (await cli("approvals", "list")).stdout
    assert json.loads((await cli("approvals", "list", "--json")).stdout)["verdict"]["approve"]

    assert (await cli("approvals", verb, id_, "--shop", "north")).exit_code == 1
    assert (await cli("approvals", verb, id_, "--by", "desk")).exit_code == 0
    assert "already" in (await cli("approvals", verb, id_)).stdout
    assert (await cli("approvals", opposite, id_)).exit_code == 1
    assert "staff:desk" in (await cli("approvals", "audit", id_)).stdout

    after = await say("thanks")
    assert after["pending"] is None and [told in notice for notice in after["notices"]] == [True]


async def test_tickets_are_listed_answered_and_closed(cli, say):
    await say("[bold]Where is order 1001?")
    await say("I want to talk to a person")
    assert "[bold]" in (await cli("tickets", "list")).stdout
    await cli("tickets", "reply", "t", "Here I am.", "--by", "desk-1")
    assert "desk-1" in str((await cli("tickets", "take", "t", "--by", "desk-2")).exception)
    await cli("tickets", "close", "t")
    after = await say("thanks")
    assert after["notices"] == ["Here I am.", "The assistant is back with you."] and after["reply"]
    assert "staff: Here I am." in (await cli("threads", "show", "t")).stdout


async def test_escape_codes_never_reach_the_terminal(cli, say, model):
    code = "\x1b]0;title\x07\x9b2J\u202e"
    model.verdict = '{"approve": false}'
    model.then(("change_address", {"order_id": "1002", "address": f"1 Road{code}"}))
    await say(f"I want my money back{code}", thread=code)
    id_ = (await say("yes", thread=code))["pending"]["id"]
    await say("I want to talk to a person", thread=code)
    for command in (
        "approvals list",
        "approvals list --json",
        f"approvals approve {id_}",
        f"approvals audit {id_}",
        "tickets list",
        "threads list",
        "threads export",
        f"threads show {code}",
    ):
        printed = (await cli(*command.split(" "))).output
        assert printed and not set(printed) & set("\x1b\x07\x9b\u202e"), command


async def test_options_count_before_and_after_a_subcommand(cli, say):
    for shop, customer in ("north", "ann"), ("north", "bo"), ("sample", "ann"):
        await say("hello", thread=f"{shop}-{customer}", customer=customer, shop=shop)
    options = "--shop north --customer ann"
    for command in f"{options} --json", f"{options} --json list", f"list {options} --json":
        printed = (await cli("threads", *command.split())).stdout
        assert json.loads(printed)["thread"] == "north-ann"
    printed = (await cli("threads", *options.split(), "export")).stdout
    assert json.loads(printed)["id"] == "north-ann"


async def test_an_export_replays(cli, say, model, tmp_path):
    await say("Where is order 1001?")
    await say("想看看耳机")
    (tmp_path / "logs.jsonl").write_text((await cli("threads", "export")).stdout, "utf-8")
    assert json.loads((await cli("replay", "logs.jsonl", "--json")).stdout)["steps"] == 4


async def test_expire_counts_what_it_deletes(cli, say, tmp_path, monkeypatch):
    await say("hello")
    assert "keep_days" in str((await cli("threads", "expire")).exception)
    (tmp_path / "frugal.toml").write_text("[shops.sample]\nkeep_days = 1")
    monkeypatch.setattr(retention, "DAY", 0)
    assert json.loads((await cli("threads", "expire", "--json")).stdout)["deleted"] == 1


async def test_forget_leaves_no_word_on_disk_and_keeps_the_totals(cli, agent, say, model, settings):
    await say("Are zanzibar lighthouses painted every year?", thread="zanzibar")
    model.then(("change_address", {"order_id": "1002", "address": "zanzibar"}))
    await say("I want my money back", thread="zanzibar")
    await say("yes", thread="zanzibar")
    model.then(("change_address", {"order_id": "1002", "address": "1 Harbour Road"}))
    for text in "I want my money back", "yes", "I want to talk to a person":
        await say(text, thread="zanzibar")
    await say("hello", thread="kept", customer="other")
    before = json.loads((await cli("costs", "--json")).stdout.splitlines()[0])

    await cli("forget", "--customer", "demo")
    assert json.loads((await cli("threads", "--json")).stdout)["thread"] == "kept"
    assert (
        json.loads((await cli("costs", "--json")).stdout.splitlines()[0])["usd"]
        == before["usd"]
        > 0
    )
    files = [path for path in settings.home.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"zanzibar" in path.read_bytes()] == []


async def test_an_unknown_outcome_is_run_again_only_by_name(agent, cli, say, model):
    model.then(("refund_order", {"order_id": "1003"}))
    await say("I want my money back")
    [action] = await agent.kit.db.run(actions.find, id=(await say("yes"))["pending"]["id"])
    reasons = [{"code": "unknown", "error": "TimeoutError"}]
    await agent.kit.db.run(actions.move, action, "unknown", "code", sent=1, reasons=reasons)
    listed = (await cli("approvals", "list")).stdout
    assert "may have been done or paid" in listed and 'refund_order {"order_id": "1003"' in listed
    assert "may have been paid" in str((await cli("approvals", "approve", action["id"])).exception)
    assert (await cli("approvals", "retry", action["id"])).stdout.startswith("done")
