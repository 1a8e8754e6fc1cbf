"""A domain's tools, by name, and how a Python function or a LangChain tool becomes one."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar, overload

from anyio import to_thread
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from frugal.errors import BadCall, FrugalError, MayHaveRun, first_fault
from frugal.messages import to_json
from frugal.schema import slim, slim_schema
from frugal.session import Session
from frugal.settings.domain import ToolSettings
from frugal.tools.fixed import CUSTOMER
from frugal.tools.json_schema import check, mend_parameters, without_stray_nulls
from frugal.tools.mcp_marks import is_marked_read_only
from frugal.tools.tool import Arguments, Tool

Source = TypeVar("Source", bound=Callable[..., Any] | BaseTool)

_STRICT = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
# Unlike asyncio's, these threads do not keep the process alive if a tool hangs.
_in_thread = partial(to_thread.run_sync, abandon_on_cancel=True)


class Traits(ToolSettings):
    """What `add` takes: the keys of a tool's table, and these. `Tool` says what each means."""

    read_only: bool = False
    ranked: bool = False
    personal: bool | None = None  # by default, whether it lacks `session`
    customer_parameter: str | None = None  # is fixed as the signed-in customer
    plan: Callable[..., Any] | None = None
    risky: bool | None = None  # needs the customer if it has a plan, and staff if it has none
    takes_credentials: bool = False


class Registry(dict[str, Tool]):
    """A domain's tools, by name. Decorate a function with `add`."""

    @overload
    def add(self, source: Source, /, **traits: Any) -> Source: ...
    @overload
    def add(self, /, **traits: Any) -> Callable[[Source], Source]: ...
    def add(self, source: Any = None, /, **traits: Any) -> Any:
        """Add a function, sync or async, or a LangChain tool. It also works as a decorator.

        A tool that is not read-only is a write, which needs staff unless it is told otherwise.
        One that does not take `session` is also personal.
        """
        if source is None:
            return partial(self.add, **traits)
        tool = _from_langchain(source) if isinstance(source, BaseTool) else _Function(source).tool()
        try:
            self[tool.name] = _with_traits(tool, source, Traits(**traits))
        except ValueError as error:
            why = first_fault(error) if isinstance(error, ValidationError) else error
            raise FrugalError(f"The tool {tool.name} cannot be added: {why}.") from None
        return source


def built_in(function: Callable[..., Any]) -> Tool:
    """One of the library's own tools. It is neither a read nor a change to the business's data."""
    return replace(_Function(function).tool(), needs=None, personal=False)


def _with_traits(tool: Tool, source: Callable[..., Any] | BaseTool, traits: Traits) -> Tool:
    bound = {traits.customer_parameter: CUSTOMER} if traits.customer_parameter else {}
    fixed = traits.fixed | bound
    if isinstance(source, BaseTool) and (unfilled := _injected_into(source) - set(fixed)):
        cure = "Name that as `customer_parameter` or in `fixed`, or wrap the tool in a function"
        raise ValueError(f"it needs {min(unfilled)!r} injected. {cure}")
    implied = "customer" if traits.plan else "staff" if traits.risky else None
    needs = traits.needs or ("nothing" if traits.risky is False else implied)
    is_personal = (not tool.takes_session) if traits.personal is None else traits.personal
    tool.personal = is_personal or bool(bound)
    tool.read_only |= traits.read_only or traits.ranked
    tool.ranked, tool.takes_credentials = traits.ranked, traits.takes_credentials
    if traits.plan:
        tool.plan = plan = _Function(traits.plan)
        if isinstance(tool.call, _Function):  # so the plan need not declare the types again
            plan.model = tool.call.model
    tool = tool.with_table(traits.model_copy(update={"fixed": fixed, "needs": needs}))
    return replace(tool, personal=tool.personal or tool.risky)


