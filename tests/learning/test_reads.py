import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.learning import learner, reads, sources
from frugal.learning.guesses import KnownValues, ReadTool
from frugal.learning.tallies import MOST_KEYS, Tallies
from frugal.messages import to_json
from frugal.rates import Rates

CACHED = Rates(2.5, 0.1, 10, write_premium=1.25)
UNCACHED = CACHED._replace(least_prefix=math.inf)
READS = {"get_guest", "get_booking"}


def readable(names, tools=(), unbound=False):
    declared = {each["function"]["name"]: each["function"]["parameters"] for each in tools}
    return {name: ReadTool(declared.get(name, {}), unbound) for name in names}


def taught(tools, turns, read_only=READS, learned=None, unbound=False):
    learned, read_tools = learned or Tallies(), readable(read_only, tools, unbound)
    for turn in turns:
        learner.absorb(learned, learner.lessons(learned, turn, 0, tools, read_tools))
    return learned


def next_read(learned, messages, tools=READS, rates=CACHED, unbound=False, strong=None):
    call = reads.NextCall(rates, 4000, strong)
    return reads.next_read(learned, messages, readable(tools, unbound=unbound), call)


def guess(learned, messages, rates=CACHED, tools=READS, **more):
    read = next_read(learned, messages, tools, rates, **more)
    return read and (read.tool, read.arguments)


def test_a_read_follows_from_the_message_and_another_from_its_result(hotel):
    learned, new = taught(hotel.tools(), map(hotel.lookup, range(6))), hotel.lookup(77)
    assert guess(learned, new[:1]) == ("get_guest", {"email": "guest77@example.com"})
    assert guess(learned, new[:3]) == ("get_booking", {"code": "QX0077"})
    assert guess(learned, new[:5]) is None
    assert guess(learned, new[:1], tools={"get_booking"}) is None


def test_a_provider_may_give_every_call_the_same_id(hotel):
    turns = [hotel.lookup(number) for number in range(6)]
    for turn in turns:
        for asked, result in turn[1:3], turn[3:5]:
            asked["tool_calls"][0]["id"] = result["tool_call_id"] = "call_0"
    learned = taught(hotel.tools(), turns)
    assert learned["result", "get_guest"]["tokens"] < learned["result", "get_booking"]["tokens"]
    assert not list(KnownValues(readable(READS), turn[:5]).guesses(reads.known_rules(learned)))


def test_one_sighting_is_not_enough(hotel):
    learned = taught(hotel.tools(), [hotel.lookup(1)])
    assert guess(learned, hotel.lookup(2)[:1], UNCACHED) is None


@pytest.mark.parametrize("learned_as_unbound", [False, True])
def test_an_unbound_tool_gets_no_typed_value_even_through_a_result(hotel, learned_as_unbound):
    def direct(code):
        return hotel.turn(f"About {code}", hotel.step("get_booking", "ok", code=code))

    def repeated(code):
        echo = hotel.step("get_guest", {"asked": f"#{code}"}, email=code.lower())
        return hotel.turn(
            f"about {code.lower()}", echo, hotel.step("get_booking", "ok", code=f"#{code}")
        )

    def recalled(code):
        earlier = hotel.step("recall", f"[message 0, user] About {code}", id=0)
        return hotel.turn("And that one?", earlier, hotel.step("get_booking", "ok", code=code))

    for turn in direct, repeated, recalled:
        turns = [turn(f"QX100{n}") for n in range(8)]
        learned = taught(hotel.tools(), turns, unbound=learned_as_unbound)
        before = turn("QX7777")[:-3]
        assert guess(learned, before, tools={"get_booking"}, unbound=True) is None
        assert bool(guess(learned, before, tools={"get_booking"})) != learned_as_unbound


def test_an_unbound_tool_gets_a_typed_id_that_the_customers_own_record_lists(hotel):
    def turn(n, code):
        guest = hotel.step("get_guest", {"bookings": [f"QA{n}00", f"QB{n}00"]})
        return hotel.turn(f"About {code}", guest, hotel.step("get_booking", "ok", code=code))

    learned = taught(hotel.tools(), [turn(n, f"QB{n}00") for n in range(7)], unbound=True)
    assert guess(learned, turn(8, "QB800")[:3], unbound=True) == ("get_booking", {"code": "QB800"})
    assert guess(learned, turn(8, "QB900")[:3], unbound=True) is None


