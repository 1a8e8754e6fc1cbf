"""Operations as tools: on a real FastAPI app, and on servers that show what was sent."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from httpx2 import URL
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from frugal.cli import build
from frugal.errors import BadCall, MayHaveRun, NotSent, ToolError
from frugal.tools.openapi import Operation
from tests.tools import telco_api

KEY = {"X-Key": "${KEY}"}
TEXT = {"type": "string"}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", "k-secret")


def parameter(name, place, schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def body(kind="application/json", **properties):
    return {"content": {kind: {"schema": {"type": "object", "properties": properties}}}}


@pytest.fixture
def api(scripted):
    """A server with these paths in its document, and one answer to every call."""

    def start(paths, answer=lambda _: (200, {}), **more):
        document = {"openapi": "3.0.3", "paths": paths, **more}
        server = scripted(lambda sent: (200, document) if sent.path == "/spec" else answer(sent))
        server.spec = {"spec": f"{server.url}/spec", "headers": KEY}
        return server

    return start


async def test_a_fastapi_apps_operations_are_tools(domain, telco):
    tools = {"resend_invoice": {"needs": "nothing", "fixed": {"format": "pdf"}}}
    tools["delete_account"] = {"needs": "never"}
    kit = await domain(openapi=[f"{telco}/openapi.json"], tools=tools)
    assert {name: tool.needs for name, tool in kit.tools.items() if tool.server} == {
        **dict.fromkeys(["identify", "issue_credit"], "staff"),
        **dict.fromkeys(["list_invoices", "get_invoice"]),
        "resend_invoice": "nothing",
    }
    assert kit.tools["issue_credit"].parameters["properties"] == {
        **dict.fromkeys(["account_id", "invoice_id", "reason"], TEXT),
        "amount_eur": {"type": "number", "exclusiveMinimum": 0},
    }
    invoices = await kit.run("list_invoices", account_id="A1", limit=None)
    assert json.loads(invoices) == [telco_api.INVOICES["INV-1"]]
    assert "I.pdf" in await kit.run("resend_invoice", account_id="A1", invoice_id="I", format="csv")
    await kit.run("issue_credit", account_id="A1", invoice_id="INV-1", amount_eur=5)
    assert list(telco_api.credits.values()) == [("A1", 5)]  # it requires an Idempotency-Key

    with pytest.raises(ToolError, match=r"HTTP 404.*no such invoice") as refusal:
        await kit.run("get_invoice", invoice_id="INV 9?x#y")
    assert type(refusal.value) is ToolError
    for value in "../accounts/A2/invoices", "..", "", "a\\b":
        with pytest.raises(BadCall, match="invoice_id"):
            await kit.run("get_invoice", invoice_id=value)
    for arguments in {}, {"invoice_id": "INV-1", "year": 2031}:
        with pytest.raises(BadCall):
            await kit.run("get_invoice", **arguments)


async def test_the_customer_and_fixed_values_reach_every_place(domain, api):
    places = [parameter(name, "path") for name in ("guest_id", "site")]
    places += [parameter(name, "query") for name in ("guestId", "filter[guest_id]", "site")]
    places += [parameter(name, "header") for name in ("X-Guest-Id", "site", "X-Key")]
    fields = body(guest_id=TEXT, site=TEXT, note=TEXT)
    server = api({"/{site}/{guest_id}": {"post": {"parameters": places, "requestBody": fields}}})
    name, fixed = "post_site_guest_id", {"fixed": {"site": "es"}, "needs": "nothing"}
    kit = await domain(openapi=[server.spec], customer_parameters=["guest_id"], tools={name: fixed})
    assert list(kit.tools[name].schema["function"]["parameters"]["properties"]) == ["note"]

    await kit.run(name, note="hi", **dict.fromkeys(["guest_id", "guestId", "body.site"], "g2"))
    sent = server.requests[-1]
    assert urlsplit(sent.path).path == "/es/g1"
    query = dict(parse_qsl(urlsplit(sent.path).query))
    assert query == {"guestId": "g1", "filter[guest_id]": "g1", "site": "es"}
    headers = [sent.headers[each] for each in ("X-Guest-Id", "site", "X-Key")]
    assert headers == ["g1", "es", "k-secret"] and sent.headers["Idempotency-Key"]
    assert json.loads(sent.body) == {"guest_id": "g1", "site": "es", "note": "hi"}


@given(st.text(st.sampled_from("a/\\.%2Ff?#&=;{}, \r\n\0é")) | st.lists(st.text("ab&")))
def test_a_value_stays_one_value(value):
    for place in "path", "query", "header", "cookie":
        path = "/a/{v}/b" if place == "path" else "/a/v/b"
        item = {"get": {"parameters": [parameter("v", place)]}}
        try:
            sent = Operation("get", path, item, {}, ()).request(URL("http://h"), {"v": value}, {})
        except BadCall:
            assert place in ("path", "header")
            continue
        assert sent["url"].path.split("/")[::3] == ["", "b"] and sent["url"].path.count("/") == 3
        assert len(sent["url"].params.multi_items()) == (place == "query")
        assert all(each.isprintable() for each in sent["headers"].values())
        assert ";" not in sent["headers"].get("Cookie", "")
        if isinstance(value, str) and place in ("path", "query"):
            assert value in (sent["url"].path[3:-2], sent["url"].params.get("v"))


async def test_lists_objects_and_forms_are_written_as_declared(domain, api, caplog):
    tags, page = {"type": "array", "items": TEXT}, {"properties": {"size": {"type": "integer"}}}
    listed = [parameter("tag", "query", tags), parameter("ids", "query", tags, explode=False)]
    listed += [parameter("page", "query", page), parameter("by", "query", page, style="deepObject")]
    form = body("application/x-www-form-urlencoded", note=TEXT)
    rows = {"content": {"application/json": {"schema": tags}}}
    server = api(
        {"/a": {"get": {"parameters": listed}, "put": {"requestBody": form}}}
        | {"/c": {"get": {"parameters": [parameter("guest_id", "path")]}}}
        | {"/b": {"post": {"requestBody": rows}, "put": {"requestBody": body("image/png")}}}
    )
    kit = await domain(openapi=[server.spec])
    assert "get_c: left out, as its parameter 'guest_id' has no place" in caplog.text
    await kit.run("get_a", tag=["x", "y"], ids=["1", "2"], size=5, by={"size": 1})
    await kit.run("put_a", note="a&b=c")
    await kit.run("post_b", body=["x"])
    read, put, post = server.requests[1:]
    assert unquote(read.path) == "/a?tag=x&tag=y&ids=1,2&size=5&by[size]=1"
    assert "Idempotency-Key" not in read.headers
    assert (put.body, post.body) == (b"note=a%26b%3Dc", b'["x"]')
    assert "put_b" not in kit.tools and "put_b: left out, as its body is image/png" in caplog.text


async def test_secrets_go_to_no_other_host(domain, api, scripted):
    other = scripted(lambda _: (200, {}))
    moves = {"/away": f"{other.url}/x", "/near": "/here"}
    paths = {"/away": {"get": {}}, "/near": {"get": {"parameters": [parameter("key", "query")]}}}
    paths["/own"] = {"get": {"servers": [{"url": other.url}]}}

    def answer(sent):
        if sent.path in moves:
            return 307, b"", {"Location": moves[sent.path]}
        return 200, sent.headers["X-Key"] == "k-secret"

    server = api(paths, answer, servers=[{"url": other.url}, {"url": "/"}])
    kit = await domain(openapi=[server.spec])
    assert await kit.run("get_near") == "true" and "get_own" not in kit.tools
    with pytest.raises(ToolError, match="307"):
        await kit.run("get_away")

    elsewhere = api(paths, servers=[{"url": other.url}])
    assert "Name the API as `url`" in (await domain(openapi=[elsewhere.spec])).missing
    moved = scripted(lambda _: (302, b"", {"Location": other.url}))
    assert "302" in (await domain(openapi=[{"spec": moved.url, "headers": KEY}])).missing
    assert not other.requests

    kit = await domain(openapi=[elsewhere.spec | {"url": f"{other.url}/v2?key=${{KEY}}"}])
    await kit.run("get_near")
    assert not kit.tools["get_near"].parameters["properties"]
    assert "X-Key" not in elsewhere.requests[-1].headers  # it only holds the document
    assert [each.path for each in other.requests] == ["/v2/near?key=k-secret"]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ((204, b""), '{"status":204}'),
        ((303, b"", {"Location": "/receipt"}), '{"status":303}'),
        ((200, b"%PDF", {"Content-Type": "application/pdf"}), "[application/pdf, 4 bytes]"),
        ((401, "Bad key k-secret"), ToolError('HTTP 401: "Bad key [secret]"')),
        ((301, b"", {"Location": "/pay/"}), MayHaveRun("HTTP 301: Moved Permanently")),
        ((500, b"Oops"), MayHaveRun("HTTP 500: Oops")),
    ],
)
async def test_a_write_is_sent_once_and_its_answer_is_told_truly(domain, api, answer, outcome):
    server = api({"/pay": {"post": {}}}, lambda _: answer)
    kit = await domain(openapi=[server.spec])
    try:
        result = await kit.run("post_pay")
    except ToolError as error:
        result = error
    assert repr(result) == repr(outcome) and len(server.requests) == 2


async def test_one_customers_cookie_is_not_sent_for_the_next(domain, api):
    server = api({"/a": {"get": {}}}, lambda _: (200, {}, {"Set-Cookie": "session=g1"}))
    kit = await domain(openapi=[server.spec])
    await kit.run("get_a"), await kit.run("get_a")
    assert "Cookie" not in server.requests[-1].headers
    server.shutdown(), server.server_close()
    with pytest.raises(NotSent, match="unreachable"):
        await kit.run("get_a")


YAML = """\
openapi: 3.0.0
servers:
  - url: http://127.0.0.1:{port}/v1
    variables: {port: {default: 9}}
