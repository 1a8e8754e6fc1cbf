"""A provider on a loopback port that follows a script, and is the stand-in once that runs out."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
import pytest

from frugal.cost import ledger
from frugal.cost.meter import Payer
from frugal.models.client import Models
from frugal.settings import Settings
from frugal.storage.database import Database
from frugal.testing import StandIn
from frugal.testing.server import Served

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


class Wire(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.stand_in = StandIn(lambda _: {"role": "assistant", "content": "Hello there."})
        self.script, self.requests, self.headers, self.paths = deque(), [], [], []
        self.closing = threading.Event()

    def handle_error(self, *_):
        """The client hung up."""

    def says(self, message, usage=USAGE, finish="stop"):
        self.sends({"choices": [{"message": message, "finish_reason": finish}], "usage": usage})

    def sends(self, body, status=200, **headers):
        self.script.append(Served(orjson.dumps(body), status, headers))

    def refuses(self, status, message, times=1, code=None, **headers):
        for _ in range(times):
            self.sends({"error": {"message": message, "code": code}}, status, **headers)

    def streams(self, *events, **headers):
        content = "".join(map(_event, events)).encode()
        self.script.append(Served(content, 200, {"content-type": "text/event-stream", **headers}))

    def hangs(self):
        self.script.append(Served(b"", seconds=30))

    def demands(self, holds, complaint):
        """The last scripted reply is given only to a request that `holds`."""
        reply = self.script.pop()
        refusal = Served(orjson.dumps({"error": {"message": complaint}}), 400)
        self.script.append(lambda request: reply if holds(request) else refusal)

    @property
    def models(self):
        return [request["model"] for request in self.requests]


def _event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {'[DONE]' if data == 'done' else json.dumps(data)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        wire, content = self.server, self.rfile.read(int(self.headers["content-length"]))
        wire.requests.append(orjson.loads(content))
        wire.headers.append({name.lower(): value for name, value in self.headers.items()})
        wire.paths.append(self.path)
        served = wire.script.popleft() if wire.script else wire.stand_in.respond(self.path, content)
        if callable(served):  # a strict server: it looks at the request before it answers
            served = served(wire.requests[-1])
        wire.closing.wait(served.seconds)
        self.send_response_only(served.status)
        for header in served.headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(served.content)


@pytest.fixture
def wire(monkeypatch):
    with Wire() as server:
        threading.Thread(target=server.serve_forever, args=[0.002]).start()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "openai-secret")
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
async def connect(wire, settings):
    """Models from TOML-like tables. Every endpoint, a preset's too, is pointed at the wire."""
    made = []

    def make(base=settings, budget=(), shops=(), given=None, **models):
        tables = {"models": {"backoff": 0} | models, "budget": dict(budget), "shops": dict(shops)}
        own = Settings(home=base.home, database_url=base.database_url, **tables)
        db = Database(own.database)
        made.append((each := Models(own, db, StandIn, given), db))
        for endpoint in each.endpoints:
            endpoint.url = endpoint.url if endpoint.given else wire.url
        return each

    yield make
    for each, db in made:
        await each.aclose()
        db.close()


@pytest.fixture
def payer():
    return Payer("shop", "thread", tier="cheap")


@pytest.fixture
def ask(payer):
    async def call(models, role="cheap", messages=None, on=payer, **options):
        messages = messages or [{"role": "user", "content": "Hi"}]
        return await models.complete(role, messages, on, purpose="agent", **options)

    return call


TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}


@pytest.fixture
def tool_loop(ask):
    """Two steps of one turn. Gives both replies."""

    async def run(models, role="strong", **options):
        messages = [{"role": "system", "content": "Policy"}, {"role": "user", "content": "Hi"}]
        first = await ask(models, role, messages, tools=[TOOL], **options)
        stored = orjson.loads(orjson.dumps(first.message))
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": "42"}
            for call in stored["tool_calls"]
        ]
        return first, await ask(
            models, role, [*messages, stored, *results], tools=[TOOL], **options
        )

    return run


@pytest.fixture
def entries(db):
    """The ledger's rows for calls that were billed."""

    def read():
        with db.begin() as connection:
            return connection.execute(ledger.calls.select().filter_by(billed=True)).all()

    return read
