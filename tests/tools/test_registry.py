import json
import tomllib
from functools import partial, wraps
from typing import Annotated, Literal

import pytest
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, ToolException, tool

from frugal.errors import BadCall, FrugalError, ToolError
from frugal.kit import Kit
from frugal.session import Identity
from frugal.settings.domain import DomainSettings
from frugal.tools.registry import Registry
from frugal.tools.toolbox import in_domain


def test_a_typed_function_gives_a_slim_schema():
    tools = Registry()

    @tools.add(needs="nothing")
    def book(session, title: str, room: Literal["a", "b"] = "a", seats: int | None = None):
        """Book a
        room."""

    assert tools["book"].schema["function"] == {
        "name": "book",
        "description": "Book a room.",
        "parameters": {
            "type": "object",
            "required": ["title"],
            "properties": {
                "title": {"type": "string"},
                "room": {"type": "string", "enum": ["a", "b"], "default": "a"},
                "seats": {"type": "integer"},
            },
        },
    }


def plain(guest: int, booking: str) -> dict:
    """Look a booking up."""
    return {"guest": guest, "booking": booking}


@tool
def wrapped(guest: int, booking: str) -> dict:
    """Look a booking up."""
    if booking == "none":
        raise ToolException("No such booking.")
    return plain(guest, booking)


@pytest.mark.parametrize("source", [plain, wrapped])
async def test_a_tool_from_elsewhere_is_risky_and_personal_unless_told(agent, source):
    tools = Registry()
    tools.add()(source)
    [made] = tools.values()
    assert (made.risky, made.personal, made.read_only) == (True, True, False)
    assert made.parameters["required"] == ["guest", "booking"]

    tools.add(read_only=True, customer_parameter="guest")(source)
    [made], session = tools.values(), agent.kit.session(Identity("sample", "7"), "t")
    assert not made.risky and "guest" not in json.dumps(made.schema)
    result = await made.run(session, {"booking": "B1", "guest": 8})
    assert (json.loads(result) if source is wrapped else result) == {"guest": 7, "booking": "B1"}
    for attempt in made.run, made.make_plan:
        with pytest.raises(BadCall, match="booking"):
            await attempt(session, {})
    with pytest.raises(FrugalError, match="no parameter 'guest_id'"):
        tools.add(customer_parameter="guest_id")(source)


async def test_a_langchain_tools_refusal_reaches_the_model(agent):
    agent.kit.tools.add(read_only=True)(wrapped)
    session = agent.kit.session(Identity("sample", "7"), "t")
    with pytest.raises(ToolError, match="No such booking"):
        await agent.kit.tools["wrapped"].run(session, {"guest": 1, "booking": "none"})


def passed_on(function):
    @wraps(function)
    def wrapper(*arguments, **named):
        return function(*arguments, **named)

    return wrapper


async def find(site: str, booking: Annotated[str, "As on the voucher"], note: str | None):
    """Look a booking up."""
    return [site, booking, note]


@pytest.mark.parametrize(
    "source",
    [partial(find, "x"), partial(find, site="x"), partial(passed_on(find), "x")],
)
async def test_a_function_is_taken_as_people_wrap_it(agent, source):
    tools, session = Registry(), agent.kit.session(Identity("sample", "7"), "t")
    assert tools.add(source, read_only=True) is source
    assert tools["find"].description == "Look a booking up."
    assert tools["find"].parameters["properties"] == {
        "booking": {"type": "string", "description": "As on the voucher"},
        "note": {"type": "string"},
    }
    assert await tools["find"].run(session, {"booking": "B1", "note": None}) == ["x", "B1", None]
    with pytest.raises(BadCall, match="site"):
        await tools["find"].run(session, {"booking": "B1", "note": "", "site": "y"})


async def test_an_injected_parameter_must_be_the_customer(agent):
    @tool
    def balance(
        guest: Annotated[str, InjectedToolArg], call: Annotated[str, InjectedToolCallId]
    ) -> str:
        """What the guest owes."""
        return guest

    tools = Registry()
    with pytest.raises(FrugalError, match="needs 'guest' injected"):
        tools.add(balance)
    tools.add(balance, read_only=True, customer_parameter="guest")
    assert await tools["balance"].run(agent.kit.session(Identity("sample", "7"), "t"), {}) == "7"


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ([], "[]"),
        ([{"type": "file", "name": "a"}], '{"type":"file","name":"a"}'),
        ([{"type": "text", "text": "Map:"}, {"type": "image", "base64": "AA"}], "Map:\n[image]"),
    ],
)
async def test_no_part_of_a_langchain_tools_list_is_lost_unmarked(agent, result, text):
    agent.kit.tools.add(tool("papers", description="List.")(lambda: result), read_only=True)
    session = agent.kit.session(Identity("sample", "7"), "t")
    assert await agent.kit.tools["papers"].run(session, {}) == text


@pytest.mark.parametrize(
    ("traits", "needs", "by_default"),
    [
        ({}, "staff", "nothing"),
        ({"read_only": True}, None, None),
        ({"risky": True}, "staff", "staff"),
        ({"risky": True, "plan": lambda session: None}, "customer", "customer"),
        ({"risky": False}, "nothing", "nothing"),
        ({"read_only": True, "needs": "customer"}, "customer", "customer"),
    ],
)
def test_the_domains_needs_is_only_for_a_write_that_does_not_say(traits, needs, by_default):
    def act(session):
        pass

    tools = Registry()
    tools.add(act, **traits)
    assert tools["act"].needs == needs and tools["act"].personal == (needs in ("customer", "staff"))
    assert in_domain(tools["act"], DomainSettings(needs="nothing")).needs == by_default


def shop_with(settings, **table):
    return Kit(settings.model_copy(update={"domains": {"shop": table}}), "shop")


def test_a_table_applies_to_python_tools(settings):
    tools = {"refund_order": {"needs": "staff"}, "cancel_order": {"needs": "never"}}
    kit = shop_with(settings, tools=tools | {"search_products": {"fixed": {"in_stock": True}}})
    assert kit.tools["refund_order"].needs == "staff" and "cancel_order" not in kit.tools
    assert "in_stock" not in json.dumps(kit.tools["search_products"].schema)
    assert shop_with(settings).tools["refund_order"].needs == "customer"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"tools": {"refund_ordre": {"needs": "never"}}}, "refund_ordre"),
        ({"tools": {"refund_order": {"amount": "sum"}}}, "no parameter 'sum'"),
        ({"tools": {"refund_order": {"need": "staff"}}}, "refund_order.need"),
        ({"tools": {"refund_order": {"signs_in": "id", "needs": "staff"}}}, "needs nothing"),
        ({"tools": {"get_order": {"fixed": {"order_id": "${KEY}"}}}}, "takes no secrets"),
        ({"customer_parameters": ["client"]}, "client"),
    ],
)
def test_a_misspelt_table_stops_a_python_domain(settings, table, cause):
    with pytest.raises(FrugalError, match=cause):
        shop_with(settings, **table)


def test_the_old_list_is_refused_with_the_lines_that_replace_it(settings):
    with pytest.raises(FrugalError, match="risky has been replaced") as refusal:
        shop_with(settings, risky=["cancel_order"])
    table = tomllib.loads(str(refusal.value).split("\n\n")[1])
    assert table == {"needs": "nothing", "tools": {"cancel_order": {"needs": "staff"}}}
    assert shop_with(settings, **table).tools["cancel_order"].needs == "staff"