paths:
  /stays:
    parameters: [{$ref: "#/components/parameters/Country"}]
    post:
      operationId: add stay
      summary: Añade una estancia.
      requestBody: {$ref: "#/components/requestBodies/Stay"}
    get:
      parameters: [{$ref: "common.yaml#/Page"}]
components:
  parameters:
    Country: {name: country, in: query, required: true, schema: {type: string, enum: [ES, NO]}}
  requestBodies:
    Stay: {content: {application/json: {schema: {$ref: "#/components/schemas/Stay"}}}}
  schemas:
    Stay:
      allOf:
        - required: [id, on]
          properties:
            id: {type: string, readOnly: true}
            on: {type: string, default: 2031-05-04}
        - properties:
            nights: {type: integer, nullable: true, minimum: 0, exclusiveMinimum: true}
            after: {$ref: "#/components/schemas/Stay"}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_yaml_file_with_references(domain, encoding, caplog):
    Path("api.yaml").write_text(YAML, encoding, newline="\r\n")
    kit = await domain(openapi=["api.yaml"])
    tool = kit.tools["add_stay"]
    assert tool.description == "Añade una estancia."
    assert tool.parameters["required"] == ["country", "on"]
    assert tool.parameters["properties"] == {
        "country": {"type": "string", "enum": ["ES", "NO"]},
        "on": {"type": "string", "default": "2031-05-04"},
        "nights": {"type": ["integer", "null"], "minimum": 0},
        "after": {},
    }
    assert "get_stays: left out, as the reference common.yaml" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ('{"swagger": "2.0"}', "not OpenAPI 3"),
        ("<html>Docs</html>", "not OpenAPI 3"),
        ('{"openapi": "3.1.0", "paths": {', "line 1"),
        ("openapi: 3.1.0\npaths: {}", "Name the API as `url`"),
    ],
)
async def test_a_bad_document_is_named(domain, text, cause):
    if text:
        Path("api.json").write_text(text)
    missing = (await domain(openapi=["api.json"])).missing
    assert "api.json" in missing and cause in missing


def test_doctor_says_what_each_tool_needs_and_can_reach(telco):
    page = (Path(__file__).parents[2] / "docs/tools.md").read_text()
    table = page.split("```toml\n")[1].split("```")[0].replace("http://127.0.0.1:8000", telco)
    table = table.replace("[domains.support]", '[domains.support]\nprompt = "frugal.toml"')

    def doctor(settings):
        Path("frugal.toml").write_text(settings)
        result = CliRunner().invoke(build(), ["doctor"], catch_exceptions=False)
        return result.exit_code, re.sub(r":\d+ #\w+", "", result.stdout).splitlines()

    shown = re.findall(r"(?m)^(?:ok|warn) +support .*", re.sub(r":\d+ #\w+", "", page))
    code, lines = doctor(table)
    assert code == 0 and len(shown) > 3 and set(shown) <= set(lines)
    assert "ok    shop  refund_order: Python; needs customer; bound by its session" in lines
    code, lines = doctor(table.replace("delete_account", "delete_acount"))
    assert code == 1 and any(re.match("fail.*delete_acount", each) for each in lines)
