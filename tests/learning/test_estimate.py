"""The estimate of the full-history bill. test_recorded.py checks it under each cache rule."""

import math

import pytest

from frugal.cost.savings import History, PlainAgent, Request
from frugal.rates import Rates

RATES = Rates(2.5, 0.1, 10, write_premium=1.25)
CALL = {"tier": "strong", "output_tokens": 0, "cached_tokens": 0, "usd": 0, "caused_by": None}
CALL |= {"left_out": 500, "held_back": 0, "was_missed": False, "proposal": ""}
TURN = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because."}]


@pytest.mark.settings(without=["routing", "prefetch"])
@pytest.mark.parametrize("cache_seconds", [0, 300])
async def test_a_layer_that_did_nothing_saves_nothing(agent, model, say, cache_seconds):
    agent.kit.models.provider.cache_seconds = cache_seconds
    for question in "Could you explain how you work?", "And who built you, exactly?":
        report = await say(question)
        assert not any(report["saved"].values())
        assert report["full"] == {name: report[name] for name in report["full"]}


@pytest.mark.settings(without=["prefetch"])
async def test_a_turn_that_is_passed_up_is_a_loss_for_routing_alone(model, say):
    model.then(("pass_up", {}), "Here is how.")
    report = await say("Could you explain how you work?")
    assert report["tier"] == "strong"
    assert report["saved"].pop("routing") < 0 and not any(report["saved"].values())


@pytest.mark.parametrize(("reply", "sign"), [("You are in the Garden suite.", 1), ("Hello.", -1)])
def test_a_hand_written_read_saves_only_if_the_model_uses_it(hotel, reply, sign):
    asked, result = hotel.step("get_booking", {"room": "Garden suite", "note": "Late arrival."})
    turn = hotel.turn("Hi", [asked | {"meta": {"by_code": True}}, result], reply=reply)
    plain = PlainAgent(History(tokens=0, sent={}, spent=0), 1500, lambda _: RATES, 0)
    plain.follow(turn, [Request(**CALL, input_tokens=1550)], ["get_booking"])
    assert plain.saved["prefetch"] * sign > 0


def second_call(rates=RATES, pause=1, **ours):
    """The plain agent's bill for the second of two calls, each with 500 tokens left out."""
    history = History(tokens=0, sent={}, spent=0)
    for now, call in (0, {"input_tokens": 2000}), (pause, {"input_tokens": 2100, **ours}):
        plain = PlainAgent(history, 1500, lambda _: rates, now)
        plain.follow(TURN, [Request(**CALL | call)])
        history = plain.history
    return plain.bill["input_tokens"], plain.bill["cached_tokens"]


def test_the_plain_agent_has_the_cache_that_we_had():
    assert second_call(cached_tokens=2000) == (2600, 2500)
    assert second_call(cached_tokens=1500, pause=3600) == (2600, 1500)
    assert second_call(RATES._replace(least_prefix=math.inf)) == (2600, 0)
    assert second_call(was_missed=True) == (2600, 0)
    assert second_call() == (2600, 2500)  # a fold of ours emptied the cache
