"""Makes a `Tool` of a Python function or of a LangChain tool."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from anyio import to_thread
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from frugal.errors import BadCall, MayHaveRun
from frugal.messages import to_json
from frugal.schema import slim, slim_schema
from frugal.session import Session
from frugal.tools.json_schema import check, mend_parameters, without_stray_nulls
from frugal.tools.mcp_marks import is_marked_read_only
from frugal.tools.tool import Arguments, Call, Tool

Function = Callable[..., Any]

_STRICT = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def from_function(function: Function) -> Tool:
    """The model reads the function's name, its docstring and its parameters."""
    model, takes_session = _arguments_model(function), session_parameter(function) is not None
    return Tool(
        model.__name__,
        " ".join((_named(function).__doc__ or "").split()),
        mend_parameters(slim_schema(model)),
        call=calling(function),
        check=lambda arguments: _validated(model, arguments),
        takes_session=takes_session,
        repeatable=takes_session,  # it can pass `session.action_key` on
    )


def calling(function: Function, like: Function | BaseTool | None = None) -> Call:
    """Calls the function, sync or async, with checked arguments and with the session if it asks.
    A plan's arguments are checked `like` those of its tool, so it need not list them again."""
    model = _arguments_model(function if like is None or isinstance(like, BaseTool) else like)
    session_name = session_parameter(function)

    async def call(session: Session, arguments: Arguments) -> Any:
        given = _validated(model, arguments) | ({session_name: session} if session_name else {})
        if inspect.iscoroutinefunction(function):
            return await function(**given)
        result = await _in_thread(partial(function, **given))
        return await result if inspect.isawaitable(result) else result  # under a plain decorator

    return call


def session_parameter(function: Function) -> str | None:
    """The parameter of type `Session`, or else an untyped one that is called `session`."""
    for each in _parameters(function):
        is_untyped = each.annotation in (each.empty, Any)
        if each.annotation in (Session, Session | None) or (each.name == "session" and is_untyped):
            return each.name
    return None


def from_langchain(tool: BaseTool) -> Tool:
    declared = mend_parameters(convert_to_openai_tool(tool)["function"]["parameters"])
    declared["properties"] |= {name: {} for name in injected_into(tool)}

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

    return Tool(
        tool.name,
        " ".join(tool.description.split()),
        slim(declared),
        call,
        check=lambda arguments: check(declared, arguments),
        read_only=is_marked_read_only(tool),
    )


def injected_into(tool: BaseTool) -> set[str]:
    """Those that LangChain hides from the model, and leaves to the tool's caller."""
    if not isinstance(tool.args_schema, type):
        return set()
    fields = getattr(tool.args_schema, "model_fields", {})
    own = {name for name, each in fields.items() if InjectedToolCallId not in each.metadata}
    return own - set(tool.args)


async def _in_thread(call: Callable[[], Any]) -> Any:
    """Unlike asyncio's, these threads do not keep the process alive if a tool hangs."""
    return await to_thread.run_sync(call, abandon_on_cancel=True)


def _block_text(block: str | dict[str, Any]) -> str:
    """LangChain takes any row whose `type` is, say, "document" for a block of content. Such a row
    is kept whole. An attachment is only named."""
    if isinstance(block, str):
        return block
    if block.keys() & {"base64", "source", "image_url", "source_type"}:
        return f"[{block.get('type')}]"
    return str(block["text"]) if block.get("type") == "text" and "text" in block else to_json(block)


def _named(function: Function) -> Any:
    """What holds the name and the docstring: for a partial or an object, not the thing itself."""
    if isinstance(function, partial):
        return _named(function.func)
    return function if hasattr(function, "__name__") else type(function)


def _parameters(function: Function) -> list[inspect.Parameter]:
    """Without those that a partial has fixed, which the model must not see or change."""
    fixed = function.keywords if isinstance(function, partial) else {}
    return [
        each
        for each in inspect.signature(function, eval_str=True).parameters.values()
        if each.name not in fixed and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _arguments_model(function: Function) -> type[BaseModel]:
    fields: dict[str, Any] = {
        each.name: (_field_type(each), ... if each.default is each.empty else each.default)
        for each in _parameters(function)
        if each.name != session_parameter(function)
    }
    return create_model(_named(function).__name__, __config__=_STRICT, **fields)


def _field_type(parameter: inspect.Parameter) -> Any:
    """As in LangChain, the text in `Annotated[str, "..."]` describes the parameter."""
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    notes = get_args(kind)[1:] if get_origin(kind) is Annotated else ()
    texts = [note for note in notes if isinstance(note, str)]
    return Annotated[kind, Field(description=texts[0])] if texts else kind


def _validated(model: type[BaseModel], arguments: Arguments) -> Arguments:
    required = {name for name, each in model.model_fields.items() if each.is_required()}
    # Models send null for what they leave out.
    given = {k: v for k, v in arguments.items() if v is not None or k in required}
    try:
        return dict(model.model_validate(given))
    except ValidationError as error:
        raise _bad_call(error) from None


def _bad_call(error: ValidationError) -> BadCall:
    faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return BadCall(f"Bad arguments. {'; '.join(faults)}")
