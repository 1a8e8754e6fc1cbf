"""Give a tool the traits that its author or the operator has set."""

from collections.abc import Iterator
from dataclasses import replace
from string import Formatter
from typing import Any

from frugal.settings.domain import DomainSettings, ToolSettings
from frugal.tools.customer_keys import CustomerKeys
from frugal.tools.fixed import has_customer
from frugal.tools.json_schema import Schema, properties_of
from frugal.tools.tool import Tool

PLACES = "path", "query", "header", "cookie", "body"
SIGNS_IN = "If a tool says to sign in, ask the customer for these details, and call this."


def with_table(tool: Tool, table: ToolSettings) -> Tool:
    """Raises ValueError if the table names a parameter that the tool does not have."""
    if unknown := next(_unknown_parameters(tool.parameters, table), None):
        raise ValueError(f"it has no parameter {unknown!r}")
    # An OpenAPI operation with `tenant` in both its query and its body has `body.tenant` too.
    twins = {f"{place}.{name}": v for name, v in table.fixed.items() for place in PLACES}
    twins = {name: twins[name] for name in twins.keys() & properties_of(tool.parameters).keys()}
    changes = {key: value for key in ToolSettings.model_fields if (value := getattr(table, key))}
    changes["fixed"] = {**tool.fixed, **twins, **table.fixed}
    changes["has_own_needs"] = tool.has_own_needs or bool(table.needs)
    if table.needs not in (None, "nothing"):  # whatever its server says of it
        changes |= {"read_only": False, "takes_credentials": False, "personal": True}
    elif table.signs_in:
        changes |= {"takes_credentials": True, "description": f"{tool.description} {SIGNS_IN}"}
    return replace(tool, **changes)


def in_domain(tool: Tool, domain: DomainSettings) -> Tool:
    """With all that the domain's table says of it, under either of its names."""
    names = tool.names
    is_ranked, is_public = bool(names & {*domain.ranked}), bool(names & {*domain.public})
    is_read = tool.read_only or is_ranked or bool(names & {*domain.read_only})
    needs = tool.needs if tool.has_own_needs else domain.needs
    tool = replace(tool, needs=needs, read_only=is_read and not (tool.has_own_needs and tool.risky))
    for name in names & domain.tools.keys():
        tool = with_table(tool, domain.tools[name])
    if tool.takes_credentials:  # the visitor says who they are, and the tool checks it
        return tool
    keys = CustomerKeys(domain.customer_parameters)
    fixed = keys.fixed_in(tool.parameters, tool.fixed) if keys else tool.fixed
    personal = (tool.personal and not is_public) or tool.risky or has_customer(fixed)
    tool = replace(tool, ranked=tool.ranked or is_ranked, personal=personal, fixed=fixed)
    return replace(tool, customer_keys=keys, withholds=bool(keys) and personal and not is_public)


def describe(tool: Tool) -> str:
    """For the operator: where it comes from, what it needs, and whose records it reaches."""
    if tool.needs == "never":
        return 'left out, as it needs "never"'
    keys = ", ".join(name for name, value in tool.fixed.items() if has_customer(value))
    whose = f"bound by {keys or 'its session'}" if tool.personal else "public"
    if tool.takes_credentials:
        whose = f"signs visitors in as its {tool.signs_in}" if tool.signs_in else "checks visitors"
    elif tool.is_unbound:
        whose = f"UNBOUND: it can {'read' if tool.read_only else 'change'} anyone's records"
    needs = "a read" if tool.read_only else f"needs {tool.needs or 'nothing'}"
    return f"{tool.server or 'Python'}; {needs}; {whose}"


def _unknown_parameters(schema: Schema, table: ToolSettings) -> Iterator[str]:
    if table.amount and table.amount not in _paths(schema):
        yield table.amount
    fields = (name for text in table.says.values() for _, name, _, _ in Formatter().parse(text))
    in_words = dict.fromkeys(name or "{}" for name in fields if name is not None)
    yield from _undeclared(schema, in_words | table.fixed)


def _paths(schema: Schema) -> Iterator[str]:
    for name, part in schema.get("properties", {}).items():
        yield from (name, *(f"{name}.{inner}" for inner in _paths(part)))


def _undeclared(schema: Schema, values: dict[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        if (part := properties_of(schema).get(name)) is None:
            yield name
        elif isinstance(value, dict) and properties_of(part):
            yield from (f"{name}.{inner}" for inner in _undeclared(part, value))
