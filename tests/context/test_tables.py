import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugal.context.tables import expand, page, parse, shrink

TRICKY = [
    "",
    " ",
    "007",
    "7",
    "true",
    "null",
    "1e3",
    "a,b",
    "a: b",
    "a\nb",
    '"',
    "#",
    "#key",
    "a.b",
]
TRICKY += [
    "[x]",
    "{",
    "红色，大号",
    "😀",
]
words = st.sampled_from(TRICKY) | st.text(max_size=6)
keys = st.sampled_from(["id", "a", "b"]) | words
scalars = words | st.sampled_from([None, True, False, 0, 1, 7, 1.0, -2.5, 10**25, "x" * 40])


def records(parts):
    return st.dictionaries(st.sampled_from(["id", "a", "b"]), parts, min_size=1)


values = st.recursive(
    scalars,
    lambda parts: (
        st.lists(parts, max_size=3)
        | st.dictionaries(keys, parts, max_size=3)
        | st.lists(records(parts), max_size=4)
        | st.dictionaries(keys, records(parts), max_size=3)
    ),
    max_leaves=16,
)


def exactly(value):
    """Python takes 1, 1.0 and True for equal; JSON text does not."""
    return json.dumps(value, sort_keys=True)


@settings(max_examples=250)
@given(values)
def test_no_value_is_lost_or_confused(value):
    assert exactly(expand(shrink(json.dumps(value)))) == exactly(value)


@pytest.mark.parametrize("word", TRICKY)
def test_a_tricky_word_survives_in_every_place(word):
    table = [{word: word, "n": {word: 1}, "same": word}, {word: 7, "n": {word: 2}, "same": word}]
    keyed = {word: {"id": word, "n": 1}, "other": {"id": "other", "n": word}}
    for value in table, keyed, {word: table, "k": keyed, "z": [word] * 30}, [word, {word: word}]:
        assert exactly(expand(shrink(json.dumps(value)))) == exactly(value)


def test_a_table_states_names_once_and_each_row_in_full():
    items = [{"id": f"{n}0000000007", "look": {"size": n}, "kind": "lamp"} for n in (1, 2)]
    value = {"items": items, "sent": [item["id"] for item in items]}
    assert shrink(json.dumps(value)) == (
        'items:[id,look.size,kind\n"10000000007",1,lamp\n"20000000007",2,lamp]\n'
        'sent:["10000000007","20000000007"]'
    )
    assert expand(shrink(json.dumps(value))) == value


def test_numbers_stay_as_they_were_written():
    assert shrink('{"a": 1.10, "b": 0.12345678901234567890}') == "a:1.10\nb:0.12345678901234567890"


@pytest.mark.parametrize(
    "text",
    ["Sorry, no.", '{"a": 1, "a": 2}', '{"a": ', '["\\ud83d"]', "[" * 10_000 + "]" * 10_000],
    ids=["prose", "repeated key", "broken", "half a pair", "deep"],
)
def test_what_cannot_be_shrunk_safely_is_left_alone(text):
    assert shrink(text) == text


def test_a_page_keeps_the_numbers_and_the_scalars(rows):
    text = page(parse(json.dumps({"total": 57, "results": rows})), 4, 8, 2)
    assert "\n8,P90008," in text and text.endswith("[rows 8-9 of 30; recall(id=4,row=10)]")
    assert expand(text) == {"total": 57, "results": rows[7:9]}
