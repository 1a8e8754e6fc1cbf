"""One OpenAPI operation: its parameters as one JSON object, and the request that a call makes."""

import re
from collections.abc import Container
from typing import Any, NamedTuple
from urllib.parse import quote

from httpx2 import URL

from frugal.errors import BadCall
from frugal.messages import to_json
from frugal.tools.json_schema import LookUp, Schema, mend, mend_parameters, types_of
from frugal.tools.traits import PLACES

FORM = "application/x-www-form-urlencoded"
SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


class Parameter(NamedTuple):
    place: str  # path, query, header, cookie or body
    name: str  # empty for a body that is not an object of known fields
    style: str = "exploded"  # how a list or an object is written; this one repeats the name


class Operation:
    def __init__(self, method: str, path: str, item: Any, look_up: LookUp, taken: Container[Any]):
        """`item` is the path's entry in the document. Code sets the parameters in `taken`."""
        self.method, self.path, written = method.upper(), path, item[method]
        self.about = written.get("description") or written.get("summary") or f"{method} {path}"
        self.schema: Schema = {"type": "object", "properties": {}, "required": []}
        self.parameters: dict[str, Parameter] = {}
        self.media_type = ""

        listed = [*(item.get("parameters") or ()), *(written.get("parameters") or ())]
        declared = {(p["in"], p["name"]): p for p in (resolved(each, look_up) for each in listed)}
        for name in re.findall(r"\{(.+?)\}", path):
            declared["path", name] = declared.get(("path", name), {}) | {"required": True}
        for (place, name), each in declared.items():
            if place not in PLACES or (place == "path" and f"{{{name}}}" not in path):
                raise ValueError(f"its parameter {name!r} has no place in the request")
            if (place, name.lower() if place == "header" else name) in taken:
                continue
            schema = mend(each.get("schema"), look_up) | mend(each, look_up, room=0)
            style = each.get("style", "form")
            is_exploded = each.get("explode", style == "form") and style != "deepObject"
            if place == "query" and is_exploded:
                self._add_fields(Parameter(place, name), schema, each.get("required"))
            else:
                self._add(Parameter(place, name, style), schema, each.get("required"))
        if body := resolved(written.get("requestBody") or {}, look_up):
            self._add_body(body, look_up)

    def request(self, base: URL, arguments: dict[str, Any], headers: dict[str, str]) -> Any:
        """The URL, headers and body. No value can add a path segment, a parameter or a header."""
        if unknown := sorted(arguments.keys() - self.parameters.keys()):
            raise BadCall(f"Bad arguments. There is no parameter {unknown[0]}.")
        if missing := [name for name in self.schema["required"] if name not in arguments]:
            raise BadCall(f"Bad arguments. {missing[0]} is required.")
        path, query, headers = self.path, base.params.multi_items(), dict(headers)
        body: Any = {}
        declared = self.schema["properties"]
        for key, value in arguments.items():
            place, name, style = self.parameters[key]
            is_list = isinstance(value, list) and "array" in types_of(declared[key])
            texts = list(map(_text, value if is_list else [value]))
            text = SEPARATORS.get(style, ",").join(texts)
            if place == "body":
                body = body | {name: value} if name else value
            elif value is None and place != "path":
                continue
            elif style == "deepObject" and isinstance(value, dict):
                query += [(f"{name}[{inner}]", _text(each)) for inner, each in value.items()]
            elif place == "query":
                query += [(name, each) for each in (texts if style == "exploded" else [text])]
            # Servers decode %2F before they route, so escaping a slash is not enough.
            elif place == "path" and text.strip(".") and not re.search(r"[/\\]", text):
                path = path.replace(f"{{{name}}}", quote(text, safe="@,"))
            elif place == "header" and text.isascii() and text.isprintable():
                headers[name] = text.strip()
            elif place == "cookie":
                headers["Cookie"] = f"{name}={quote(text)}; {headers.get('Cookie', '')}".strip("; ")
            else:
                raise BadCall(f"Bad arguments. {key} is not usable in a {place}.")
        url = base.copy_with(path=base.path.rstrip("/") + path, params=query or None)
        if not self.media_type:
            return {"url": url, "headers": headers}
        content = {"data": body} if self.media_type == FORM else {"content": to_json(body)}
        return {"url": url, "headers": headers | {"Content-Type": self.media_type}, **content}

    def _add_body(self, body: dict[str, Any], look_up: LookUp) -> None:
        kinds = [kind for kind in body["content"] if "json" in kind or kind in (FORM, "*/*")]
        if not kinds:
            raise ValueError(f"its body is {', '.join(body['content'])}, not JSON or a form")
        kind = min(kinds, key=lambda kind: (kind != "application/json", kind == FORM))
        self.media_type = "application/json" if "*" in kind else kind
        schema = mend((body["content"][kind] or {}).get("schema"), look_up)
        self._add_fields(Parameter("body", ""), schema, body.get("required"))

    def _add_fields(self, whole: Parameter, schema: Schema, is_required: Any) -> None:
        """Each field of an object is a parameter by itself. Anything else is one parameter."""
        fields = mend_parameters(schema) if types_of(schema) <= {"object", "null"} else {}
        for name, part in fields.get("properties", {}).items():
            self._add(Parameter(whole.place, name), part, name in fields.get("required", ()))
        if not fields.get("properties"):
            self._add(whole, schema, is_required)

    def _add(self, parameter: Parameter, schema: Schema, is_required: Any) -> None:
        """Under a name that providers accept, such as `filter.status` for `filter[status]`."""
        key = re.sub(r"[^\w.-]+", ".", parameter.name).strip(".") or "body"
        key = f"{parameter.place}.{key}" if key in self.parameters else key
        self.parameters[key], self.schema["properties"][key] = parameter, schema
        self.schema["required"] += [key] * bool(is_required)


def resolved(part: dict[str, Any], look_up: LookUp) -> dict[str, Any]:
    return resolved(look_up(part["$ref"]), look_up) if "$ref" in part else part


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)
