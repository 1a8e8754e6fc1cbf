import gc
import json
import os
import sys

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from frugal.actions import claims
from frugal.context import tokens
from frugal.conversations import retention
from frugal.conversations.threads import listing
from frugal.messages import tool_call
from frugal.session import Identity
from frugal.settings import Settings
from frugal.storage import transcript
from frugal.storage.database import Database
from frugal.testing import Chat
from frugal.testing.rules import about_action
from frugal.turn.local import open_agent

pytest_plugins = ["tests.prepared", "tests.processes"]

# Some images forbid bytecode files, and then every worker and process compiles everything anew.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# No test speaks TLS, and each HTTP client would take 50 ms to read the system's certificates.
os.environ.pop("SSL_CERT_FILE", None)
os.environ.setdefault("SSL_CERT_DIR", "/etc/ssl/certs")  # a folder is read only when needed
gc.set_threshold(50_000)  # at Python's 700, collecting takes a tenth of the run

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # the imported modules stay, so no collection need look at them


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No key, endpoint, `.env` or settings file of the developer's can reach a test."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name.startswith(("FRUGAL_", "LANGSMITH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FRUGAL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    if not os.getenv("TIKTOKEN_CACHE_DIR"):
        monkeypatch.setattr(tokens, "_fetch_once", lambda: None)  # estimate, rather than download


@pytest.fixture
def settings(request, tmp_path):
    """`@pytest.mark.settings(...)` changes them."""
    changes = request.node.get_closest_marker("settings")
    values = {"home": tmp_path / "home", "models": {"backoff": 0}}
    return Settings(**values | (changes.kwargs if changes else {}))


@pytest.fixture
def db(settings):
    database = Database(settings.database)
    yield database
    database.close()


@pytest.fixture
def any_db(any_settings):
    database = Database(any_settings.database)
    yield database
    database.close()


@pytest.fixture
async def agent(settings):
    """The graph on the sample shop."""
    async with open_agent(settings) as opened:
        opened.kit.prepare("sample")
        yield opened


@pytest.fixture
def say(agent):
    """Send a customer's message, and get the turn's report."""

    async def send(text, thread="t", customer="demo", shop="sample", **options):
        return await agent.chat(text, Identity(shop, customer), thread, **options)

    return send


@pytest.fixture
def forget():
    """Erase a customer's threads, as `frugal forget` does, and give their names."""

    async def erase(agent, shop, customer):
        names = [each["thread"] for each in await agent.kit.db.run(listing, shop, customer)]
        await retention.erase(agent.kit.db, shop, names, agent.delete_checkpoints)
        return names

    return erase


async def latest(agent, kind):
    """The messages of one kind in the usual thread, newest first."""
    stored = await agent.kit.db.run(transcript.read, "sample", "t")
    return [each for each in reversed(stored) if transcript.kind_of(each) == kind]


class Script:
    """Plays the model. Each step is a reply's text, or one or more `(tool, arguments)` calls."""

    def __init__(self):
        self.steps, self.requests, self.side_requests = [], [], []
        self.verdict = '{"approve": true, "reason": "It matches the request."}'
        self.summary = "SUMMARY-TEXT"
        self.checked, self.is_true = [], lambda reply: True  # replies that may claim an action

    def then(self, *steps):
        self.steps += steps

    def __call__(self, request):
        system, last = (request["messages"][at]["content"] for at in (0, -1))
        if system == claims.INSTRUCTIONS:
            self.checked.append(json.loads(last))
            word = "yes" if self.is_true(self.checked[-1]["reply"]) else "no"
            return {"role": "assistant", "content": word}
        if not request.get("tools"):
            self.side_requests.append(request)
            if said := Chat(request).reply(about_action):
                return said
            is_check = '"approve"' in system
            return {"role": "assistant", "content": self.verdict if is_check else self.summary}
        self.requests.append(request)
        step = self.steps.pop(0) if self.steps else "Noted."
        if isinstance(step, str):
            return {"role": "assistant", "content": step}
        calls = [tool_call(*call) for call in (step if isinstance(step, list) else [step])]
        return {"role": "assistant", "content": None, "tool_calls": calls}

    @property
    def last_result(self):
        return [m for m in self.requests[-1]["messages"] if m["role"] == "tool"][-1]["content"]


@pytest.fixture
def script():
    return Script()


@pytest.fixture
def model(agent, script):
    agent.kit.models.provider.rules = script
    return script
