"""All of a domain's tools, from Python and from its servers, as its settings have them."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from frugal import background
from frugal.errors import FrugalError
from frugal.settings.domain import DomainSettings
from frugal.tools.customer_keys import CustomerKeys
from frugal.tools.registry import Registry
from frugal.tools.servers import Listing, ToolServer, with_digest
from frugal.tools.tool import Tool
from frugal.tools.traits import describe, in_domain

log = logging.getLogger(__name__)

FRESH_SECONDS = 60  # how long a list of tools is used before it is fetched again
RETRY_SECONDS = 2  # how long a turn waits for a server that was down the last time
MOST_LOGGED = 20  # warnings about tools; `frugal doctor` gives them all
# A misspelt name under these keys removes a guard. Under any other, it only guards more.
GUARDS = "tools", "customer_parameters"

Remark = tuple[Literal["ok", "warn"], str, str]  # with its subject, and a sentence


class Toolbox:
    def __init__(
        self, settings: DomainSettings, folder: Path, own: Registry, built_in: Mapping[str, Tool]
    ) -> None:
        self.settings, self._own, self._built_in = settings, own, built_in
        self.servers = list(_servers(settings, folder))
        self.tools = Registry()  # replaced whenever a server's tools change
        self.remarks: list[Remark] = []  # on each tool, offered or not, and each misspelt name
        self._down: list[str] = []
        self._misspelt: list[str] = []
        self._listings: list[Listing | None] = [None] * len(self.servers)
        self._listing: Future[None] | None = None
        self._listed_at = 0.0
        self._sort()
        if self.missing:
            raise FrugalError(self.missing)

    @property
    def missing(self) -> str | None:
        """Why tools that should be on offer are not."""
        return " ".join([*self._down, *self._misspelt]) or None

    def start(self) -> None:
        """List the servers' tools in the background, if that is due."""
        is_due = self._down or time.time() - self._listed_at > FRESH_SECONDS
        if self.servers and is_due and (self._listing is None or self._listing.done()):
            self._listing = background.start(self._list_all())

    async def refresh(self) -> None:
        """Waits only the first time, and while a server has never answered."""
        self.start()
        if self._listing and (self._down or not self._listed_at):
            seconds = RETRY_SECONDS if self._listed_at else None
            await asyncio.wait([asyncio.wrap_future(self._listing)], timeout=seconds)
        if (listings := [each.listing for each in self.servers]) != self._listings:
            self._listings = listings
            self._sort()

    async def aclose(self) -> None:
        if self._listing:
            self._listing.cancel()
            await asyncio.gather(*(background.run(each.close()) for each in self.servers))

    async def _list_all(self) -> None:
        """A server that is down keeps the tools that it last had, and calls to them say so."""
        lists = (server.list_tools() for server in self.servers)
        errors, down = await asyncio.gather(*lists, return_exceptions=True), []
        for server, error in zip(self.servers, errors, strict=True):
            if error and server.listing:
                log.warning("%s", error)
            elif error:
                down.append(str(error))
        self._down, self._listed_at = down, time.time()

    def _sort(self) -> None:
        """Decide which tools are offered, and with what traits."""
        settings, listings = self.settings, list(filter(None, self._listings))
        found = [*self._own.values(), *(tool for each in listings for tool in each.tools)]
        left_out = [pair for each in listings for pair in each.left_out.items()]
        # Until every server has answered, a name that matches nothing may be one of theirs.
        unknown = _unknown(settings, found, dict(left_out)) if all(self._listings) else {}

        offered: dict[str, Tool] = {}
        for tool in found:
            if (rival := offered.get(tool.name)) and rival.server == tool.server:  # `a.b` and `a_b`
                tool = replace(tool, name=with_digest(tool.name, tool.listed_as))
            # A misspelt name must not leave the tool that was meant without its guard.
            has_no_table = tool.names.isdisjoint(settings.tools)
            if "customer_parameters" in unknown or ("tools" in unknown and has_no_table):
                left_out.append((tool.name, "a misspelt name may be meant for it"))
            elif tool.name in offered or tool.name in self._built_in:
                left_out.append((tool.name, "an earlier tool has its name"))
            else:
                try:
                    offered[tool.name] = in_domain(tool, settings)
                except ValueError as error:
                    if not tool.server:
                        raise FrugalError(f"tools.{tool.name} is wrong: {error}.") from None
                    left_out.append((tool.name, str(error)))
        allowed = {name: tool for name, tool in offered.items() if tool.needs != "never"}
        self.tools = Registry(allowed, **self._built_in)

        self._misspelt = [unknown.pop(key) for key in GUARDS if key in unknown]
        self.remarks = [("warn", "settings", text) for text in unknown.values()]
        self.remarks += [("warn", name, f"left out, as {why}") for name, why in left_out]
        for name, tool in offered.items():
            is_risk = tool.is_unbound and name in allowed
            self.remarks.append(("warn" if is_risk else "ok", name, describe(tool)))
        warnings = [each[1:] for each in self.remarks if each[0] == "warn"]
        for name, text in warnings[:MOST_LOGGED] if listings or not self.servers else ():
            log.warning("%s: %s", name, text)


def _unknown(settings: DomainSettings, tools: list[Tool], others: Any) -> dict[str, str]:
    """For each key of the settings, which names under it match no tool or parameter."""
    known = set(others).union(*(tool.names for tool in tools))
    lists = "tools", "read_only", "public", "ranked"
    unknown = {key: sorted(set(getattr(settings, key)) - known) for key in lists}
    unknown["customer_parameters"] = [
        name
        for name in settings.customer_parameters
        if not any(CustomerKeys([name]).fixed_in(tool.parameters, {}) for tool in tools)
    ]
    return {k: f"Nothing matches {names}, under `{k}`." for k, names in unknown.items() if names}


def _servers(settings: DomainSettings, folder: Path) -> Iterator[ToolServer[Any]]:
    """Each kind is imported only when it is used, as the MCP client is slow to import."""
    for server in settings.mcp:
        from frugal.tools.mcp import McpConnection

        yield McpConnection(server, folder)
    for document in settings.openapi:
        from frugal.tools.openapi import OpenApiConnection

        yield OpenApiConnection(document, folder)
