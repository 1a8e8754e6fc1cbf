import copy
import json
import os

import pytest

from frugal.calls import before_call
from frugal.context import tokens
from frugal.context.engine import Engine, empty_context
from frugal.context.recall import RECALL_SCHEMA
from frugal.messages import text_of
from frugal.rates import Rates, Reader
from frugal.settings.context import ContextSettings


@pytest.fixture(autouse=True)
def exact_if_at_hand():
    if os.getenv("TIKTOKEN_CACHE_DIR"):
        tokens.load()


class Thread:
    """Drives the engine as the graph does, and checks every request as a strict provider would."""

    policy = "Answer from the tools' results only."
    cached, uncached, cheap = Rates(2.5, 0.1, 10), Rates(2, 2, 8), Rates(0.1, 0.1, 0.5)

    def __init__(self, rates=uncached, marks=None, policy=policy, **settings):
        self.settings, self.rates, self.policy = ContextSettings(**settings), rates, policy
        ranked = frozenset({"search"})
        self.engine = Engine(self.settings, policy, [RECALL_SCHEMA], ranked, marks or {})
        self.transcript, self.context, self.summaries, self.now = [], empty_context(), [], 0

    async def summarise(self, request):
        self.summaries.append(request[-1]["content"])
        return f"Summary {len(self.summaries)}."

    def add(self, role, content, **more):
        self.transcript.append({"role": role, "content": content, **more})
        return self

    def use(self, name, arguments, *results):
        ids = [f"call_{len(self.transcript)}_{n}" for n in range(len(results))]
        function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
        calls = [{"id": each, "type": "function", "function": function} for each in ids]
        self.add("assistant", None, tool_calls=calls)
        for each, result in zip(ids, results, strict=True):
            content = result if isinstance(result, str) else json.dumps(result)
            self.add("tool", content, tool_call_id=each)
        return self

    async def send(self, idle=0, window=None, reader="model", proposal=""):
        self.now += idle
        reader = Reader(reader, self.rates, self.now)
        old, new = self.context, self.transcript[self.context["taken"] :]
        before = copy.deepcopy((old, new))
        context = await self.engine.compress(
            old,
            new,
            reader,
            summary_rates=self.cheap,
            summarise=self.summarise,
        )
        prepared = before_call(
            self.engine, self.engine.truncate(context, window=window), reader, None, proposal
        )
        self.context = json.loads(json.dumps(prepared.context))
        assert (old, new) == before
        assert self.context["seen"] == len(self.transcript)
        self.request = prepared.messages
        self.check(window or self.settings.window)
        return "\n".join(map(text_of, self.request))

    async def chat(self, turns, words=70):
        for _ in range(turns):
            await self.add("user", "The weather here is odd.").send()
            self.add("assistant", f"So I hear. {'wind ' * words}")

    def check(self, window):
        roles = [message["role"] for message in self.request]
        assert roles[:2] == ["system", "user"] and roles.count("system") == 1
        assert roles[-1] != "assistant"
        assert self.request[0]["content"] == self.policy
        waiting = []
        for message in self.request:
            assert not {"meta", "date", "pinned"} & message.keys()
            if message["role"] == "tool":
                waiting.remove(message["tool_call_id"])
                continue
            assert not waiting and (message["content"] or message["tool_calls"])
            for call in message.get("tool_calls", ()):
                assert isinstance(json.loads(call["function"]["arguments"]), dict)
                waiting.append(call["id"])
        assert not waiting
        assert sum(map(tokens.message_tokens, self.request)) <= window


@pytest.fixture
def thread():
    return Thread


@pytest.fixture
def rows():
    return [{"id": f"P{90000 + n}", "title": f"lamp {n}", "price": n + 0.5} for n in range(1, 31)]
