"""Hears each model call made under the middleware, whichever model a later middleware chose."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tracers.context import register_configure_hook

# The model as it was asked for, since the user's own prices go by that name; its input; its reply.
ModelCall = tuple[str, list[BaseMessage], AIMessage]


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

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id in self.started:
            self.answered.append((*self.started[run_id], response.generations[0][0].message))


_listener: ContextVar[_Listener | None] = ContextVar("frugal_model_calls", default=None)
register_configure_hook(_listener, inheritable=True)


@contextmanager
def model_calls() -> Iterator[list[ModelCall]]:
    """The list fills with each call that is answered inside the block."""
    token = _listener.set(listener := _Listener())
    try:
        yield listener.answered
    finally:
        _listener.reset(token)
