import math

import pytest

from frugal.learning import learner, schemas
from frugal.learning.tallies import Tallies
from frugal.rates import Rates

CACHED = Rates(2.5, 0.1, 10, write_premium=1.25, warm=1)
UNCACHED = CACHED._replace(least_prefix=math.inf)


def taught(hotel, tools, threads=40, learned=None):
    learned = learned or Tallies()
    for number in range(threads):
        messages = hotel.conversation(number)["messages"][1:]
        starts = [at for at, each in enumerate(messages) if each["role"] == "user"]
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            learner.absorb(learned, learner.lessons(learned, messages[:end], start, tools, ()))
    return learned


@pytest.fixture
def offer(hotel):
    def offered(learned, tools, rates, messages):
        request = [{"role": "system", "content": hotel.policy}, *messages]
        sent = schemas.offered(learned, tools, request, rates)
        return {each["function"]["name"]: each["function"]["description"] for each in sent}

    return offered


def test_with_no_cache_a_large_tool_comes_only_when_it_is_likely(hotel, offer):
    tools, start = hotel.tools(), hotel.lookup(1)
    learned = taught(hotel, tools)
    first = offer(learned, tools, UNCACHED, start[:1])
    assert list(first) == ["get_guest", "get_booking", "load_tools"]
    assert "cancel_booking: Runs cancel_booking.\n" in first["load_tools"]
    assert "house rules" not in first["load_tools"]
    asked = [*start, {"role": "user", "content": "Please cancel it."}]
    assert "cancel_booking" in offer(learned, tools, UNCACHED, asked)


def test_with_no_cache_a_write_that_is_passed_up_brings_only_its_own_schema(hotel):
    tools, request = hotel.tools(), [{"role": "system", "content": ""}, *hotel.lookup(1)[:1]]
    sent = schemas.offered(taught(hotel, tools), tools, request, UNCACHED, 'change_1 {"code": 7}')
    names = [each["function"]["name"] for each in sent]
    assert names == ["get_guest", "get_booking", "change_1", "load_tools"]


def test_a_tool_that_had_to_be_loaded_is_offered_there_next_time(hotel, offer):
    tools = hotel.tools()
    learned, load = taught(hotel, tools), hotel.step("load_tools", "Loaded.", names=["change_1"])
    turn = hotel.turn("Hi", load, hotel.step("change_1", "ok", code="A"))
    for _ in range(20):
        learner.absorb(learned, learner.lessons(learned, turn, 0, tools, ()))
    assert "change_1" in offer(learned, tools, UNCACHED, turn[:1])


def test_a_loaded_tool_stays_until_the_turn_that_used_it_ends(hotel, offer):
    tools = hotel.tools()
    learned = taught(hotel, tools)
    loading = hotel.turn("Hi", hotel.step("load_tools", "Loaded.", names=["change_1"]))
    using = hotel.turn("Yes", hotel.step("change_1", "ok", code="A"))
    assert "change_1" in offer(learned, tools, UNCACHED, loading + using[:1])
    assert "change_1" in offer(learned, tools, UNCACHED, loading + using[:3])
    assert "change_1" not in offer(learned, tools, UNCACHED, loading + using + using[:1])


def test_with_a_warm_cache_a_few_tools_are_all_offered(hotel, offer):
    tools = hotel.tools(rare=1)
    assert len(offer(taught(hotel, tools), tools, CACHED, hotel.lookup(1)[:1])) == len(tools)


def test_of_80_tools_the_same_are_held_back_from_every_cached_call(hotel, offer):
    tools, messages = hotel.tools(rare=77), hotel.conversation(4)["messages"][1:]
    assert len(offer(Tallies(), tools, CACHED, messages[:1])) == 80
    learned = taught(hotel, tools)
    first = offer(learned, tools, CACHED, messages[:1])
    assert list(first) == ["get_guest", "get_booking", "cancel_booking", "load_tools"]
    taught(hotel, tools, 3, learned)
    assert offer(learned, tools, CACHED._replace(warm=0.9), messages[:-1]) == first

    loading = hotel.turn("Hi", hotel.step("load_tools", "Loaded.", names=["change_1"]))
    using = hotel.turn("Yes", hotel.step("change_1", "ok", code="A"))
    assert "change_1" in offer(learned, tools, CACHED, loading + using + using[:1])


def test_holding_back_never_takes_a_prefix_out_of_the_cache(hotel, offer):
    tools, rates = hotel.tools(rare=77), CACHED._replace(least_prefix=8192)
    assert 20 < len(offer(taught(hotel, tools), tools, rates, hotel.lookup(1)[:1])) < 80


@pytest.mark.parametrize("names", [None, "change_1", [3, {"a": 1}]])
def test_a_malformed_load_loads_nothing(hotel, offer, names):
    tools, loading = hotel.tools(), hotel.turn("Hi", hotel.step("load_tools", "?", names=names))
    assert "change_1" not in offer(taught(hotel, tools), tools, UNCACHED, loading[:-1])


@pytest.mark.parametrize("rates", [CACHED, UNCACHED])
def test_of_500_tools_few_are_sent_from_the_first_call_and_any_can_be_found(hotel, offer, rates):
    tools, ask = hotel.tools(rare=497), hotel.lookup(1)[:1]
    tools.append({"type": "function", "function": {"name": "hand_off", "description": ""}})
    first = offer(Tallies(), tools, rates, ask)
    assert list(first) == ["hand_off", "load_tools"] and first["load_tools"].count("\n") == 500
    assert "change_400: Runs change_400.\n" in first["load_tools"]

    every = [each["function"]["name"] for each in tools]
    loads = [hotel.step("load_tools", "Loaded.", names=each) for each in (every, ["change_1"])]
    loaded = offer(Tallies(), tools, rates, hotel.turn("Hi", *loads))
    assert len(loaded) == 127 and "change_1" in loaded
    assert list(loaded.items())[:2] == list(first.items())  # the cached prefix is unchanged

    learned = taught(hotel, tools, threads=8)
    assert {"get_guest", "get_booking"} < offer(learned, tools, rates, ask).keys()
    assert len(learned.as_json()) < 50
    assert len(schemas.offered(None, tools, ask, rates)) == 2
    assert schemas.offered(None, tools[:99], ask, rates) == tools[:99]


def test_a_hundred_vast_schemas_are_held_back_too(hotel, offer):
    tools = hotel.tools(rare=97)
    for each in tools:
        each["function"]["description"] += " More rules follow." * 150
    assert list(offer(Tallies(), tools, CACHED, hotel.lookup(1)[:1])) == ["load_tools"]
