"""The JSON Schema of a tool's parameters, as servers really write it.

A provider refuses a whole request for one odd schema, so each is rebuilt from what all accept.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from frugal.errors import BadCall

Schema = dict[str, Any]
LookUp = Callable[[str], Any]  # gives what a `$ref` refers to

# Objects can refer to each other without end. Each shares its room among the objects inside it,
# and one that is left with less than 1 loses its properties.
ROOM = 500
_TYPES = "object", "array", "string", "integer", "number", "boolean", "null"
_KEYWORDS = {
    (str,): ("description", "format", "pattern"),
    (list,): ("enum", "examples"),
    (int,): ("minLength", "maxLength", "minItems", "maxItems"),
    (int, float): ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    (bool,): ("uniqueItems", "additionalProperties", "readOnly"),
    (str, int, float, bool, list, dict): ("const", "default"),
}
_KINDS_OF = {keyword: kinds for kinds, keywords in _KEYWORDS.items() for keyword in keywords}


def references_in(document: Any) -> LookUp:
    """It raises ValueError for a reference that leads outside the document."""

    @cache
    def look_up(reference: str) -> Any:
        from referencing import Registry, Resource  # slow to import, and seldom needed

        resolver = Registry().resolver_with_root(Resource.opaque(document))
        try:
            return resolver.lookup(reference).contents
        except Exception:
            raise ValueError(f"the reference {reference} is not in its document") from None

    return look_up


def mend_parameters(schema: Any, look_up: LookUp | None = None) -> Schema:
    """One object at the top, with no references. Raises ValueError if that cannot be done."""
    mended = mend(schema, look_up or references_in(schema))
    if choices := [each for each in mended.get("anyOf", ()) if each.get("type") != "null"]:
        by_all = set.intersection(*(set(each.get("required", ())) for each in choices))
        mended = _merged([mended, *(each | {"required": sorted(by_all)} for each in choices)], _or)
    if "object" not in mended.get("type", "object"):
        raise ValueError("its parameters are not an object")
    kept = {key: mended[key] for key in ("required", "additionalProperties") if key in mended}
    return {"type": "object", "properties": mended.get("properties", {})} | kept


def mend(schema: Any, look_up: LookUp, room: float = ROOM, inside: tuple[str, ...] = ()) -> Schema:
    """`inside` lists the references that are being written out, so that a cycle ends."""
    if not isinstance(schema, dict):
        return {}
    parts = [mend(each, look_up, room, inside) for each in _listed(schema.get("allOf"))]
    if isinstance(reference := schema.get("$ref"), str) and inside.count(reference) < 2:
        left = 0 if reference in inside else room
        parts.append(mend(look_up(reference), look_up, left, (*inside, reference)))

    own = {key: value for key, value in schema.items() if _is_usable(key, value)}
    kinds = [kind for each in _listed(schema.get("type")) if (kind := str(each).lower()) in _TYPES]
    if kinds := list(dict.fromkeys(kinds + ["null"] * bool(kinds and schema.get("nullable")))):
        own = {"type": kinds if kinds[1:] else kinds[0]} | own
    if choices := _listed(schema.get("anyOf") or schema.get("oneOf")):
        share = room / max(sum(map(_has_parts, choices)), 1)
        own["anyOf"] = [mend(each, look_up, share, inside) for each in choices]
    if "array" in kinds:
        items = schema.get("items") or schema.get("prefixItems")
        items = {"anyOf": items} if isinstance(items, list) else items
        own["items"] = mend(items, look_up, room, inside)
    if room < 1:
        return _merged([*parts, own])

    if isinstance(values := schema.get("additionalProperties"), dict):
        own["additionalProperties"] = mend(values, look_up, room, inside)
    required = [name for name in _listed(schema.get("required")) if isinstance(name, str)]
    if isinstance(declared := schema.get("properties"), dict):
        share = room / max(sum(map(_has_parts, declared.values())), 1)
        own["properties"] = {}
        for name, part in declared.items():
            if (mended := mend(part, look_up, share, inside)).get("readOnly"):
                required = [each for each in required if each != name]
                continue
            own["properties"][str(name)] = mended
            required += [name] * (isinstance(part, dict) and part.get("required") is True)
    return _merged([*parts, own | {"required": required}])


def properties_of(schema: Schema) -> dict[str, Schema]:
    """Those of an object, of a list's items, or of any of several choices."""
    parts = [*schema.get("anyOf", ()), *_listed(schema.get("items"))]
    inner = {name: part for each in parts for name, part in properties_of(each).items()}
    return inner | dict(schema.get("properties", {}))


def types_of(schema: Schema) -> set[str]:
    return set(_listed(schema.get("type"))).union(*map(types_of, schema.get("anyOf", ())))


def without_stray_nulls(schema: Schema, arguments: dict[str, Any]) -> dict[str, Any]:
    """Models send null for what they leave out. It is kept only where the schema allows it."""
    declared = schema.get("properties", {})
    return {
        name: value
        for name, value in arguments.items()
        if value is not None or "null" in types_of(declared.get(name, {}))
    }


def check(schema: Schema, arguments: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator  # slow to import

    for error in Draft202012Validator(schema).iter_errors(without_stray_nulls(schema, arguments)):
        raise BadCall(f"Bad arguments. {error.json_path}: {error.message}")


def _merged(parts: list[Schema], both: Callable[[Schema, Schema], Schema] | None = None) -> Schema:
    """One schema with the keywords, properties and required names of all the parts."""
    merged: Schema = {}
    for part in parts:
        properties = dict(merged.get("properties", {}))
        for name, each in part.get("properties", {}).items():
            earlier = properties.get(name, each)
            properties[name] = each if earlier == each else (both or dict.__or__)(earlier, each)
        required = [*merged.get("required", ()), *part.get("required", ())]
        merged |= part | {"properties": properties, "required": list(dict.fromkeys(required))}
    return {k: v for k, v in merged.items() if v or k not in ("properties", "required")}


def _or(one: Schema, other: Schema) -> Schema:
    return {"anyOf": [one, other]}


def _is_usable(keyword: str, value: Any) -> bool:
    if keyword == "pattern" and isinstance(value, str):
        try:
            re.compile(value)
        except re.error:  # JavaScript's \p{L}, say. The server still checks it.
            return False
    return type(value) in _KINDS_OF.get(keyword, ()) and (keyword, value) != ("enum", [])


def _has_parts(schema: Any) -> bool:
    keywords = {"$ref", "properties", "items", "anyOf", "oneOf", "allOf"}
    return isinstance(schema, dict) and bool(schema.keys() & keywords)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
