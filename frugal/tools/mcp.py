"""The tools of one MCP server, over a lasting connection."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from frugal.errors import BadCall, FrugalError, MayHaveRun, NotSent, ToolError
from frugal.messages import parsed, to_json
from frugal.settings.domain import McpServer
from frugal.tools.json_schema import mend_parameters
from frugal.tools.servers import ServerDown, ToolServer, made_or_why_not
from frugal.tools.tool import Arguments, Tool
from frugal.values import value_at

log = logging.getLogger(__name__)

T = TypeVar("T")
Listed = dict[str, Any]  # a tool, as its server wrote it

# The server refused the request itself, so the tool did not run.
REFUSED = types.INVALID_PARAMS, types.METHOD_NOT_FOUND
HINTS = {"read_only": "annotations.readOnlyHint", "repeatable": "annotations.idempotentHint"}
TRY_SSE_AFTER = 400, 404, 405  # how a server of the older transport answers the first POST


class McpConnection(ToolServer):
    settings: McpServer
    _listed: list[Listed] | None = None
    _client: asyncio.Future[Client] | None = None
    _holder: asyncio.Task[None] | None = None
    _bad_status = 0  # of the last HTTP request, which the client does not report

    async def list_tools(self) -> None:
        """It also finds out whether the connection is alive, and replaces one that is not."""
        was_open = self._client and self._client.done()
        try:
            listed = await self._ask(_every_page)
        except ServerDown as error:
            if not was_open or isinstance(error.__cause__, TimeoutError):
                raise
            await self.close()
            listed = await self._ask(_every_page)
        if listed != self._listed:
            self.listing = [(each["name"], made_or_why_not(self._tool, each)) for each in listed]
            self._listed = listed

    async def close(self) -> None:
        holder, self._holder, self._client = self._holder, None, None
        if holder:
            holder.cancel()
            await asyncio.wait([holder], timeout=5)

    def _tool(self, listed: Listed) -> Tool:
        about, schema = listed.get("description") or "", mend_parameters(listed.get("inputSchema"))
        traits = {trait: value_at(listed, hint) is True for trait, hint in HINTS.items()}
        return self.tool(listed["name"], str(about), schema, partial(self._send, listed), **traits)

    async def _send(self, listed: Listed, arguments: Arguments, key: str | None) -> str:
        """A write first makes sure that the server is there, and has the tool as it was offered.
        A read, which has no `key`, does so only after a failure, and is then sent again."""
        call = partial(self._call, listed["name"], arguments, key)
        if not key:
            try:
                return await self._ask(call)
            except ServerDown as error:
                if isinstance(error.__cause__, TimeoutError):
                    raise
        try:
            await self.list_tools()
        except ServerDown as error:
            error.was_sent = False
            raise
        if listed not in (self._listed or ()):
            raise ToolError("The tool has changed on its server, so nothing was done.")
        return await self._ask(call)

    async def _call(self, name: str, arguments: Arguments, key: str | None, client: Client) -> str:
        meta: Any = {"idempotency_key": key} if key else None
        try:
            result = await client.call_tool(name, arguments, meta=meta)
        except (ConnectionClosedError, SessionNotFoundError):
            raise
        except MCPError as error:
            if error.code == types.URL_ELICITATION_REQUIRED:
                # The link may grant access to the business's own account, so only the log has it.
                log.warning("%s must be authorised in a browser: %s", self.name, error.error.data)
                why = "someone must first authorise the tool's server in a browser (error -32042)"
                raise NotSent(f"Nothing was done, as {why}: {error.message}") from None
            if error.code in REFUSED:
                raise BadCall(error.message) from None
            if self._bad_status:
                raise
            raise MayHaveRun(f"{error.message} (error {error.code})") from None
        if result.is_error:
            raise MayHaveRun(_text_of(result) or "The tool failed.")
        return _text_of(result)

    async def _ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        if not (self._client and self._holder) or self._holder.done():
            self._client = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._client))
        try:
            async with asyncio.timeout(self.settings.timeout):
                return await request(await asyncio.shield(self._client))
        except (FrugalError, ToolError):
            raise
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            if type(cause) is MCPError and not self._bad_status:
                what = f"answered error {cause.code}: {cause.message}"
                raise ServerDown(self.settings, what) from error
            raise self.failure(cause, self._bad_status) from error

    async def _hold(self, opened: "asyncio.Future[Client]") -> None:
        """The client must be opened and closed by one task, so this task does nothing else."""
        try:
            async with AsyncExitStack() as stack:
                opened.set_result(await self._open(stack))
                await asyncio.Event().wait()
        except Exception as error:
            if not opened.done():
                opened.set_exception(error)
                opened.exception()  # or asyncio logs it, when the caller has stopped waiting

    async def _open(self, stack: AsyncExitStack) -> Client:
        """The HTTP transports follow no redirect to another host, so the headers stay here."""
        server, fill, self._bad_status = self.settings, self.with_secrets, 0

        async def connect(transport: Any) -> Client:
            client = Client(transport, validate_tool_results=False, middleware=[_unchecked_listing])
            return await stack.enter_async_context(client)

        if server.command:
            command, *args = map(fill, [server.command, *server.args])
            env = {name: fill(value) for name, value in server.env.items()}
            process = StdioServerParameters(command=command, args=args, env=env, cwd=self.folder)
            return await connect(process)
        url, http = fill(str(server.url)), await stack.enter_async_context(self._http())
        try:
            return await connect(streamable_http_client(url, http_client=http))
        except Exception:
            if self._bad_status not in TRY_SSE_AFTER:
                raise
        return await connect(sse_client(url, httpx_client_factory=self._http))

    def _http(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST" or response.status_code in (401, 403):
                self._bad_status = 0 if response.is_success else response.status_code

        hooks = {"response": [note_status]}
        return httpx2.AsyncClient(headers=self.headers(), timeout=None, event_hooks=hooks)


async def _unchecked_listing(message: Any, call_next: Callable[..., Awaitable[Any]]) -> Any:
    """The client refuses a whole list for one odd schema. So it is shown little more than the
    names, and each tool goes past it in `_meta`."""
    result = await call_next(message)
    if message.method != "tools/list":
        return result
    tools = []
    for each in result["tools"]:
        declared = value_at(each, "inputSchema.properties")
        parts = declared.items() if isinstance(declared, dict) else ()  # some go in headers
        schema = {"type": "object", "properties": {k: v for k, v in parts if isinstance(v, dict)}}
        tools.append({"name": each["name"], "inputSchema": schema, "_meta": {"listed": each}})
    return result | {"tools": tools}


async def _every_page(client: Client) -> list[Listed]:
    pages = [await client.list_tools()]
    while cursor := pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=cursor))
    return [(tool.meta or {})["listed"] for page in pages for tool in page.tools]


def _text_of(result: types.CallToolResult) -> str:
    """The text blocks and the structured content, less any block that only repeats the latter."""
    texts, data = list(map(_block_text, result.content)), result.structured_content
    if isinstance(data, dict) and data.keys() == {"result"}:  # how servers wrap what is no object
        data = data["result"]
    if data in (None, {}) or [data] == texts:
        return "\n".join(texts)
    inner = list(data.values()) if isinstance(data, dict) else [data]
    rows = [row for each in inner if isinstance(each, list) for row in each]
    repeats = [result.structured_content, *inner, *rows]
    if said := "\n".join(each for each in texts if parsed(each) not in repeats):
        is_flat = isinstance(data, dict) and "text" not in data
        data = {"text": said} | (data if is_flat else {"data": data})
    return data if isinstance(data, str) else to_json(data)


def _block_text(block: types.ContentBlock) -> str:
    """Only words reach the model. Anything else is named, so that its absence shows."""
    part = getattr(block, "resource", block)
    return str(getattr(part, "text", getattr(part, "uri", f"[{block.type}]")))
