"""A domain's tools, by name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, overload

from langchain_core.tools import BaseTool
from pydantic import ValidationError

from frugal.errors import FrugalError, first_fault
from frugal.settings.domain import ToolSettings
from frugal.tools import sources
from frugal.tools.fixed import CUSTOMER
from frugal.tools.tool import Tool
from frugal.tools.traits import with_table

Source = TypeVar("Source", bound=Callable[..., Any] | BaseTool)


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
            return lambda decorated: self.add(decorated, **traits)
        is_langchain = isinstance(source, BaseTool)
        tool = sources.from_langchain(source) if is_langchain else sources.from_function(source)
        try:
            self[tool.name] = _with_traits(tool, source, Traits(**traits))
        except ValueError as error:
            why = first_fault(error) if isinstance(error, ValidationError) else error
            raise FrugalError(f"The tool {tool.name} cannot be added: {why}.") from None
        return source


def _with_traits(tool: Tool, source: Callable[..., Any] | BaseTool, traits: Traits) -> Tool:
    bound = {traits.customer_parameter: CUSTOMER} if traits.customer_parameter else {}
    fixed = traits.fixed | bound
    if isinstance(source, BaseTool) and (unfilled := sources.injected_into(source) - set(fixed)):
        cure = "Name that as `customer_parameter` or in `fixed`, or wrap the tool in a function"
        raise ValueError(f"it needs {min(unfilled)!r} injected. {cure}")
    implied = "customer" if traits.plan else "staff" if traits.risky else None
    needs = traits.needs or ("nothing" if traits.risky is False else implied)
    is_personal = (not tool.takes_session) if traits.personal is None else traits.personal
    tool = replace(
        tool,
        read_only=tool.read_only or traits.read_only or traits.ranked,
        ranked=traits.ranked,
        personal=is_personal or bool(bound),
        plan=traits.plan and sources.calling(traits.plan, like=source),
        takes_credentials=traits.takes_credentials,
    )
    tool = with_table(tool, traits.model_copy(update={"fixed": fixed, "needs": needs}))
    return replace(tool, personal=tool.personal or tool.risky)


def built_in(function: Callable[..., Any]) -> Tool:
    """One of the library's own tools. It is neither a read nor a change to the business's data."""
    return replace(sources.from_function(function), needs=None, personal=False)
