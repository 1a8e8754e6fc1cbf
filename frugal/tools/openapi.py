"""The operations of one OpenAPI 3.0 or 3.1 document, as tools."""

import asyncio
import json
import re
from functools import cached_property, partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2
import yaml
from httpx2 import URL

from frugal.errors import MayHaveRun, ToolError
from frugal.messages import to_json
from frugal.settings.domain import OpenApiServer
from frugal.tools.json_schema import LookUp, references_in
from frugal.tools.operation import Operation, resolved
from frugal.tools.servers import Listing, ServerDown, ToolServer
from frugal.tools.tool import Arguments, Tool

METHODS = "get", "post", "put", "patch", "delete"
OUR_HEADERS = "accept", "authorization", "content-length", "content-type", "host", "idempotency-key"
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


class OpenApiConnection(ToolServer[OpenApiServer]):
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
        look_up, listing = references_in(document), Listing()
        for path, written in (document.get("paths") or {}).items():
            item = resolved(written, look_up) if isinstance(written, dict) else {}
            for method in (each for each in METHODS if isinstance(item.get(each), dict)):
                made_up = re.sub(r"\W+", "_", f"{method} {path}").strip("_")
                name = str(item[method].get("operationId") or made_up)
                listing.add(name, partial(self._tool, name, method, path, item, base, look_up))
        return listing

    def _tool(
        self, name: str, method: str, path: str, item: Any, base: URL, look_up: LookUp
    ) -> Tool:
        own = [*_servers_of(item[method], base), *_servers_of(item, base), base][0]
        if _origin(own) != _origin(base):
            raise ValueError(f"it is served by another host, {own.host}")
        taken = {("header", each.lower()) for each in (*OUR_HEADERS, *self.settings.headers)}
        taken |= {("query", each) for each in own.params}
        operation = Operation(method, path, item, look_up, taken)
        send = partial(self._send, operation, own)
        return self.tool(name, operation.about, operation.schema, send, read_only=method == "get")

    async def _send(self, operation: Operation, url: URL, given: Arguments, key: str | None) -> str:
        headers = self.headers() | ({"Idempotency-Key": key} if key else {})
        request = operation.request(url, given, headers)
        try:
            response = await self._fetch(operation.method, **request)
        except ServerDown as error:
            if isinstance(error.__cause__, NEVER_LEFT):
                raise error.not_sent() from None
            raise
        status, kind = response.status_code, response.headers.get("content-type", "text")
        is_text = re.search("text|json|xml", kind) or not response.content
        text = response.text if is_text else f"[{kind}, {len(response.content)} bytes]"
        if response.is_success or (key and status == 303):  # a write's "done, see over there"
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
            raise self.failure(error) from error

    @cached_property
    def _http(self) -> httpx2.AsyncClient:
        # Every customer's calls share it, so a cookie from one answer must not be sent again.
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        # Many servers close an idle connection after 5 seconds, perhaps just as a write is sent.
        return httpx2.AsyncClient(cookies=no_cookies, limits=httpx2.Limits(keepalive_expiry=4))


def _servers_of(part: dict[str, Any], relative_to: URL) -> list[URL]:
    def url(server: dict[str, Any]) -> str:
        variables = server.get("variables") or {}
        defaults = {name: each.get("default") for name, each in variables.items()}
        return re.sub(r"\{(\w+)\}", lambda name: str(defaults.get(name[1])), server.get("url", ""))

    return [relative_to.join(url(each)) for each in part.get("servers") or ()]


def _origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
