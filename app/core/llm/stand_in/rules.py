"""How the stand-in answers what no domain's rules claim."""

from typing import Any

from app.core.messages import Message, text_of


def reply(request: dict[str, Any]) -> Message:
    return {"role": "assistant", "content": text_of(request["messages"][-1])[:200]}
