import asyncio

import pytest

from frugal.messages import LONGEST_RESULT

ODD = "Tell me something about lighthouses"


@pytest.mark.parametrize(
    ("call", "told", "tier"),
    [
        (("get_order", {"order_id": "9999"}), "can't find order 9999", "cheap"),
        (("get_order", {"order": "1001"}), "Bad arguments", "strong"),
        (("get_weather", {}), "no such tool", "strong"),
    ],
)
async def test_an_error_goes_back_to_the_model(say, model, call, told, tier):
    model.then(call, "Sorry.")
    report = await say(ODD)
    assert told in model.last_result
    assert (report["reply"], report["tier"]) == ("Sorry.", tier)


async def test_anothers_order_looks_like_a_missing_one(say, model):
    results = []
    for order in "2001", "2999":
        model.then(("get_order", {"order_id": order}))
        await say(ODD, thread=order)
        results.append(model.last_result.replace(order, "N"))
    assert results[0] == results[1]


async def test_a_personal_tool_needs_a_customer(say, model):
    model.then(("list_orders", {}))
    await say(ODD, customer=None)
    assert "sign in" in model.last_result


async def test_a_crash_reaches_neither_model_nor_log_in_words(agent, say, model, caplog):
    @agent.kit.tools.add(read_only=True)
    def fragile(session):
        raise RuntimeError(session.domain.replace("shop", "sk-" + "secret"))

    model.then(("fragile", {}))
    await say(ODD)
    assert "RuntimeError" in model.last_result and "fragile" in caplog.text
    assert "sk-secret" not in model.last_result + caplog.text


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "told"),
    [(lambda: "x" * (LONGEST_RESULT + 1), "Ask for less"), (lambda: nested(10_000), "not usable")],
)
async def test_a_result_past_the_limits_is_refused(agent, say, model, make, told):
    @agent.kit.tools.add(read_only=True)
    def vast(session):
        return make()

    model.then(("vast", {}))
    assert (await say(ODD))["reply"] == "Noted."
    assert told in model.last_result


async def test_calls_run_side_by_side(agent, say, model):
    both = asyncio.Barrier(2)

    @agent.kit.tools.add(read_only=True)
    async def meet(session):
        await asyncio.wait_for(both.wait(), 5)
        return "met"

    model.then([("meet", {}), ("meet", {})])
    await say(ODD)
    assert [message["content"] for message in model.requests[-1]["messages"][-2:]] == ["met"] * 2


async def test_the_loop_is_bounded_and_keeps_its_model(settings, say, model):
    model.then(*[("get_product", {"product_id": "HP101"})] * settings.max_steps)
    report = await say(ODD)
    assert report["model_calls"] == settings.max_steps and "couldn't finish" in report["reply"]
    assert len({request["model"] for request in model.requests}) == 1
    assert model.requests[-1]["tool_choice"] == "none" and "No more calls" in model.last_result
    assert (await say("And about tides?"))["reply"] == "Noted."