def test_a_typed_code_is_not_read_where_the_model_first_asks_who_is_there(hotel):
    stranger = hotel.turn("About QX0001", reply="Your email, please?")
    known = hotel.turn("It is me", hotel.step("get_guest", "ok"))
    read = hotel.turn("About QX0001", hotel.step("get_booking", "ok", code="QX0001"))
    learned, tools = Tallies(), readable(READS, hotel.tools())
    for messages, start in [(known + read, len(known))] * 9 + [(stranger, 0)]:
        learner.absorb(learned, learner.lessons(learned, messages, start, [], tools))
    assert guess(learned, known + read[:1], UNCACHED) == ("get_booking", {"code": "QX0001"})
    assert not guess(learned, stranger[:1], UNCACHED)


def test_a_cheap_models_wrong_guess_is_priced_for_the_strong_model_too(hotel):
    wanted = hotel.turn("QX0001?", hotel.step("get_booking", "word " * 60, code="QX0001"))
    learned = taught(hotel.tools(), [wanted, wanted, wanted, hotel.turn("QX0001?")] * 10)
    learned.add(("calls",), strong=40)  # it has read each of the threads
    cheap = Rates(0.125, 0.005, 0.5, write_premium=1.25)
    assert guess(learned, wanted[:1], cheap) and not guess(
        learned, wanted[:1], cheap, strong=CACHED
    )


def test_a_write_is_never_learned(hotel):
    cancel = hotel.step("cancel_booking", "Cancelled.", code="QX0001")
    assert not reads.known_rules(taught(hotel.tools(), [hotel.turn("Cancel QX0001", cancel)] * 9))


@pytest.mark.parametrize(
    ("template", "arguments"),
    [
        ("订单{n}7788到哪了", lambda n: {"code": f"{n}7788"}),
        ("It is W{n}554, I think", lambda n: {"code": f"#W{n}554"}),
        ("Zimmer {n}01, bitte", lambda n: {"code": int(f"{n}01"), "full": True, "kind": "room"}),
        ("Soy Ana Ruiz, del 2800{n}", lambda n: {"a": "Ana", "b": "Ruiz", "code": f"2800{n}"}),
        ("this is Ana María Ruiz", lambda n: {"a": "Ana María Ruiz"}),
        ("hello", lambda n: {}),
    ],
)
def test_arguments_in_any_language_and_form(hotel, template, arguments):
    tool = hotel.schema("get_booking", "code")
    more = {"a": {}, "b": {}, "full": {}, "kind": {"enum": ["room", "table"]}}
    tool["function"]["parameters"]["properties"] |= more
    turns = [
        hotel.turn(template.format(n=n), hotel.step("get_booking", "ok", **arguments(n)))
        for n in range(1, 8)
    ]
    assert guess(taught([tool], turns[:-1]), turns[-1][:1]) == ("get_booking", arguments(7))


def test_the_row_that_the_customer_names_is_read(hotel):
    def turn(n):
        rooms = ["garden", "attic", "tower"]
        rows = [{"title": f"{room} suite{n}", "code": f"R{n}{at}"} for at, room in enumerate(rooms)]
        return hotel.turn(
            f"about the {rooms[n % 3]}",
            hotel.step("get_guest", rows),
            hotel.step("get_booking", "ok", code=f"R{n}{n % 3}"),
        )

    learned = taught(hotel.tools(), map(turn, range(7)))
    assert guess(learned, turn(8)[:3]) == ("get_booking", {"code": "R82"})


@pytest.mark.parametrize(
    ("rates", "result", "is_made"),
    [(CACHED, "ok", True), (CACHED, "long " * 400, False), (UNCACHED, "long " * 400, True)],
)
def test_an_even_chance_is_priced_by_the_provider_and_the_result(hotel, rates, result, is_made):
    wanted = hotel.turn("QX0001?", hotel.step("get_booking", result, code="QX0001"))
    learned = taught(hotel.tools(), [wanted, hotel.turn("QX0001?")] * 10)
    assert bool(guess(learned, wanted[:1], rates)) == is_made


