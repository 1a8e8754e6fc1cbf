"""Bills each model call made under the middleware, whichever model a later middleware chose."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from frugal.calls import Prepared
from frugal.cost import caching, prices
from frugal.cost.meter import Meter, add, charge_reply
from frugal.cost.usage import usage_of
from frugal.models.convert import plain
from frugal.rates import Rates
from frugal.settings.context import ContextSettings
from frugal.settings.models import ModelSettings


class ModelCall(NamedTuple):
    model: str  # as it was asked for, since the user's own prices go by that name
    asked: list[BaseMessage]
    reply: AIMessage


class _Listener(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self.started: dict[UUID, tuple[str, list[BaseMessage]]] = {}
        self.answered: list[ModelCall] = []

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **more: Any
    ) -> None:
        model = (more.get("metadata") or {}).get("ls_model_name") or serialized["id"][-1]
        self.started[run_id] = model, messages[0]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        reply = getattr(response.generations[0][0], "message", None)
        if isinstance(reply, AIMessage):
            self.answered.append(ModelCall(*self.started[run_id], reply))


_listener: ContextVar[_Listener | None] = ContextVar("frugal_model_calls", default=None)
register_configure_hook(_listener, inheritable=True)


@contextmanager
def model_calls() -> Iterator[list[ModelCall]]:
    """The list fills with each call that is answered inside the block."""
    listener = _Listener()
    token = _listener.set(listener)
    try:
        yield listener.answered
    finally:
        _listener.reset(token)


class Billing:
    """Prices, and what each model's usage reports have shown of its provider's cache."""

    def __init__(self, models: ModelSettings, context: ContextSettings) -> None:
        self.models, self.context = models, context
        self._watches: defaultdict[str, caching.CacheWatch] = defaultdict(caching.CacheWatch)
        self._evidence: defaultdict[str, caching.Evidence] = defaultdict(dict)

    def rates(self, model: str) -> Rates:
        """At typical prices, if the model's are unknown."""
        listed = prices.rates(model, self.models) or prices.typical_rates(model)
        return caching.corrected(listed, self._evidence[model], self.context)

    def known_rates(self, model: str) -> Rates | None:
        return prices.rates(model, self.models) and self.rates(model)

    def meter(self, calls: Sequence[ModelCall], purpose: str, tools: Sequence[Any] = ()) -> Meter:
        meter = Meter()
        for model, asked, reply in calls:
            spent = charge_reply(reply, model, purpose, self.models, map(plain, asked), tools)
            meter = add(meter, spent)
        return meter

    def watch(self, thread: Hashable, call: ModelCall, sent: Prepared, opening: bool) -> None:
        if usage := usage_of(call.reply):
            rates, now = self.rates(call.model), sent.reader.now
            seen = self._watches[call.model].see(
                thread, sent.tools, sent.messages, usage, rates, now=now, opening=opening
            )
            self._evidence[call.model] = caching.learn(self._evidence[call.model], seen)
