"""Tools with no plan, such as an MCP server's."""

import json
from datetime import datetime
from itertools import count
from zoneinfo import ZoneInfo

import pytest

from frugal.actions import actions, approvals, records
from frugal.tools.tool import WORDS

QUESTION = "Tell me something about lighthouses"
CANCEL = "cancel_booking", {"reason": "ill", "booking_id": "B1", WORDS: "Cancel your stay."}


@pytest.fixture
def hotel(agent, monkeypatch):
    monkeypatch.setattr(records, "CLOCK_TICK_SECONDS", 0)
    requests = count()

    class Hotel:
        bookings = {name: {"id": name, "arrival": f"2031-05-0{name[1]}"} for name in ("B1", "B2")}
        result, cancelled = None, []

    @agent.kit.tools.add(read_only=True)
    def get_booking(booking_id: str):
        return json.dumps(Hotel.bookings[booking_id] | {"request": next(requests)})

    @agent.kit.tools.add(read_only=True)
    def list_bookings():
        return list(Hotel.bookings.values())

    @agent.kit.tools.add()
    def cancel_booking(booking_id: str, reason: str):
        Hotel.cancelled.append(booking_id)
        if isinstance(Hotel.result, Exception):
            raise Hotel.result
        return Hotel.result

    return Hotel


@pytest.fixture
def confirm(agent, say, model, hotel):
    async def run(*reads):
        model.then(*reads, CANCEL, CANCEL)  # the cheap model's proposal is decided afresh
        await say(QUESTION)
        return (await agent.kit.db.run(actions.find, id=(await say("yes"))["pending"]["id"]))[0]

    return run


READS = pytest.mark.parametrize(
    "read", [("get_booking", {"booking_id": "B1"}), ("list_bookings", {})]
)


@READS
@pytest.mark.settings(shops={"sample": {"timezone": "Pacific/Kiritimati", "policy": "48 hours"}})
async def test_the_verifier_gets_the_record_the_policy_and_the_date(confirm, model, read):
    await confirm(read)
    system, case = (each["content"] for each in model.side_requests[-1]["messages"])
    today, case = f"{datetime.now(ZoneInfo('Pacific/Kiritimati')):%Y-%m-%d}", json.loads(case)
    assert "2031-05-01" in str(case["record"]) and "B2" not in str(case["record"])
    assert today in case["today"] and today not in system and "48 hours" in system
    system, *rest = model.requests[-1]["messages"]
    assert today in str(rest) and today not in str(system)


@READS
@pytest.mark.parametrize(("changed", "status"), [("B1", "failed"), ("B2", "done")])
async def test_it_is_refused_once_its_own_record_has_changed(
    agent, confirm, hotel, read, changed, status
):
    action = await confirm(read)
    hotel.bookings[changed]["arrival"] = "2031-06-01"
    assert (await approvals.settle(agent.kit, action, "desk", True))["status"] == status
    assert hotel.cancelled == ["B1"] * (status == "done")


@pytest.mark.parametrize("reads", [[], [("list_bookings", {})]])
async def test_a_later_action_on_the_same_thing_voids_it(agent, say, model, confirm, reads):
    await confirm(*reads)  # whose result does not show what the later action changes
    await confirm()  # the same request again is not queued twice
    model.then(*[("cancel_booking", CANCEL[1] | {"reason": "moved"})] * 2)
    await say(QUESTION)
    await say("yes")
    first, second = await agent.kit.db.run(actions.find)
    assert (await approvals.settle(agent.kit, second, "desk", True))["status"] == "done"
    assert (await approvals.settle(agent.kit, first, "desk", True))["status"] == "failed"


async def test_one_request_in_two_threads_is_done_once(agent, say, model, hotel):
    for text, thread in [(QUESTION, "a"), (QUESTION, "b"), ("yes", "a"), ("yes", "b")]:
        if text == QUESTION:
            model.then(CANCEL, CANCEL)
        await say(text, thread)
        if (text, thread) == ("yes", "a"):
            await approvals.settle(agent.kit, (await agent.kit.db.run(actions.find))[0], "a", True)
    [second] = await agent.kit.db.run(actions.find, ("waiting",))
    assert (await approvals.settle(agent.kit, second, "desk", True))["status"] == "failed"


