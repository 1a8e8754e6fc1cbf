"""The arguments that code fills in, which the model neither sees nor can change.

They are a tree, such as `{"format": "pdf", "filters": {"guest_id": CUSTOMER}}`. A branch fixes only
what it names inside that object, or inside each item of that list.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from frugal.tools.json_schema import Schema, properties_of, types_of

Fixed = Mapping[str, Any]

CUSTOMER = ...  # stands for whoever is signed in


class CustomerKeys:
    """`guest_id` also stands for `guestId`, `X-Guest-Id`, `filter[guest_id]` and `guest.id`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(map(_letters, names))
        self.pattern = "|".join(r"[ _-]?".join(name) for name in self._names)  # for them in text

    def match(self, key: str, parent: str = "") -> bool:
        return not self._names.isdisjoint(_readings(key, parent))

    def fixed_in(self, schema: Schema, fixed: Fixed, parent: str = "") -> dict[str, Any]:
        """`fixed`, and the customer under each such key that the schema declares."""
        tree = dict(fixed)
        for key, part in properties_of(schema).items():
            if self.match(key, parent):
                tree[key] = CUSTOMER
            elif isinstance(inner := fixed.get(key, {}), dict):
                tree |= {key: inner} if (inner := self.fixed_in(part, inner, key)) else {}
        return tree

    def strip(self, value: Any, parent: str = "") -> Any:
        """Without any such key, so that one that the schema does not declare gets nowhere."""
        if isinstance(value, list):
            return [self.strip(each, parent) for each in value]
        if isinstance(value, dict):
            return {k: self.strip(v, k) for k, v in value.items() if not self.match(k, parent)}
        return value


def hide(schema: Schema, fixed: Fixed) -> Schema:
    shown = dict(schema)
    if "items" in schema:
        shown["items"] = hide(schema["items"], fixed)
    if "anyOf" in schema:
        shown["anyOf"] = [hide(each, fixed) for each in schema["anyOf"]]
    if fixed and "properties" in schema:
        shown["properties"] = left = {
            name: hide(part, fixed.get(name, {}))
            for name, part in schema["properties"].items()
            if name not in fixed or not _covers(fixed[name], part)
        }
        shown["required"] = [name for name in schema.get("required", ()) if name in left]
    return shown


def fill(schema: Schema, fixed: Any, given: Any, customer: str) -> Any:
    """`given`, with the fixed values in it, whatever the model wrote there."""
    if fixed is CUSTOMER:
        return _as_declared(schema, customer)
    if not _is_branch(fixed, schema):
        return fixed
    if isinstance(given, list):
        return [fill(schema, fixed, each, customer) for each in given]
    filled = dict(given) if isinstance(given, dict) else {}
    for name, inner in fixed.items():
        part = properties_of(schema).get(name, {})
        if filled.get(name) is not None or _stands_alone(inner, part):
            filled[name] = fill(part, inner, filled.get(name), customer)
    return filled


def undeclared(schema: Schema, fixed: Fixed) -> Iterator[str]:
    """The names in the tree that the schema does not have."""
    for name, value in fixed.items():
        if (part := properties_of(schema).get(name)) is None:
            yield name
        elif _is_branch(value, part):
            yield from (f"{name}.{inner}" for inner in undeclared(part, value))


def has_customer(fixed: Any) -> bool:
    return fixed is CUSTOMER or (isinstance(fixed, dict) and any(map(has_customer, fixed.values())))


def always_has_customer(schema: Schema, fixed: Any) -> bool:
    """False if the model can leave out the object or the list that holds the customer."""
    if not isinstance(fixed, dict) or "array" in types_of(schema):
        return fixed is CUSTOMER
    return any(
        always_has_customer(part, fixed[name])
        and (name in schema.get("required", ()) or _stands_alone(fixed[name], part))
        for name, part in properties_of(schema).items()
        if name in fixed
    )


def _is_branch(fixed: Any, schema: Schema) -> bool:
    return isinstance(fixed, dict) and bool(properties_of(schema))


def _covers(fixed: Any, schema: Schema) -> bool:
    """Whether nothing is left for the model to give."""
    declared = properties_of(schema) if isinstance(fixed, dict) else {}
    is_whole = all(name in fixed and _covers(fixed[name], part) for name, part in declared.items())
    return is_whole and _stands_alone(fixed, schema)


def _stands_alone(fixed: Any, schema: Schema) -> bool:
    """Whether the value is valid with nothing from the model, and so is sent in every call."""
    if not _is_branch(fixed, schema):
        return True
    return "array" not in types_of(schema) and fixed.keys() >= set(schema.get("required", ()))


def _as_declared(schema: Schema, customer: str) -> Any:
    if "items" in schema:
        return [_as_declared(schema["items"], customer)]
    # "007" stays text and is refused by the tool, since 7 is another customer.
    is_number = customer.isdecimal() and str(int(customer)) == customer
    return int(customer) if is_number and types_of(schema) & {"integer", "number"} else customer


@lru_cache(maxsize=4096)  # a large result repeats its keys in every row
def _readings(key: str, parent: str) -> set[str]:
    return set(map(_letters, (key, re.split(r"[.\[]", key)[-1], parent + key)))


def _letters(key: str) -> str:
    return re.sub(r"^x-|[\W_]", "", key.casefold())
