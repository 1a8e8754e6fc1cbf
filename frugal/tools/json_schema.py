"""The JSON Schema of a tool's parameters, as servers really write it.

A provider refuses a whole request for one odd schema, so each is rebuilt from what all accept.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import unquote

from jsonpointer import JsonPointerException, resolve_pointer

from frugal.errors import BadCall
from frugal.values import listed, value_at

Schema = dict[str, Any]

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


def referred_to(reference: str, document: Any) -> Any:
    try:
        return resolve_pointer(document, unquote(reference.removeprefix("#")))
    except JsonPointerException:
        raise ValueError(f"the reference {reference} is not in its document") from None


def mend_parameters(schema: Any) -> Schema:
    """One object at the top, with no references. Raises ValueError if that cannot be done."""
    mended = mend(schema, document=schema)
    if choices := [each for each in mended.get("anyOf", ()) if each.get("type") != "null"]:
        by_all = set.intersection(*(set(each.get("required", ())) for each in choices))
        choices = [each | {"required": sorted(by_all)} for each in choices]
        mended = _merged([mended, *choices], both=lambda one, other: {"anyOf": [one, other]})
    if "object" not in mended.get("type", "object"):
        raise ValueError("its parameters are not an object")
    kept = {key: mended[key] for key in ("required", "additionalProperties") if key in mended}
    return {"type": "object", "properties": mended.get("properties", {})} | kept


def mend(schema: Any, document: Any, room: float = ROOM, inside: tuple[str, ...] = ()) -> Schema:
    """`inside` lists the references that are being written out, so that a cycle ends."""
    if not isinstance(schema, dict):
        return {}

    def inner(parts: Collection[Any]) -> list[Schema]:
        share = room / max(sum(map(_has_parts, parts)), 1)
        return [mend(each, document, share, inside) for each in parts]

    parts = [mend(each, document, room, inside) for each in listed(schema.get("allOf"))]
    if isinstance(reference := schema.get("$ref"), str) and inside.count(reference) < 2:
        left = 0 if reference in inside else room
        parts.append(mend(referred_to(reference, document), document, left, (*inside, reference)))

    own = {key: value for key, value in schema.items() if _is_usable(key, value)}
    kinds = [kind for each in listed(schema.get("type")) if (kind := str(each).lower()) in _TYPES]
    if kinds := list(dict.fromkeys(kinds + ["null"] * bool(kinds and schema.get("nullable")))):
        own = {"type": kinds if kinds[1:] else kinds[0]} | own
    if choices := listed(schema.get("anyOf") or schema.get("oneOf")):
        own["anyOf"] = inner(choices)
    if "array" in kinds:
        items = schema.get("items") or schema.get("prefixItems")
        [own["items"]] = inner([{"anyOf": items} if isinstance(items, list) else items])
    if room < 1:
        return _merged([*parts, own])

    if isinstance(values := schema.get("additionalProperties"), dict):
        [own["additionalProperties"]] = inner([values])
    declared = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    mended = dict(zip(map(str, declared), inner(declared.values()), strict=True))
    read_only = {name for name, part in mended.items() if part.get("readOnly")}
    # The oldest draft has `"required": true` in the property itself.
    marked = (name for name, part in declared.items() if value_at(part, "required") is True)
    required = (name for name in (*listed(schema.get("required")), *marked) if type(name) is str)
    own["properties"] = {name: part for name, part in mended.items() if name not in read_only}
    own["required"] = [name for name in required if name not in read_only]
    return _merged([*parts, own])


def properties_of(schema: Schema) -> dict[str, Schema]:
    """Those of an object, of a list's items, or of any of several choices."""
    parts = [*schema.get("anyOf", ()), *listed(schema.get("items"))]
    inner = {name: part for each in parts for name, part in properties_of(each).items()}
    return inner | dict(schema.get("properties", {}))


def paths_in(schema: Schema) -> Iterator[str]:
    """Such as `price`, and `price.amount` inside it."""
    for name, part in schema.get("properties", {}).items():
        yield from (name, *(f"{name}.{inner}" for inner in paths_in(part)))


def types_of(schema: Schema) -> set[str]:
    return set(listed(schema.get("type"))).union(*map(types_of, schema.get("anyOf", ())))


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


def _merged(parts: list[Schema], both: Callable[[Schema, Schema], Schema] = dict.__or__) -> Schema:
    """One schema with the keywords, properties and required names of all the parts. `both` joins
    two that differ on a property."""
    merged: Schema = {}
    for part in parts:
        properties = dict(merged.get("properties", {}))
        for name, each in part.get("properties", {}).items():
            earlier = properties.get(name, each)
            properties[name] = each if earlier == each else both(earlier, each)
        required = [*merged.get("required", ()), *part.get("required", ())]
        merged |= part | {"properties": properties, "required": list(dict.fromkeys(required))}
    return {k: v for k, v in merged.items() if v or k not in ("properties", "required")}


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