async def test_after_staff_a_model_words_the_result(agent, say, model, confirm, hotel):
    hotel.result = {"billing_ref": "X9", "refund": 218.84000000000015}
    await approvals.settle(agent.kit, await confirm(), "desk", True)
    assert "X9" in str(model.side_requests[-1])
    assert (await say(QUESTION))["notices"] == ["Done: Cancel your stay."]
    assert "X9" in model.last_result


async def test_a_long_result_is_on_every_branch(agent, model, hotel):
    async def say(text):
        await agent.graph.ainvoke({"messages": [text]}, {"configurable": {"thread_id": "forks"}})

    hotel.result = {"terms": "Small print. " * 200, "code": "C-1"}
    model.then(CANCEL, CANCEL)
    await say(QUESTION)
    await say("yes")
    await approvals.settle(agent.kit, *await agent.kit.db.run(actions.find), "desk", True)
    await say(QUESTION)
    assert "C-1" in model.last_result


async def test_what_the_model_never_read_is_read_by_code(confirm, hotel, model):
    hotel.bookings["B1"]["status"] = "refunded"
    assert "refunded" in str((await confirm())["record"])
    assert "refunded" in str(model.side_requests[-1])


async def test_the_verifier_gets_each_source_and_only_what_the_customer_saw(agent, say, model):
    @agent.kit.tools.add(read_only=True)
    def look(id: str):
        if id == "P1":
            return {"variants": {"222": {"colour": "red"}, "333": {"colour": "blue"}}}
        return {"id": id, "items": [{"item": "111"}], "paid": {"card": "c_9", "sum": f"{id} sum"}}

    @agent.kit.tools.add()
    def exchange(order_id: str, old: list[str], new: list[str], card: str, note: str, size: str):
        pass

    def with_words_beside(request):
        step = model(request)
        return step | {"content": "You pay 4.20 today."} if "tool_calls" in step else step

    agent.kit.models.provider.rules = with_words_beside
    given = {"order_id": "O1", "old": ["111"], "new": ["222"], "card": "c_9", "note": "vip"}
    swap = "exchange", given | {"size": "XL", WORDS: "Swap it for a red one, vip."}
    model.then(*[("look", {"id": each}) for each in ("O1", "P1", "O2")], swap)
    await say("I want my money back, or size XL. " + "It is so small. " * 100)
    await say("yes")
    case = json.loads(model.side_requests[-1]["messages"][1]["content"])
    sources = {name: str(each) for name, each in case["sources"].items()}
    assert "red" in sources["new.0"] and "blue" not in sources["new.0"]
    assert "O1 sum" in sources["card"] and "customer" in sources["size"]
    assert "Nowhere" in sources["note"] and "4.20" not in str(case)
    assert "[cut" in case["conversation"][0] and case["call"]["exchange"]["new"] == ["222"]


async def test_a_tool_that_gets_no_key_is_run_again_only_by_name(agent, say, confirm, hotel):
    hotel.result = ConnectionError()
    action = await confirm()
    for _ in range(2):  # a double click
        stuck = await approvals.settle(agent.kit, action, "desk", True)
    await say("yes")
    assert not (await approvals.settle(agent.kit, stuck, "desk", True))["applied"]
    assert hotel.cancelled == ["B1"] and stuck["status"] == "unknown"
    for _ in range(2):
        again = await approvals.settle(agent.kit, stuck, "desk", True, retry=True)
    hotel.result = None
    assert (await approvals.settle(agent.kit, again, "desk", True, retry=True))["status"] == "done"
    assert hotel.cancelled == ["B1"] * 3


async def test_the_strong_model_decides_afresh(agent, say, model, hotel):
    model.then(CANCEL, "That booking cannot be cancelled.")
    report = await say(QUESTION)
    cheap, strong = model.requests
    assert (report["tier"], report["reply"]) == ("strong", "That booking cannot be cancelled.")
    assert strong["messages"][1:] == cheap["messages"][1:] and strong["model"] != cheap["model"]
    assert not await agent.kit.db.run(actions.find)
