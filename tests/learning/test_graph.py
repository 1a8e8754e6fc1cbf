"""Learning in the real graph, with a model that reads a booking whenever it lacks one."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from frugal.cli import build
from frugal.errors import ToolError
from frugal.learning import reads, store
from frugal.learning.guesses import Argument, Rule
from frugal.learning.sources import in_result
from frugal.learning.tallies import Tallies
from frugal.messages import text_of, tool_call
from frugal.session import Identity, Session
from frugal.settings import Settings
from frugal.turn.local import open_agent


def model(request):
    text = "\n".join(map(text_of, request["messages"]))
    if "QX" in text and request["messages"][-1]["role"] == "user":
        call = tool_call("get_booking", {"code": re.search(r"QX\d+", text)[0]})
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"role": "assistant", "content": "Here you are."}


@pytest.fixture
def desk(settings, hotel, tmp_path):
    """Opens the agent, as a new process would. `ask.reads` has each read's customer and code."""
    (tmp_path / "policy.md").write_text(hotel.policy)

    @asynccontextmanager
    async def opened(base=settings, *, read_only=True, **changes):
        given = {
            "domains": {"hotel": {"prompt": tmp_path / "policy.md"}},
            "learning": {"leave_alone": 0},
            "without": ["routing"],
        }
        values = dict(base) | given | changes
        async with open_agent(Settings.model_validate(values), "hotel") as agent:
            agent.kit.models.provider.rules = model

            @agent.kit.tools.add(read_only=read_only, needs="nothing", personal=True)
            async def get_booking(session: Session, code: str) -> dict:
                """Read a booking."""
                ask.reads.append((session.who.customer, code))
                if code == "QX404":
                    raise ToolError("No such booking.")
                if code == "QX408" and len(ask.reads) == 1:
                    await asyncio.sleep(60)
                return {"room": 12}

            async def ask(number, shop="inn"):
                who = Identity(shop, f"guest{number}")
                report = await agent.chat(f"About QX{number}", who, f"t{number}")
                return report | {"model_calls": report["model_calls"] - 1}  # the reply's check

            ask.reads, ask.kit = [], agent.kit
            yield ask

    return opened


async def teach(desk, *arguments, **options):
    async with desk(*arguments, **options) as ask:
        return [(await ask(number))["model_calls"] for number in range(100, 105)]


async def test_a_read_is_learned_and_kept_for_the_next_process_and_shop_alone(desk, any_settings):
    calls = await teach(desk, any_settings)
    assert (calls[0], calls[-1]) == (2, 1)
    async with desk(any_settings) as ask:
        report = await ask(200)
        assert (report["model_calls"], ask.reads) == (1, [("guest200", "QX200")])
        assert report["saved"]["prefetch"] > 0 and not report["saved"].get("schemas")
        assert (await ask(201, shop="another"))["model_calls"] == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"without": ["prefetch", "routing"]},
        {"learning": {"leave_alone": 1}},
        {"learning": {"most_reads": 0}},
        {"read_only": False},
    ],
)
async def test_what_turns_it_off(desk, changes):
    await teach(desk)
    async with desk(**changes) as ask:
        assert (await ask(200))["model_calls"] == 2 and len(ask.reads) == 1


@pytest.mark.parametrize("number", [404, 408])
async def test_a_guess_that_fails_or_hangs_is_dropped_and_tried_once(desk, monkeypatch, number):
    await teach(desk)
    monkeypatch.setattr(reads, "SECONDS", 0.05)
    async with desk() as ask:
        report = await ask(number)
        assert (report["model_calls"], len(ask.reads), report["error"]) == (2, 2, None)
        assert not report["saved"].get("prefetch")


async def test_a_control_thread_saves_nothing_and_is_said_to(desk):
    await teach(desk)
    async with desk(control_group=0.5) as ask:
        reports = [await ask(number) for number in range(200, 208)]
    control = [each for each in reports if each["model_calls"] == 2]
    assert 0 < len(control) < len(reports)
    assert all(each["full"]["usd"] == each["usd"] and not each["saved"] for each in control)


async def test_lessons_from_several_processes_all_count(any_db):
    stores = [store.LearnedStore(any_db, "hotel") for _ in range(4)]
    lesson = Tallies([(("threads",), {"seen": 1})])
    for _ in range(5):
        await asyncio.gather(*(each.add("inn", lesson) for each in stores))
    assert (await any_db.run(store.read, "inn", "hotel"))["threads",]["seen"] < 20  # not each turn
    await asyncio.gather(*(each.save() for each in stores))
    assert (await any_db.run(store.read, "inn", "hotel"))["threads",]["seen"] == 20


@pytest.mark.parametrize("traits", [{"read_only": True}, {"signs_in": "room"}])
async def test_no_typed_code_is_guessed_for_an_unbound_tool_or_a_sign_in(desk, traits):
    await teach(desk)
    async with desk() as ask:
        codes = []

        async def get_booking(code: str) -> dict:
            """Read a booking."""
            codes.append(code)
            return {"room": 12}

        del ask.kit.tools["get_booking"]
        ask.kit.tools.add(personal=True, **traits)(get_booking)
        ask.kit.models.provider.rules = lambda _: {"role": "assistant", "content": "Not yours."}
        assert (await ask(200))["reply"] == "Not yours." and not codes


@pytest.mark.parametrize("has_a_bound_tool", [False, True])
async def test_a_servers_tool_gets_a_typed_code_only_where_no_tool_is_bound(desk, has_a_bound_tool):
    await teach(desk)
    async with desk() as ask:
        bound = ask.kit.tools["get_booking"]
        ask.kit.tools["get_booking"] = replace(bound, server="mcp", takes_session=False)
        if has_a_bound_tool:
            ask.kit.tools["my_bookings"] = replace(bound, name="my_bookings")
        ask.kit.models.provider.rules = lambda _: {"role": "assistant", "content": "Hello."}
        await ask(200)
        assert bool(ask.reads) != has_a_bound_tool


async def test_the_keys_that_older_formats_kept_are_cleaned(any_db, hotel):
    sources = ["get_guest: *.zoe_example", "get_guest: bookings", "customer: email", "always true"]
    rules = [Rule("get_booking", (Argument("code", source),)) for source in sources]
    old = Tallies([(("read", rule.key, "next"), {"seen": 3, "now": 2}) for rule in rules])
    old.add(("made", rules[0].key), seen=1)
    await store.LearnedStore(any_db, "hotel").add("inn", old)
    await any_db.run(store.learned.info["migrations"][3])
    cleaned = await any_db.run(store.read, "inn", "hotel")
    assert "zoe" not in str(cleaned.as_json()) and len(cleaned.as_json()) == 5
    now = in_result("get_guest", '{"a": {"zoe_example": 1}, "bookings": 2}')
    assert {r.arguments[0].source for r in reads.known_rules(cleaned)} == {*now, *sources[2:]}


async def test_the_command_shows_and_forgets(desk):
    def run(*arguments):
        return CliRunner().invoke(build(), ["learned", *arguments], catch_exceptions=False)

    made, here = (await teach(desk)).count(1), ("--shop", "inn", "--domain", "hotel")
    assert "Nothing has been learned yet with --shop sample" in run().stderr
    assert "get_booking(code ← customer: code of 5)" in run(*here).stdout
    row = json.loads(run(*here, "--json").stdout.splitlines()[0])
    assert (row["seen"], row["hit_rate"], row["made"]) == (5 - made, 1, made) and row["usd"] > 0
    assert "Forgot" in run(*here, "--reset").stderr and not run(*here).stdout
