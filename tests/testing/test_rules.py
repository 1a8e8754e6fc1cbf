import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from frugal.context.tables import shrink
from frugal.messages import tool_call
from frugal.testing.rules import reply
from frugal.tools.builtin import tools as builtin
from frugal.tools.registry import Registry

tools = Registry(builtin)


@tools.add(needs="nothing")
def book_table(session, guests: int, area: Literal["inside", "terrace"], note: str = ""):
    """Reserve seats. 预订座位"""


@tools.add(read_only=True)
def flight_status(session, flight: str):
    """Whether a flight is on time."""


def respond(text, *later, **options):
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": text}, *later]
    return reply({"messages": messages, "tools": [t.schema for t in tools.values()], **options})


def result(name, text):
    call = tool_call(name, {})
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": text},
    ]


@pytest.mark.parametrize(
    ("text", "name", "arguments"),
    [
        ("Book the terrace for 4", "book_table", {"guests": 4, "area": "terrace"}),
        ("我想预订6个人的座位", "book_table", {"guests": 6, "area": "inside"}),
        ("Is flight BA117 late?", "flight_status", {"flight": "BA117"}),
        ("A human please", "hand_off", {}),
    ],
)
@pytest.mark.parametrize("context", [[], result("search_faq", "Near, but no answer.")])
def test_a_new_domain_gets_its_tools_called(text, name, arguments, context):
    [call] = respond(text, *context)["tool_calls"]
    assert call["function"]["name"] == name
    assert json.loads(call["function"]["arguments"]) == arguments


def test_a_result_is_the_answer():
    assert respond("Is flight BA117 late?", *result("flight_status", "No."))["content"] == "No."
    assert respond("Pets allowed?", *result("search_faq", "Dogs are."))["content"] == "Dogs are."


@pytest.mark.parametrize("count", [1, 2])
def test_an_article_is_quoted_without_the_marks_of_its_table(count):
    rows = [{"id": f"doc:{n}", "source": "Dogs", "text": "Dogs are welcome."} for n in range(count)]
    found = result("search_faq", shrink(json.dumps(rows)))
    assert respond("Pets allowed?", *found)["content"] == "Dogs are welcome. [doc:0]"


def test_no_tool_is_called_unasked_or_when_forbidden():
    assert "tool_calls" not in respond("Look, a common question on chat")
    assert "tool_calls" not in respond("Is flight BA117 late?", tool_choice="none")


def test_a_request_without_tools_gets_an_extract():
    assert respond("word " * 500, tools=[])["content"] == "word " * 40


def test_a_schema_gets_a_valid_instance():
    class Level(BaseModel):
        price: float = Field(gt=0, lt=1)
        rank: int = Field(ge=3, le=3)

    class Verdict(BaseModel):
        approve: bool
        reason: str = Field(max_length=5)
        side: Literal["buy", "sell"] | None
        levels: list[Level] = Field(min_length=2)

    system = f"Check.\nJSON schema: {json.dumps(Verdict.model_json_schema())}"
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Refund 20?"}]
    assert Verdict.model_validate_json(reply({"messages": messages})["content"]).approve
