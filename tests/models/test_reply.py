import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from frugal.cost.meter import usage_of
from frugal.models import compatible
from frugal.models.reply import repair


def read_usage(reported):
    """What is billed for it, or None if it says nothing."""
    reply = AIMessage("", usage_metadata=compatible.read_usage(reported))
    usage, estimated = usage_of(reply, [], [])
    return None if estimated else usage


@pytest.mark.parametrize(
    "written",
    [
        '```json\n{"q": "鞋"}\n```',
        '"{\\"q\\": \\"鞋\\"}"',
        "{'q': '鞋'}",
        '{"q": "鞋",}',
        '{}{"q": "鞋"}',
    ],
)
def test_the_form_of_arguments_is_repaired(written):
    assert json.loads(repair(written)) == {"q": "鞋"}


@pytest.mark.parametrize(
    "written", ['{"amount": 12', '{"a":1}{"a":2}', "[1]", "{1, 2}", "[" * 9999]
)
def test_what_would_need_a_guess_is_left_broken(written):
    assert repair(written) == written


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
async def test_streamed_calls_are_put_together_however_numbered(wire, connect, ask, indexes):
    chunks = []
    for index, name in zip(indexes, "ab", strict=True):
        for piece in (
            {"id": name, "function": {"name": name}},
            {"function": {"arguments": '{"q":'}},
            {"id": "", "function": {"name": name, "arguments": f'"{name}"}}'}},
        ):
            chunks.append({"choices": [{"delta": {"tool_calls": [piece | {"index": index}]}}]})
    wire.streams(*chunks, {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]})
    reply = await ask(connect(), on_text=list)
    assert [call["function"] for call in reply.message["tool_calls"]] == [
        {"name": name, "arguments": f'{{"q":"{name}"}}'} for name in "ab"
    ]


async def test_call_ids_come_out_unique_and_arguments_as_text(wire, connect, ask):
    given_ids = ["new", "new", "", None, "old"]
    calls = [{"id": each, "function": {"name": "f", "arguments": {}}} for each in given_ids]
    wire.says({"tool_calls": calls})
    earlier = [{"role": "assistant", "tool_calls": calls[-1:]}]
    made = (await ask(connect(), messages=earlier)).message["tool_calls"]
    assert len({call["id"] for call in made} - {"", None, "old"}) == 5
    assert made[0] == {
        "id": "new",
        "type": "function",
        "function": {"name": "f", "arguments": "{}"},
    }


@pytest.mark.parametrize(
    ("extra", "usage"),
    [
        ({"prompt_tokens_details": None}, (100, 0, 0, 20, 0)),
        (
            {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}},
            (100, 60, 30, 20, 0),
        ),
        (
            {"prompt_cache_hit_tokens": 64, "prompt_tokens_details": {"cached_tokens": 64}},
            (100, 64, 0, 20, 0),
        ),
        (
            {"completion_tokens_details": {"reasoning_tokens": 15}, "total_tokens": 120},
            (100, 0, 0, 20, 15),
        ),
        ({"total_tokens": 170}, (100, 0, 0, 70, 50)),
        ({"cache_read_input_tokens": 900, "total_tokens": 1020}, (1000, 900, 0, 20, 0)),
        (
            {"cache_read_input_tokens": 90, "cache_creation_input_tokens": 20},
            (120, 90, 20, 20, 0),
        ),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
    ],
)
def test_usage_in_each_dialect(extra, usage):
    assert read_usage({"prompt_tokens": 100, "completion_tokens": 20} | extra) == usage


names = (
    "prompt_tokens completion_tokens total_tokens cached_tokens cache_write_tokens reasoning_tokens"
)


@given(st.dictionaries(st.sampled_from(names.split()), st.none() | st.integers(-5, 200)))
def test_no_usage_gives_a_negative_bill(reported):
    if usage := read_usage(reported):
        assert min(usage) >= 0 and usage.reasoning_tokens <= usage.output_tokens
        assert usage.cached_tokens + usage.cache_write_tokens <= usage.input_tokens
