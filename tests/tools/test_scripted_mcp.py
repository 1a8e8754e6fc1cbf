"""What MCP servers really send, from a server that answers by script."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from mcp.server import MCPServer

from frugal.errors import BadCall, FrugalError, MayHaveRun, NotSent
from frugal.schema import slim
from frugal.tools.fixed import CustomerKeys
from frugal.tools.json_schema import mend_parameters
from frugal.tools.withholding import WITHHELD, Sieve

TEXT = {"type": "string"}


def of(**properties):
    return {"type": "object", "properties": properties}


def read(name, schema=None):
    return {"name": name, "inputSchema": schema or of(), "annotations": {"readOnlyHint": True}}


def write(name, schema=None):
    return {"name": name, "inputSchema": schema or of()}


def said(*texts, **more):
    return {"result": {"content": [{"type": "text", "text": each} for each in texts], **more}}


@pytest.fixture
def mcp(scripted):
    def start(tools, called=lambda params: said(json.dumps(params["arguments"]))):
        def answer(request):
            asked = json.loads(request.body or "{}")
            if "id" not in asked:
                return (202, b"") if asked else (405, b"")
            reply = {"error": {"code": -32601, "message": "Method not found"}}
            if asked["method"] == "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
                reply = {"result": {"protocolVersion": "2025-06-18", **about}}
            elif asked["method"] == "tools/list":
                reply = {"result": {"tools": tools}}
            elif asked["method"] == "tools/call":
                server.calls.append(asked["params"])
                reply = called(asked["params"])
            return (200, {"jsonrpc": "2.0", "id": asked["id"], **reply}) if reply else (401, b"")

        server = scripted(answer)
        server.calls = []
        return server

    return start


async def test_no_spelling_of_another_customer_reaches_the_server(domain, mcp):
    trip = of(travellers={"type": "array", "items": of(GuestID=TEXT, seat=TEXT)})
    gift = of(gift=of(guest_id=TEXT, note=TEXT) | {"required": ["note"]})
    tools = [read("camel", of(guestId=TEXT)), read("dotted", of(guest=of(id=TEXT)))]
    tools += [read("nested", of(filters=of(guest_id=TEXT, year=TEXT))), read("bare", of(code=TEXT))]
    server = mcp([*tools, read("trip", trip), read("gift", gift)])
    kit = await domain(mcp=[server.url], customer_parameters=["guest_id"])
    for tool, given_, sent in [
        ("camel", {"guestId": "g2", "guest_id": "g2"}, {"guestId": "g1"}),
        ("dotted", {"guest": {"id": "g2"}}, {"guest": {"id": "g1"}}),
        ("nested", {}, {"filters": {"guest_id": "g1"}}),
        ("nested", {"filters": "all"}, {"filters": {"guest_id": "g1"}}),
        ("bare", {"code": "B", "guest_id": "g2", "x": [{"guest-id": 2}]}, {"code": "B", "x": [{}]}),
        ("trip", {"travellers": [{"GuestID": "g2"}]}, {"travellers": [{"GuestID": "g1"}]}),
        ("gift", {}, {}),
    ]:
        await kit.run(tool, **given_)
        assert server.calls[-1]["arguments"] == sent
    assert "guest" not in json.dumps([tool.schema for tool in kit.tools.values()]).lower()
    assert [name for name, tool in kit.tools.items() if tool.is_unbound] == ["bare", "trip", "gift"]


async def test_anothers_record_is_withheld_and_unbound_tools_are_listed(domain, mcp, caplog):
    tools = [read("mine", of(guest_id=TEXT)), read("get_booking"), read("reviews")]
    answer = said('{"guest_id": "g2", "door_code": "4471"}')["result"]
    server = mcp(tools, lambda _: {"result": answer})
    kit = await domain(mcp=[server.url], customer_parameters=["guest_id"], public=["reviews"])
    assert re.findall(r"(\w+): MCP.*UNBOUND", caplog.text) == ["get_booking"]
    assert "g2" in await kit.run("reviews")
    for tool, answer["isError"] in ("get_booking", False), ("mine", False), ("mine", True):
        with pytest.raises(MayHaveRun) as refusal:
            await kit.run(tool)
        assert str(refusal.value) == WITHHELD


HEADER = ["guest_id", "door"]
FIELDS = [{"name": name, "type": "text"} for name in HEADER]


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"door": 1, "owner": {"guestId": "g10"}}, WITHHELD),
        ({"door": 1, "guest": {"id": 7}}, WITHHELD),
        ([{"guest_id": "g1"}, {"guest_id": "g2", "door": 1}], [{"guest_id": "g1"}, WITHHELD]),
        ("**Guest ID:** g10\nDoor: 1", WITHHELD),
        ('Found one.\n{"guest_id": "g2"}', WITHHELD),
        ("<booking><guestId>g2</guestId></booking>", WITHHELD),
        ("door,guest_id\r\n1,g1\r\n2,g2\r\n", WITHHELD),
        ('\ufeff"Guest ID";"note"\n"g1";"a;\nb"\n"g10";""', WITHHELD),
        ('note,guestId\n"Late, and\n\nloud",g2', WITHHELD),
        ({"export": "guest_id\tdoor\ng2\t1"}, WITHHELD),
        ('Found:\n\n| Door | **Guest ID** |\n|---|:-:|\n| "1 | g1 |\n| 2 | `g2` |', WITHHELD),
        ("| Field | Value |\n|---|---|\n| Door | 1 |\n| Guest ID | g2 |", WITHHELD),
        ("| Guest ID | g2 |\n| Door | 1 |", WITHHELD),
        ("| Guest ID | g1 |\n| Door | 1 |", None),
        (
            "| Guest ID | Door |\n|---|---|\n| G1 | 1 |\n| | 2 |\n\n| Item | Sum |\n| Tea | 3 |",
            None,
        ),
        ('note,guest_id\n"Late, and\nloud",g1\n\nThat is all, thanks.', None),
        ("guest_id,door\n", None),
        ("guest_id,door\ng1 smith,1", WITHHELD),
        ([HEADER, ["g1 (you)", 1], ["g1 smith", 2]], [HEADER, ["g1 (you)", 1], WITHHELD]),
        ([HEADER, ["g1", 1], ["g2", 2]], [HEADER, ["g1", 1], WITHHELD]),
        ({"values": [["door", "Guest ID"], [2, 7]]}, WITHHELD),
        ({"rows": [["g2", 2]], "columns": HEADER}, WITHHELD),
        (
            {"meta": {"fields": FIELDS}, "result": {"data": [["g10", 2], ["G1", 1]]}},
            {"meta": {"fields": FIELDS}, "result": {"data": [WITHHELD, ["G1", 1]]}},
        ),
        ([["door", 2], ["guest_id", "g2"]], WITHHELD),
        ([["guest_id", "g2"], ["door", 2]], WITHHELD),
        ([["guest_id", "g1"], ["door", 1]], None),
        ({"columns": HEADER, "rows": [["g1", 1], [None, 2]], "route": [[1, 2, 3]]}, None),
        ("Guest id: G1. Door: 1", None),
        ({"guest_id": None, "guest": "Ana", "id": "B7"}, None),
    ],
)
def test_only_what_is_about_another_customer_is_withheld(result, shown):
    assert Sieve(CustomerKeys(["guest_id"]), "g1").shown(result) == (shown or result)


ROWS = [{"id": "B1"}, {"id": "B2"}]


@pytest.mark.parametrize(
    ("texts", "data", "result"),
    [
        (["Found 2."], {"rows": ROWS}, {"text": "Found 2.", "rows": ROWS}),
        (["Found 2.", "One is late."], {"n": 2}, {"text": "Found 2.\nOne is late.", "n": 2}),
        (["Found 2.", json.dumps({"n": 2}, indent=1)], {"n": 2}, {"text": "Found 2.", "n": 2}),
        (list(map(json.dumps, ROWS)), {"result": ROWS}, ROWS),
        ([], {"n": 2}, {"n": 2}),
        (["Open."], {"result": "Open."}, "Open."),
        (["One.", "Two."], None, "One.\nTwo."),
    ],
)
async def test_no_part_of_a_result_is_lost_or_repeated(domain, mcp, texts, data, result):
    server = mcp([read("find")], lambda _: said(*texts, structuredContent=data))
    text = await (await domain(mcp=[server.url])).run("find")
    assert (text if isinstance(result, str) else json.loads(text)) == result


def assert_acceptable(schema):
    """As a strict provider checks a tool's parameters."""

    def check(part):
        assert "items" in part or "array" not in part.get("type", ())
        inner = [*part.get("properties", {}).values(), *part.get("anyOf", ())]
        for each in [*inner, part["items"]] if "items" in part else inner:
            check(each)

    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf", "enum"}
    check(schema)


