"""Give a tool the traits that its author or the operator has set."""

from collections.abc import Iterator
from dataclasses import replace
from string import Formatter
from typing import Any

from frugal.session import Session
from frugal.settings.domain import DomainSettings, ToolSettings
from frugal.tools.customer_keys import CustomerKeys
from frugal.tools.fixed import has_customer
from frugal.tools.json_schema import Schema, properties_of
from frugal.tools.tool import Arguments, Call, Tool


def with_table(tool: Tool, table: ToolSettings) -> Tool:
    """Raises ValueError if the table names a parameter that the tool does not have."""
    if unknown := next(_unknown_parameters(tool.parameters, table), None):
        raise ValueError(f"it has no parameter {unknown!r}")
    changes = table.model_dump(exclude_unset=True) | {"fixed": {**table.fixed, **tool.fixed}}
    if table.needs:
        changes["is_spoken_for"] = True
    if table.needs not in (None, "nothing"):  # whatever its server says of it
        changes |= {"read_only": False, "takes_credentials": False, "personal": True}
    elif table.signs_in:
        changes["takes_credentials"] = True
    return replace(tool, **changes)


def in_domain(tool: Tool, domain: DomainSettings) -> Tool:
    """With all that the domain's table says of it, under either of its names."""
    names = tool.names
    is_ranked, is_public = bool(names & {*domain.ranked}), bool(names & {*domain.public})
    is_read = tool.read_only or is_ranked or bool(names & {*domain.read_only})
    needs = tool.needs if tool.is_spoken_for else domain.needs
    tool = replace(tool, needs=needs, read_only=is_read and not (tool.is_spoken_for and tool.risky))
    for name in names & domain.tools.keys():
        tool = with_table(tool, domain.tools[name])
    if tool.takes_credentials:  # the visitor says who they are, and the tool checks it
        return tool
    keys = CustomerKeys(domain.customer_parameters)
    fixed = keys.fixed_in(tool.parameters, tool.fixed) if keys else tool.fixed
    personal = (tool.personal and not is_public) or tool.risky or has_customer(fixed)
    return replace(
        tool,
        ranked=tool.ranked or is_ranked,
        personal=personal,
        fixed=fixed,
        customer_keys=keys,
        call=_withholding(tool.call, keys) if keys and personal and not is_public else tool.call,
    )


def _withholding(call: Call, keys: CustomerKeys) -> Call:
    async def guarded(session: Session, arguments: Arguments) -> Any:
        return keys.withhold(await call(session, arguments), str(session.who.customer))

    return guarded


def _unknown_parameters(schema: Schema, table: ToolSettings) -> Iterator[str]:
    declared = set(_paths(schema))
    yield from {table.amount} - declared if table.amount else ()
    for text in table.says.values():
        fields = (name for _, name, _, _ in Formatter().parse(text) if name is not None)
        yield from (name or "{}" for name in fields if name not in properties_of(schema))
    yield from _unknown_fixed(schema, table.fixed)


def _paths(schema: Schema) -> Iterator[str]:
    for name, part in schema.get("properties", {}).items():
        yield from (name, *(f"{name}.{inner}" for inner in _paths(part)))


def _unknown_fixed(schema: Schema, fixed: dict[str, Any]) -> Iterator[str]:
    for name, value in fixed.items():
        if (part := properties_of(schema).get(name)) is None:
            yield name
        elif isinstance(value, dict) and properties_of(part):
            yield from (f"{name}.{inner}" for inner in _unknown_fixed(part, value))