class _Function:
    """Calls a function, sync or async, with checked arguments, and with the session if it asks."""

    def __init__(self, function: Any) -> None:
        self.function, self.session_name = function, ""
        fixed = function.keywords if isinstance(function, partial) else {}  # not for the model
        fields: dict[str, Any] = {}
        for name, each in inspect.signature(function, eval_str=True).parameters.items():
            if name in fixed or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                continue
            kind = Any if each.annotation is each.empty else each.annotation
            if kind in (Session, Session | None) or (name, kind) == ("session", Any):
                self.session_name = name
            else:
                fields[name] = _described(kind), ... if each.default is each.empty else each.default
        # The name and the docstring of a partial or a callable object are not its own.
        named = function.func if isinstance(function, partial) else function
        named = named if hasattr(named, "__name__") else type(named)
        self.description = " ".join((named.__doc__ or "").split())
        self.model: type[BaseModel] = create_model(named.__name__, __config__=_STRICT, **fields)

    def tool(self) -> Tool:
        """The model reads the function's name, its docstring and its parameters."""
        parameters = mend_parameters(slim_schema(self.model))
        tool = Tool(self.model.__name__, self.description, parameters, self, self.checked)
        # A function that has the session can pass its `action_key` on, so it is safe to repeat.
        tool.takes_session = tool.repeatable = bool(self.session_name)
        return tool

    def checked(self, arguments: Arguments) -> Arguments:
        required = {name for name, each in self.model.model_fields.items() if each.is_required()}
        # Models send null for what they leave out.
        given = {k: v for k, v in arguments.items() if v is not None or k in required}
        try:
            return dict(self.model.model_validate(given))
        except ValidationError as error:
            raise _bad_call(error) from None

    async def __call__(self, session: Session, arguments: Arguments) -> Any:
        own = {self.session_name: session} if self.session_name else {}
        call = partial(self.function, **self.checked(arguments), **own)
        result = call() if inspect.iscoroutinefunction(call) else await _in_thread(call)
        return await result if inspect.isawaitable(result) else result


def _described(kind: Any) -> Any:
    """As in LangChain, the text in `Annotated[str, "..."]` describes the parameter."""
    texts = [note for note in getattr(kind, "__metadata__", ()) if isinstance(note, str)]
    return Annotated[kind, Field(description=texts[0])] if texts else kind


def _from_langchain(tool: BaseTool) -> Tool:
    declared = mend_parameters(convert_to_openai_tool(tool)["function"]["parameters"])
    declared["properties"] |= {name: {} for name in _injected_into(tool)}

    async def call(_: Session, arguments: Arguments) -> str:
        given = without_stray_nulls(declared, arguments)
        asked = {"type": "tool_call", "id": "call", "name": tool.name, "args": given}
        try:
            # `Tool.run` reports to the callbacks, so the tool must not report again.
            if getattr(tool, "coroutine", True):
                result = await tool.ainvoke(asked, {"callbacks": []})
            else:
                result = await _in_thread(partial(tool.invoke, asked, {"callbacks": []}))
        except ValidationError as error:
            raise _bad_call(error) from None
        except ToolException as error:  # an MCP adapter raises it for any failure on the server
            raise MayHaveRun(str(error)) from None
        blocks = [result.content] if isinstance(result.content, str) else result.content
        text = "\n".join(map(_block_text, blocks)) if blocks else "[]"
        if result.status == "error":
            raise MayHaveRun(text)
        return text

    about, checks = " ".join(tool.description.split()), partial(check, declared)
    return Tool(tool.name, about, slim(declared), call, checks, read_only=is_marked_read_only(tool))


def _injected_into(tool: BaseTool) -> set[str]:
    """The parameters that LangChain hides from the model, and leaves to the tool's caller."""
    fields = getattr(tool.args_schema, "model_fields", {})
    own = (name for name, each in fields.items() if InjectedToolCallId not in each.metadata)
    return {name for name in own if name not in tool.args}


def _block_text(block: str | dict[str, Any]) -> str:
    """LangChain takes any row whose `type` is, say, "document" for a block of content. Such a row
    is kept whole. An attachment is only named."""
    if isinstance(block, str):
        return block
    if block.keys() & {"base64", "source", "image_url", "source_type"}:
        return f"[{block.get('type')}]"
    return str(block["text"]) if block.get("type") == "text" and "text" in block else to_json(block)


def _bad_call(error: ValidationError) -> BadCall:
    faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return BadCall(f"Bad arguments. {'; '.join(faults)}")