def test_reads_that_the_model_asks_for_together_share_one_round_trip(hotel):
    first, second = (hotel.step("get_booking", "ok", code=code) for code in ("QX01", "QX02"))
    first[0]["tool_calls"] += second[0]["tool_calls"]
    turn = hotel.turn("QX01 and QX02", first, second[1:])
    read = next_read(taught(hotel.tools(), [turn] * 9), turn[:1], READS, CACHED)
    assert read.trips == 0.5


def test_a_habit_that_ends_is_unlearned(hotel):
    learned, asked = taught(hotel.tools(), map(hotel.lookup, range(100))), hotel.lookup(1)[:1]
    assert guess(learned, asked)
    taught(hotel.tools(), [[*asked, hotel.said("Ask the desk.")]] * 90, learned=learned)
    assert guess(learned, asked) is None


def test_a_guess_does_not_count_as_a_hit_and_thin_evidence_is_checked(hotel):
    learned, made = taught(hotel.tools(), map(hotel.lookup, range(2))), 0
    asked = hotel.lookup(9)[:1]
    while read := next_read(learned, asked, {"get_guest"}, UNCACHED):
        taught(hotel.tools(), [[*asked, *read.messages("ok"), hotel.said("Hi.")]], learned=learned)
        made += 1
        assert made < 30
    assert made > 2


def test_a_young_habit_that_ends_is_dropped_with_no_thread_left_alone(hotel):
    learned, asked = taught(hotel.tools(), map(hotel.lookup, range(4))), hotel.lookup(9)[:1]
    for _ in range(62):
        read = next_read(learned, asked, {"get_guest"}, UNCACHED)
        made = read.messages("ok") if read else []
        taught(hotel.tools(), [[*asked, *made, hotel.said("Ask the desk.")]], learned=learned)
    assert guess(learned, asked, UNCACHED) is None


def test_nothing_of_a_customers_is_kept(hotel):
    def turn(n):
        guest = hotel.guest(n) | {"by_card": {f"card_{n}771": f"C{n}9"}, "by": {"Zoë": f"Z{n}9"}}
        guest |= {"zoe_example": f"E{n}9"}
        return hotel.turn(
            f"I am Zoë Example, {guest['email']}",
            hotel.step("get_guest", guest, email=guest["email"]),
            *(
                hotel.step("get_booking", "ok", code=code)
                for code in (f"C{n}9", f"Z{n}9", f"E{n}9", "Zoë")
            ),
            hotel.step("get_booking", "ok", **{"Zoë": "Example"}),
        )

    learned = taught(hotel.tools(), map(turn, range(3)))
    assert len(reads.known_rules(learned)) >= 3
    stored = to_json(learned.as_json())
    assert not any(
        word in stored for word in ("Zoë", "Example", "example", "771", "QX", "C19", "by")
    )


def test_what_is_kept_is_bounded():
    learned = Tallies()
    learned.add(("threads",), seen=1)
    for number in range(MOST_KEYS + 50):
        learned.merge(Tallies([(("read", str(number), ""), {"seen": 2})]))
    assert len(learned.as_json()) <= MOST_KEYS and learned["threads",]["seen"] == 1


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(question=st.text(max_size=30), result=JSON, arguments=JSON)
def test_any_turn_can_be_learned_from_and_a_rule_gives_its_own_call(question, result, arguments):
    def asking(name, given):
        call = {"id": name, "function": {"name": name, "arguments": json.dumps(given)}}
        answer = {"role": "tool", "tool_call_id": name, "content": json.dumps(result)}
        return [{"role": "assistant", "tool_calls": [call]}, answer]

    found = list(sources.in_result("a", json.dumps(result)).values())
    wanted = {"x": found[0][0].value} if found else {}
    turn = [{"role": "user", "content": question}, *asking("c", arguments), *asking("a", {})]
    turn += asking("b", wanted)
    tools = [
        {"function": {"name": name, "parameters": {"properties": {"x": {}}}}} for name in "abc"
    ]
    rules = reads.known_rules(taught(tools, [turn], set("abc")))
    guessed = [
        each.call
        for each in KnownValues(readable("abc"), turn[:-2]).guesses(rules)
        if each.call.tool == "b"
    ]
    assert wanted in [json.loads(call.arguments) for call in guessed]
