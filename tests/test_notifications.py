"""Notifications, sent to a real HTTP receiver."""

import base64
import hmac
import json
import logging
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

from frugal import notifications
from frugal.actions import tickets
from frugal.cli import build
from frugal.errors import FrugalError
from frugal.locales import Locales
from frugal.notifications import Notifier, outbox
from frugal.session import Identity
from frugal.settings import Settings
from frugal.turn.local import open_agent

A_PERSON, DEMO = "I want to talk to a person", Identity("sample", "demo")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(notifications, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(notifications, "LONGEST_PAUSE", 0.01)


@pytest.fixture
def receiver():
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            status = server.statuses.pop(0) if server.statuses else 200
            server.tries.append((self.headers, body))
            server.may_answer.wait(10)
            if status == 200:
                server.events.put(json.loads(body))
            self.send_response_only(status)
            self.send_header("location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.tries, server.statuses = queue.Queue(), [], []
        server.may_answer = threading.Event()
        server.may_answer.set()
        server.url = f"http://127.0.0.1:{server.server_port}/key-123"
        server.next = lambda: server.events.get(timeout=20)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def notifying(settings, *addresses, **shop):
    shops = {"sample": {"notify": addresses, **shop}}
    places = {"home": settings.home, "database_url": settings.database_url}
    return Settings(**places, shops=shops, public_url="https://agent.example/")


def queued(db):
    with db.begin() as connection:
        return connection.execute(outbox.select()).all()


async def test_a_hand_off_is_signed_and_does_not_wait_for_the_receiver(
    settings, receiver, monkeypatch
):
    monkeypatch.setenv("FRUGAL_NOTIFY_SECRET", "shared")
    monkeypatch.setenv("HOOK", receiver.url)
    receiver.may_answer.clear()
    async with open_agent(notifying(settings, "${HOOK}", language="zh")) as agent:
        for text in "zanzibar", A_PERSON, A_PERSON:
            await agent.chat(text, DEMO, "t 1")
        assert receiver.events.empty()
        receiver.may_answer.set()
    assert receiver.next() == {
        "shop": "sample",
        "kind": "hand_off",
        "text": "店铺 sample：有客户在等待人工客服。",
        "link": "https://agent.example/desk?folder=hand_offs&thread=t+1",
    }
    [(headers, body)] = receiver.tries
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = base64.b64encode(hmac.digest(b"shared", signed, "sha256")).decode()
    assert headers["webhook-signature"] == f"v1,{expected}"


async def test_only_what_still_waits_is_told_once_more(settings, receiver, db):
    async with open_agent(notifying(settings, receiver.url)) as agent:
        for thread in "closed", "waits":
            await agent.chat(A_PERSON, DEMO, thread)
        await db.run(tickets.close, "sample", "closed", "staff:one")
        assert "still" not in receiver.next()["text"] + receiver.next()["text"]
        await db.run(
            lambda each: each.execute(outbox.update().where(outbox.c.tries == 0), {"due": 0})
        )
    reminder = receiver.next()
    assert "still waiting" in reminder["text"] and reminder["link"].endswith("=waits")
    assert receiver.events.empty() and not queued(db)


def test_an_event_outlasts_a_dead_sender_and_a_receiver_that_is_down(
    settings, db, receiver, monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    settings, receiver.statuses = notifying(settings, receiver.url), [500, 302]
    dead = Notifier(db, settings, Locales())
    dead.close()
    with db.begin() as connection:
        notifications.queue(connection, settings, "sample", "approval", thread="t")
    with monkeypatch.context() as patch:
        patch.setattr(notifications, "LEASE_SECONDS", 0.05)
        assert dead._claim()
    living = Notifier(db, settings, Locales())
    assert receiver.next()["kind"] == "approval"
    living.close()
    assert len(receiver.tries) == 3 and len({each["webhook-id"] for each, _ in receiver.tries}) == 1
    assert "HTTP 500" in caplog.text and "key-123" not in caplog.text and not queued(db)


def test_several_senders_send_each_event_once(any_settings, any_db, receiver):
    settings = notifying(any_settings, receiver.url)
    with any_db.begin() as connection:
        for number in range(12):
            notifications.queue(connection, settings, "sample", "near", str(number))
    senders = [Notifier(any_db, settings, Locales()) for _ in range(3)]
    texts = [receiver.next()["text"] for _ in range(12)]
    for each in senders:
        each.close()
    assert len(set(texts)) == len(receiver.tries) == 12


async def test_the_budget_s_webhook_gets_only_the_budget_s_alerts(settings, receiver):
    budget = {"day_usd": 0, "webhook": receiver.url}
    async with open_agent(notifying(settings, budget=budget)) as agent:
        for text in "Tell me a story", "Tell me another story", A_PERSON:
            await agent.chat(text, DEMO, "t")
    alert = receiver.next()
    assert (alert["kind"], alert["link"]) == ("limit", "https://agent.example/desk?view=spend")
    assert receiver.events.empty()


def test_any_other_address_goes_through_apprise(settings, receiver):
    def send(address):
        notifications.send(settings, address, "1", "sample", "test", "Hello", {"thread": "t"})

    send(receiver.url.replace("http", "json"))
    event = receiver.next()
    assert event["title"] == "Hello" and event["message"].endswith("/desk?thread=t")
    for address, cause in ("nothing://x", "does not know"), ("${UNSET_HOOK}", "not set"):
        with pytest.raises(FrugalError, match=cause):
            send(address)


def test_doctor_sends_a_test_to_each_address(receiver):
    receiver.statuses = [200, 404]
    Path("frugal.toml").write_text(f'[shops.tea]\nnotify = ["{receiver.url}", "{receiver.url}2"]')
    result = CliRunner().invoke(build(), ["doctor"], catch_exceptions=False)
    assert receiver.next()["kind"] == "test" and result.exit_code == 1
    assert "ok    tea  notify 1" in result.stdout and "key-123" not in result.stdout
    assert "fail  tea  notify 2: The receiver answered HTTP 404" in result.stdout


def test_senders_that_start_together_sign_with_one_secret(tmp_path):
    homes = [Settings(home=tmp_path / str(number // 4)) for number in range(400)]
    with ThreadPoolExecutor(4) as pool:
        secrets = list(pool.map(Settings.secret, homes))
    assert secrets == [each.secret() for each in homes]
