"""Reading ahead in `create_agent`: a guess is a tool call that the agent runs like any other."""

import inspect
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from frugal.learning.reads import Read
from frugal.messages import new_call_id

GUESS = "RdAh"  # starts the id of a call that code made; Mistral allows nine letters and digits


def asking_for(read: Read) -> AIMessage:
    call = {"id": GUESS + new_call_id()[len(GUESS) :], "name": read.tool, "args": read.arguments}
    return AIMessage("", tool_calls=[call], response_metadata={"frugal": read.meta})


def knows_the_customer(tool: BaseTool) -> bool:
    """Whether it is a Python function that takes LangChain's `runtime` or `config`. An MCP
    adapter's function takes them too, but its server does not, and its schema is a dict."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if function is None or isinstance(tool.args_schema, dict):
        return False
    return bool({"runtime", "config"} & (inspect.signature(function).parameters.keys() - tool.args))


def failure_of_guess(call: str, error: Exception) -> ToolMessage:
    """A read that code guessed at must not end the run by failing. Other failures are raised."""
    if not call.startswith(GUESS) or isinstance(error, GraphBubbleUp):
        raise error
    return ToolMessage(type(error).__name__, tool_call_id=call, status="error")


def failed_guess(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """The last two messages, if they are a read that nobody asked for, and its failure."""
    last: Any = messages[-1] if messages else None
    is_guess = isinstance(last, ToolMessage) and last.tool_call_id.startswith(GUESS)
    return messages[-2:] if is_guess and last.status == "error" else ()
