"""The gate on `langgraph dev`. `make test-server` covers the rest of it, on both servers."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from langgraph_sdk import get_sync_client
from typer.testing import CliRunner

from bench.cluster import ROOT
from frugal.cli import build
from frugal.conversations import threads
from frugal.session import Identity

HELLO = {"messages": "hello"}


def test_a_developer_needs_no_token_and_sees_the_meter(server, person, frugal, monkeypatch):
    developer = get_sync_client(url=server.url, api_key=None)
    graphs = json.loads((ROOT / "langgraph.json").read_text())["graphs"]
    assert {each["graph_id"] for each in developer.assistants.search()} == set(graphs)
    thread = developer.threads.create()["thread_id"]
    values = developer.runs.wait(thread, "agent", input={"messages": "Show me my order 1009"})
    assert "SF1407990385017" in values["messages"][-1]["content"]
    assert values["route"]["tier"] and "meter" in developer.threads.get_state(thread)["values"]
    developer.runs.wait(other := developer.threads.create()["thread_id"], "hotel", input=HELLO)
    assert (
        person(shop="sample", staff="a").call(f"/api/staff/thread?thread={other}").json()["domain"]
        == "hotel"
    )

    def status(path, **headers):
        return httpx.get(server.url + path, headers=headers).status_code

    studio = {"origin": "https://smith.langchain.com", "x-auth-scheme": "langsmith"}
    assert status(f"/threads/{thread}/state", **studio) == 200
    as_demo = f"Bearer {person('demo', 'sample').token()}"
    assert status(f"/threads/{thread}/state", authorization=as_demo) == 404
    assert status("/api/staff/queue", authorization=as_demo) == 403
    assert status("/api/me", origin="https://shop.example") == 401
    assert status("/api/me", host="tunnel.example") == 401
    assert status("/api/me", authorization="Bearer wrong") == 401

    monkeypatch.setenv("FRUGAL_HOME", str(server.folder / ".frugal"))
    assert frugal("forget", "--customer", "demo", "--server", server.url).returncode == 0
    assert status(f"/threads/{thread}/state", **studio) == 404


def test_a_token_runs_only_its_own_business_s_domain(server, person):
    def allowed(who):
        trading = next(
            e for e in who.call("/assistants/search", {}).json() if e["graph_id"] == "trading"
        )
        names = {each: each for each in ("trading", "hotel", "agent")}
        names |= {"by id": trading["assistant_id"], "in capitals": trading["assistant_id"].upper()}
        passed = []
        for label, name in names.items():
            who.thread = str(uuid.uuid4())
            status = who.run("hello", name).status_code
            assert status in (200, 403, 404)
            passed += [label] * (status == 200)
        return passed

    assert allowed(person()) == ["agent"]
    assert allowed(person(shop="fund")) == ["trading", "by id"]
    assert allowed(person(shop="hotel")) == ["hotel"]
    assert allowed(person(shop="sample")) == ["trading", "hotel", "agent", "by id"]
    claiming = person(shop="inn")
    claiming.claims.domain = "hotel"
    assert allowed(claiming) == ["hotel"]
    # A business that was trading before tokens or settings could say so goes on as it was.
    with server.db.begin() as connection:
        threads.create(connection, Identity("broker", "c"), "old", "trading")
    assert allowed(person(shop="broker")) == ["trading", "by id"]


@pytest.mark.parametrize(
    "query", ["shop=closed", "shop=made-up&graph=hotel", "shop=tea&graph=hotel", ""]
)
def test_visitors_come_only_where_they_are_allowed(server, query):
    assert httpx.post(f"{server.url}/api/visit?{query}").status_code == 401


def test_a_visitor_reaches_nobody_s_records(server, person):
    customer, stranger = person(shop="tea"), server.visitor("tea")
    customer.say(f"where is order {customer.buy()}?")
    stranger.say(f"where is order {customer.order}?", f"refund order {customer.order}")
    told = " ".join(stranger.said("assistant")).lower()
    assert "sign in" in told and "delivered" not in told and not stranger.statuses()
    for other in customer, server.visitor("tea").say("hello"):
        assert stranger.call(f"/api/messages?thread={other.thread}").status_code == 404
        assert stranger.call("/api/read", {"thread": other.thread, "to": 1}).status_code == 404
        assert (
            stranger.call("/api/rate", {"thread": other.thread, "message": "1"}).status_code == 404
        )
    assert len(stranger.call("/api/threads?domain=shop").json()["threads"]) == 1
    assert stranger.run("hello", "trading").status_code == 403
    assert stranger.call("/api/staff/inbox").status_code == 403


def test_visitors_cannot_run_up_the_bill(server, person):
    def statuses(who, times):
        body = {"assistant_id": "agent", "input": HELLO}
        return [who.call("/runs", body).status_code for _ in range(times)]

    first = server.visitor("tea")
    assert first.run("x" * 2001).status_code == 413
    assert statuses(first, 12) == [200] * 10 + [429] * 2

    # One address has a quarter of the shop's twelve, however many sessions it starts.
    def visitor(address):
        return server.visitor("small", address=address)

    assert statuses(visitor("2001:db8::1"), 2) == [200, 200]
    assert statuses(visitor("2001:db8::2"), 2) == [200, 429]
    for number in range(3):
        assert statuses(visitor(f"192.0.2.{number}"), 4) == [200, 200, 200, 429]
    late = visitor("192.0.2.9")
    assert statuses(late, 1) == [429]
    assert "staff" in late.say("I want to talk to a person", "It is broken").said("assistant")[0]
    assert statuses(person(shop="small"), 1) == [200]


def test_the_server_s_copy_of_a_run_holds_no_card_number(person):
    customer = person().say("My card is 4111 1111 1111 1111")
    stored = [
        customer.call(f"/threads/{customer.thread}/{each}").text for each in ("runs", "history")
    ]
    assert all("My card is" in each and "4111 1111" not in each for each in stored)


def test_forget_says_what_a_server_keeps_and_then_erases_it(server, person, monkeypatch):
    def forget(*options):
        who = "--shop", gone.claims.shop, "--customer", gone.claims.customer
        command = build(), ["forget", *who, *options]
        with ThreadPoolExecutor() as aside:  # Playwright may have this thread's event loop
            return aside.submit(CliRunner().invoke, *command, catch_exceptions=False).result()

    def files_with(word):
        files = (each for each in server.folder.glob(".[fl]*/*") if each.is_file())
        return {each.parent.name for each in files if word in each.read_bytes()}

    monkeypatch.setenv("FRUGAL_HOME", str(server.folder / ".frugal"))
    gone, kept = person().say("Is zanzibar far?", "hello"), person().say("Is quokka tea good?")
    assert "remains in the server's checkpoints" in forget().stderr
    assert "remains" not in forget("--server", server.url).stderr
    assert files_with(b"quokka") == {".frugal", ".langgraph_api"} and not files_with(b"zanzibar")
    assert len(kept.say("hello").said()) == 2


def test_a_page_s_files_are_cached_only_under_their_own_version(server):
    page = server.http.get("/chat")
    folder = re.search(r'src="(static/\w+)/chat/main.js"', page.text)[1]
    script = server.http.get(f"/{folder}/chat/main.js")
    stale = server.http.get(f"/{folder}0/chat/main.js")
    caching = [each.headers["cache-control"] for each in (page, script, stale)]
    assert caching == ["no-cache", "max-age=31536000, immutable", "no-store"]
