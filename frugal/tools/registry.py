"""A domain's tools, by name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict, TypeVar, Unpack, overload

from langchain_core.tools import BaseTool
from pydantic import ValidationError

from frugal.errors import FrugalError, first_fault
from frugal.settings.domain import Needs, ToolSettings
from frugal.tools import sources
from frugal.tools.fixed import CUSTOMER
from frugal.tools.tool import Tool
from frugal.tools.traits import with_table

Source = TypeVar("Source", bound=Callable[..., Any] | BaseTool)


class Traits(TypedDict, total=False):
    """`Tool` says what each one means."""

    read_only: bool
    ranked: bool
    personal: bool
    customer_parameter: str
    plan: Callable[..., Any]
    risky: bool  # needs the customer if it has a plan, and staff if it has none
    needs: Needs
    amount: str
    says: dict[str, str]
    fixed: dict[str, Any]
    signs_in: str
    takes_credentials: bool


class Registry(dict[str, Tool]):
    """A domain's tools, by name. Decorate a function with `add`."""

    @overload
    def add(self, source: Source, /, **traits: Unpack[Traits]) -> Source: ...
    @overload
    def add(self, /, **traits: Unpack[Traits]) -> Callable[[Source], Source]: ...
    def add(self, source: Any = None, /, **traits: Unpack[Traits]) -> Any:
        """Add a function, sync or async, or a LangChain tool. It also works as a decorator.

        A tool that is not read-only is a write, which needs staff unless it is told otherwise.
        One that does not take `session` is also personal.
        """
        if source is None:
            return lambda decorated: self.add(decorated, **traits)
        is_langchain = isinstance(source, BaseTool)
        tool = sources.from_langchain(source) if is_langchain else sources.from_function(source)
        try:
            self[tool.name] = _with_traits(tool, source, **traits)
        except ValueError as error:
            why = first_fault(error) if isinstance(error, ValidationError) else error
            raise FrugalError(f"The tool {tool.name} cannot be added: {why}.") from None
        return source


def _with_traits(
    tool: Tool,
    source: Callable[..., Any] | BaseTool,
    *,
    read_only: bool = False,
    ranked: bool = False,
    personal: bool | None = None,
    customer_parameter: str | None = None,
    plan: Callable[..., Any] | None = None,
    risky: bool | None = None,
    takes_credentials: bool = False,
    **table: Any,
) -> Tool:
    injected = sources.injected_parameters(source) if isinstance(source, BaseTool) else set()
    if customer_parameter:
        table["fixed"] = table.get("fixed", {}) | {customer_parameter: CUSTOMER}
    if unfilled := injected - table.get("fixed", {}).keys():
        raise ValueError(
            f"it needs {min(unfilled)!r} injected. Name that as `customer_parameter` or in "
            "`fixed`, or wrap the tool in a function"
        )
    if risky is False:
        table.setdefault("needs", "nothing")
    elif risky or plan:
        table.setdefault("needs", "customer" if plan else "staff")
    is_personal = (not tool.takes_session) if personal is None else personal
    tool = replace(
        tool,
        read_only=tool.read_only or read_only or ranked,
        ranked=ranked,
        personal=is_personal or customer_parameter is not None,
        plan=plan and sources.calling(plan, like=source),
        takes_credentials=takes_credentials,
    )
    tool = with_table(tool, ToolSettings(**table)) if table else tool
    return replace(tool, personal=tool.personal or tool.risky)


def built_in(function: Callable[..., Any]) -> Tool:
    """One of the library's own tools. It is neither a read nor a change to the business's data."""
    return replace(sources.from_function(function), needs=None, personal=False)
