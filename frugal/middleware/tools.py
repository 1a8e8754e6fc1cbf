"""The agent's tools, and our own. A read ahead is a call that the agent runs like any other."""

import inspect
import re
from collections.abc import Iterable, Sequence
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp

from frugal.context.recall import RECALL_SCHEMA, recall
from frugal.errors import FrugalError, ToolError
from frugal.learning.guesses import ReadTool
from frugal.learning.reads import Read
from frugal.learning.schemas import LOADED, load_tools_schema
from frugal.messages import new_call_id, to_json
from frugal.middleware.transcript import attachments, split
from frugal.models.convert import plain
from frugal.tools.mcp_marks import is_marked_read_only

GUESS = "RdAh"  # starts the id of a call that code made; Mistral allows nine letters and digits


class Traits:
    """What the user has said of the agent's tools, and what their schemas say."""

    def __init__(self, *names: Iterable[str]) -> None:
        listed = (frozenset([each] if isinstance(each, str) else each) for each in names)
        self.ranked, self._read_only, self._public = listed
        self._schemas: dict[str, str] = {}
        self._reads: dict[str, ReadTool] = {}

    def check_names(self, tools: Sequence[Any]) -> None:
        names = [tool.name for tool in tools if isinstance(tool, BaseTool)]
        if unknown := (self.ranked | self._read_only | self._public).difference(names):
            raise FrugalError(
                f"FrugalMiddleware: there is no tool {', '.join(sorted(unknown))} among "
                f"{', '.join(names)}. Mend the name, or list any middleware that hides tools later."
            )

    def schemas(self, tools: Sequence[Any]) -> str:
        """As a JSON list."""
        written = (self._schema(t) if isinstance(t, BaseTool) else to_json(t) for t in tools)
        return f"[{','.join(written)}]"

    def reads(self, tools: Sequence[Any]) -> dict[str, ReadTool]:
        """Those that may be read ahead."""
        names = (getattr(tool, "name", "") for tool in tools)
        return {name: self._reads[name] for name in names if name in self._reads}

    def _schema(self, tool: BaseTool) -> str:
        """Making it takes a millisecond, so each tool is looked at once."""
        if tool.name not in self._schemas:
            schema, is_public = convert_to_openai_tool(tool), tool.name in self._public
            if is_public or tool.name in self._read_only or is_marked_read_only(tool):
                parameters = schema["function"].get("parameters") or {}
                is_unbound = not (is_public or _knows_the_customer(tool))
                self._reads[tool.name] = ReadTool(parameters, is_unbound)
            self._schemas[tool.name] = to_json(schema)
        return self._schemas[tool.name]


def own_tools() -> list[StructuredTool]:
    """`recall` and `load_tools`. The call of the second brings the schemas back by itself."""

    def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> Any:
        _, transcript = split(runtime.state["messages"])
        try:
            text = recall(list(map(plain, transcript)), **arguments)
        except ToolError as error:
            return str(error)
        read = re.match(r"\[message (\d+), (?:user|tool)\]", text)
        blocks = attachments(transcript[int(read[1])]) if read else []
        return [{"type": "text", "text": text}, *blocks] if blocks else text

    tools = (RECALL_SCHEMA["function"], run), (load_tools_schema()["function"], lambda **_: LOADED)
    return [StructuredTool(**f, args_schema=f["parameters"], func=func) for f, func in tools]


def asking_for(read: Read) -> AIMessage:
    call = {"id": GUESS + new_call_id()[len(GUESS) :], "name": read.tool, "args": read.arguments}
    return AIMessage("", tool_calls=[call], response_metadata={"frugal": read.meta})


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


def _knows_the_customer(tool: BaseTool) -> bool:
    """Whether it is a Python function that takes LangChain's `runtime` or `config`. An MCP
    adapter's function takes them too, but its server does not, and its schema is a dict."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if function is None or isinstance(tool.args_schema, dict):
        return False
    return bool({"runtime", "config"} & (inspect.signature(function).parameters.keys() - tool.args))