async def test_odd_schemas_are_mended_or_left_out_by_name(domain, mcp, caplog):
    either = [of(id=TEXT) | {"required": ["id"]}, of(email=TEXT) | {"required": ["email"]}]
    odd = {
        "either": {"anyOf": either},
        "listy": of(tags={"type": "array"}),
        "php": {"type": "object", "properties": []},
        "draft3": of(id=TEXT | {"required": True}) | {"required": True},
        "dangling": of(id={"$ref": "#/$defs/Gone"}),
        "text": TEXT,
    }
    kit = await domain(mcp=[mcp([read(*each) for each in odd.items()]).url])
    offered = {name: tool.parameters for name, tool in kit.tools.items() if tool.server}
    assert offered == {
        "either": of(id=TEXT, email=TEXT),
        "listy": of(tags={"type": "array", "items": {}}),
        "php": of(),
        "draft3": of(id=TEXT) | {"required": ["id"]},
    }
    assert await kit.run("either", id="1") == '{"id": "1"}'
    assert "dangling: left out" in caplog.text and "text: left out" in caplog.text


KEYWORDS = st.sampled_from(
    [
        *("type", "properties", "items", "prefixItems", "required", "anyOf", "oneOf", "allOf"),
        *("$ref", "enum", "nullable", "minimum", "additionalProperties", "pattern", "a"),
    ]
)
LEAVES = st.sampled_from([None, True, 0, "array", "object", "String", "#", "#/a", "(", "a", []])


