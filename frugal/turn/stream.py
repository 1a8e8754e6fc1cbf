"""Streams a reply to the customer."""

import time
import uuid
from typing import Any

from langchain_core.messages import AIMessageChunk
from langgraph.config import get_config
from langgraph.graph.message import push_message
from langgraph.pregel._messages import StreamMessagesHandler, StreamMessagesHandlerV2

# Each event costs the server CPU, so words that arrive within this time share one.
GATHER_SECONDS = 0.1


class ReplyStream:
    """The reply's words as they come, and nothing else of the model's: no name and no usage."""

    def __init__(self) -> None:
        self.id, self._sent, self._held, self._sent_at = uuid.uuid4().hex, "", "", 0.0
        handlers = getattr(get_config().get("callbacks"), "handlers", ())
        self._listeners = [each for each in handlers if isinstance(each, StreamMessagesHandler)]

    def has_listener(self) -> bool:
        return bool(self._listeners)

    def send(self, text: str | None) -> None:
        """None means that the attempt has failed, and any more text starts a new message."""
        if text is None:
            self.finish()
            self.id = uuid.uuid4().hex  # so that the next attempt shows as a new message
        else:
            self._held += text
            if time.monotonic() - self._sent_at >= GATHER_SECONDS:
                self._flush()

    def finish(self) -> None:
        self._flush()
        if self._sent:
            self._emit(
                "content-block-finish", index=0, content={"type": "text", "text": self._sent}
            )
            self._emit("message-finish")
        self._sent = ""

    def _flush(self) -> None:
        if text := self._held:
            push_message(AIMessageChunk(content=text, id=self.id), state_key=None)
            if not self._sent:
                self._emit("message-start", role="ai", id=self.id)
                self._emit("content-block-start", index=0, content={"type": "text", "text": ""})
            self._emit("content-block-delta", index=0, delta={"type": "text-delta", "text": text})
            self._sent, self._held, self._sent_at = self._sent + text, "", time.monotonic()

    def _emit(self, event: str, **fields: Any) -> None:
        """The protocol that `useStream` speaks drops what `push_message` sends. It takes only the
        events of a chat model, so the reply is given to it as those."""
        run = uuid.UUID(self.id)
        for listener in self._listeners:
            if isinstance(listener, StreamMessagesHandlerV2):
                listener.on_chat_model_start({}, [], run_id=run, metadata=get_config()["metadata"])
                listener.on_stream_event({"event": event, **fields}, run_id=run)
