"""The operations of one OpenAPI 3.0 or 3.1 document, as tools."""

import asyncio
import json
import re
from collections.abc import Container
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2
import yaml
from httpx2 import URL

from frugal.errors import BadCall, MayHaveRun, ToolError
from frugal.messages import to_json
from frugal.settings.domain import OpenApiServer
from frugal.tools.json_schema import Schema, mend, mend_parameters, referred_to, types_of
from frugal.tools.servers import Listing, ServerDown, ToolServer, made_or_why_not
from frugal.tools.tool import PLACES, Arguments, Tool

METHODS = "get", "post", "put", "patch", "delete"
OUR_HEADERS = "accept", "authorization", "content-length", "content-type", "host", "idempotency-key"
FORM = "application/x-www-form-urlencoded"
SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}
MOST_REDIRECTS = 5
LONGEST_ERROR = 2000  # characters
NEVER_LEFT = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout


class _Yaml(yaml.CSafeLoader):
    """OpenAPI's YAML is version 1.2, in which `no`, `on` and `2031-05-04` are text."""

    yaml_implicit_resolvers = {
        first: [
            (tag, pattern)
            for tag, pattern in resolvers
            if not tag.endswith(("timestamp", "value", "bool")) or first in set("tTfF")
        ]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


class OpenApiConnection(ToolServer):
    settings: OpenApiServer
    _source: bytes | None = None

    async def list_tools(self) -> None:
        spec, headers = self.with_secrets(self.settings.spec), self.headers()
        try:
            base = URL(self.with_secrets(self.settings.url)) if self.settings.url else None
            if address := URL(spec) if spec.startswith(("http://", "https://")) else None:
                headers = headers if _origin(base or address) == _origin(address) else {}
                response = await self._fetch("GET", address, headers=headers)
                if not response.is_success:
                    raise self.failure(None, response.status_code)
            source = response.content if address else (self.folder / spec).read_bytes()
            if source != self._source:
                self.listing = await asyncio.to_thread(self._listing, source, address, base)
                self._source = source
        except (OSError, ValueError, AttributeError, yaml.YAMLError, httpx2.InvalidURL) as error:
            why = " ".join(str(error).split())
            raise ServerDown(self.settings, f"has no usable document: {why}") from None

    async def close(self) -> None:
        await self._http.aclose()

    def _listing(self, source: bytes, address: URL | None, base: URL | None) -> Listing:
        document = json.loads(source) if b"{" in source[:4] else yaml.load(source, _Yaml)
        if not isinstance(document, dict) or not str(document.get("openapi")).startswith("3"):
            raise ValueError("it is not OpenAPI 3")
        if base is None:
            listed = _servers_of(document, address or URL()) or [(address or URL()).join("/")]
            # A document from the network must not be able to send the keys to another host.
            own = [url for url in listed if address is None or _origin(url) == _origin(address)]
            base = (own or listed)[0]
            if not base.host or (self.settings.headers and not own):
                raise ValueError("its `servers` are elsewhere or missing. Name the API as `url`")
        listing = Listing()
        for path, written in (document.get("paths") or {}).items():
            item = _resolved(written, document) if isinstance(written, dict) else {}
            for method in (each for each in METHODS if isinstance(item.get(each), dict)):
                made_up = re.sub(r"\W+", "_", f"{method} {path}").strip("_")
                name = str(item[method].get("operationId") or made_up)
                tool = made_or_why_not(self._tool, name, method, path, item, base, document)
                listing.append((name, tool))
        return listing

    def _tool(self, name: str, method: str, path: str, item: Any, base: URL, document: Any) -> Tool:
        own = [*_servers_of(item[method], base), *_servers_of(item, base), base][0]
        if _origin(own) != _origin(base):
            raise ValueError(f"it is served by another host, {own.host}")
        taken = {("header", each.lower()) for each in (*OUR_HEADERS, *self.settings.headers)}
        taken |= {("query", each) for each in own.params}
        operation = Operation(method, path, item, document, taken)

        async def send(given: Arguments, key: str | None) -> str:
            headers = self.headers() | ({"Idempotency-Key": key} if key else {})
            response = await self._fetch(method.upper(), **operation.request(own, given, headers))
            return self._result(response, is_write=bool(key))

        return self.tool(name, operation.about, operation.schema, send, read_only=method == "get")

    def _result(self, response: httpx2.Response, is_write: bool) -> str:
        status, kind = response.status_code, response.headers.get("content-type", "text")
        is_text = re.search("text|json|xml", kind) or not response.content
        text = response.text if is_text else f"[{kind}, {len(response.content)} bytes]"
        if response.is_success or (is_write and status == 303):  # a write's "done, see over there"
            return text or to_json({"status": status})
        for value in self.secrets:  # "Invalid key: ..." is a common answer
            text = text.replace(value, "[secret]")
        kind_of_error = ToolError if response.is_client_error else MayHaveRun
        raise kind_of_error(f"HTTP {status}: {text[:LONGEST_ERROR] or response.reason_phrase}")

    async def _fetch(self, method: str, url: URL, **parts: Any) -> httpx2.Response:
        """A redirect is followed only on the same host, and only if it keeps the method."""
        try:
            async with asyncio.timeout(self.settings.timeout):
                request = self._http.build_request(method, url, timeout=None, **parts)
                for _ in range(MOST_REDIRECTS):
                    response = await self._http.send(request)
                    request = response.next_request or request
                    is_alike = (request.method, _origin(request.url)) == (method, _origin(url))
                    if not (response.next_request and is_alike):
                        break
                return response
        except (httpx2.HTTPError, TimeoutError) as error:
            failure = self.failure(error)
            failure.was_sent = not isinstance(error, NEVER_LEFT)
            raise failure from error

    @cached_property
    def _http(self) -> httpx2.AsyncClient:
        # Every customer's calls share it, so a cookie from one answer must not be sent again.
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        # Many servers close an idle connection after 5 seconds, perhaps just as a write is sent.
        return httpx2.AsyncClient(cookies=no_cookies, limits=httpx2.Limits(keepalive_expiry=4))


class Parameter(NamedTuple):
    place: str  # path, query, header, cookie or body
    name: str  # empty for a body that is not an object of known fields
    style: str = "exploded"  # how a list or an object is written; this one repeats the name


class Operation:
    """Its parameters as one JSON object, and the request that a call makes."""

    def __init__(self, method: str, path: str, item: Any, document: Any, taken: Container[Any]):
        """`item` is the path's entry in the document. Code sets the parameters in `taken`."""
        self.path, written = path, item[method]
        self.about = written.get("description") or written.get("summary") or f"{method} {path}"
        self.schema: Schema = {"type": "object", "properties": {}, "required": []}
        self.parameters: dict[str, Parameter] = {}
        self.media_type = ""

        listed = [*(item.get("parameters") or ()), *(written.get("parameters") or ())]
        declared = {(p["in"], p["name"]): p for p in (_resolved(each, document) for each in listed)}
        for name in re.findall(r"\{(.+?)\}", path):
            declared["path", name] = declared.get(("path", name), {}) | {"required": True}
        for (place, name), each in declared.items():
            if place not in PLACES or (place == "path" and f"{{{name}}}" not in path):
                raise ValueError(f"its parameter {name!r} has no place in the request")
            if (place, name.lower() if place == "header" else name) in taken:
                continue
            schema = mend(each.get("schema"), document) | mend(each, document, room=0)
            style = each.get("style", "form")
            is_exploded = each.get("explode", style == "form") and style != "deepObject"
            if place == "query" and is_exploded:
                self._add_fields(Parameter(place, name), schema, each.get("required"))
            else:
                self._add(Parameter(place, name, style), schema, each.get("required"))
        if body := _resolved(written.get("requestBody") or {}, document):
            self._add_body(body, document)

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

    def _add_body(self, body: dict[str, Any], document: Any) -> None:
        kinds = [kind for kind in body["content"] if "json" in kind or kind in (FORM, "*/*")]
        if not kinds:
            raise ValueError(f"its body is {', '.join(body['content'])}, not JSON or a form")
        kind = min(kinds, key=lambda kind: (kind != "application/json", kind == FORM))
        self.media_type = "application/json" if "*" in kind else kind
        schema = mend((body["content"][kind] or {}).get("schema"), document)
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


def _resolved(part: dict[str, Any], document: Any) -> dict[str, Any]:
    return _resolved(referred_to(part["$ref"], document), document) if "$ref" in part else part


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def _servers_of(part: dict[str, Any], relative_to: URL) -> list[URL]:
    def url(server: dict[str, Any]) -> str:
        variables = server.get("variables") or {}
        defaults = {name: each.get("default") for name, each in variables.items()}
        return re.sub(r"\{(\w+)\}", lambda name: str(defaults.get(name[1])), server.get("url", ""))

    return [relative_to.join(url(each)) for each in part.get("servers") or ()]


def _origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