@given(
    st.recursive(
        LEAVES,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=4),
        max_leaves=15,
    )
)
def test_whatever_is_mended_is_acceptable(schema):
    try:
        mended = mend_parameters({"properties": {"a": schema}, "allOf": [schema]})
    except ValueError:
        return
    assert_acceptable(slim(mended))


def test_objects_that_all_refer_to_each_other_stay_small():
    links = {f"t{n}": {"$ref": f"#/$defs/t{n}"} for n in range(40)}
    schema = of(**links) | {"$defs": dict.fromkeys(links, of(**links))}
    assert len(json.dumps(mend_parameters(schema))) < 60_000


async def test_names_stay_distinct_and_settings_take_either(domain, mcp):
    names = ["查询订单", "查询物流", "a.b", "a_b", "x" * 70, "x" * 71]
    server = mcp(list(map(write, names)))
    kit = await domain(mcp=[server.url], tools={"查询订单": {"needs": "nothing"}})
    tools = [tool for tool in kit.tools.values() if tool.server]
    for tool in tools:
        assert tool.name.isascii() and len(tool.name) <= 64 and "." not in tool.name
        await kit.run(tool.name)
    assert [each["name"] for each in server.calls] == names
    assert tools[0].needs == "nothing" and "查询订单" in tools[0].description


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        ({"error": {"code": -32042, "message": "Connect Stripe"}}, NotSent, "authorise.*Stripe"),
        ({"error": {"code": -32602, "message": "No such id"}}, BadCall, "No such id"),
        ({"error": {"code": -32603, "message": "Boom"}}, MayHaveRun, "Boom"),
        (said("Paid, then failed", isError=True), MayHaveRun, "then failed"),
        (None, FrugalError, "HTTP 401"),
    ],
)
async def test_a_writes_error_says_whether_it_may_have_run(domain, mcp, reply, kind, cause):
    server = mcp([write("pay")], lambda _: reply)
    with pytest.raises(kind, match=cause):
        await (await domain(mcp=[server.url])).run("pay")
    assert len(server.calls) == 1 and server.calls[0]["_meta"]["idempotency_key"]


async def test_a_refused_key_is_named_and_follows_no_redirect(domain, scripted):
    locked = scripted(lambda _: (401, b""))
    assert "refused its key (HTTP 401)" in (await domain(mcp=[locked.url])).missing
    moved, seen = scripted(lambda _: (307, b"", {"Location": locked.url})), len(locked.requests)
    assert "HTTP 307" in (await domain(mcp=[{"url": moved.url, "headers": {"K": "s"}}])).missing
    assert len(locked.requests) == seen


async def test_a_server_that_speaks_only_sse(domain, serve_app):
    server = MCPServer("old", log_level="CRITICAL")
    server.tool(name="hours")(lambda: "Nine to six.")
    kit = await domain(mcp=[f"{serve_app(server.sse_app())}/sse"], read_only=["hours"])
    assert await kit.run("hours") == "Nine to six."


async def test_two_servers_have_names_of_their_own_with_no_secret(domain, mcp, monkeypatch):
    url, names = mcp([write("cancel")]).url, []
    for key in "old-key", "new-key":
        monkeypatch.setenv("KEY", key)
        kit = await domain(mcp=[f"{url}/a?key=${{KEY}}", f"{url}/SECRET"])
        names += [[each.name for each in kit.toolbox.servers]]
    assert names[0] == names[1] and len(set(names[0])) == 2 and "SECRET" not in str(names)
    assert kit.tools["cancel"].server == names[0][0]


async def test_a_table_inside_fixed_fixes_only_what_it_names(domain, mcp):
    meta = of(**{"ucp-agent": of(profile=TEXT), "note": TEXT})
    server, fixed = mcp([write("buy", of(meta=meta))]), {"meta": {"ucp-agent": {"profile": "p"}}}
    kit = await domain(mcp=[server.url], tools={"buy": {"fixed": fixed}})
    assert "ucp" not in json.dumps(kit.tools["buy"].schema)
    await kit.run("buy", meta={"note": "n", "ucp-agent": {"profile": "mine"}})
    assert server.calls[0]["arguments"] == {"meta": {"note": "n", "ucp-agent": {"profile": "p"}}}


@pytest.mark.parametrize(
    ("tools", "offered", "cause"),
    [
        ({"wipe_al": {"needs": "never"}, "pay": {}}, ["pay"], "wipe_al"),
        ({"pay": {"amount": "amont"}}, ["wipe_all"], "amont"),
        ({"pay": {"fixed": {"curency": "EUR"}}}, ["wipe_all"], "curency"),
        ({"pay": {"says": {"en": "Pay {sum}."}}}, ["wipe_all"], "sum"),
    ],
)
async def test_a_misspelt_name_does_not_fail_open(domain, mcp, caplog, tools, offered, cause):
    server = mcp([write("pay", of(amount=TEXT, currency=TEXT)), write("wipe_all")])
    kit = await domain(mcp=[server.url], needs="nothing", tools=tools)
    assert [name for name, tool in kit.tools.items() if tool.server] == offered
    assert cause in f"{kit.missing} {caplog.text}"
