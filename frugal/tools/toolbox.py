"""All of a domain's tools, from Python and from its servers, as its settings have them."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from frugal import background
from frugal.errors import FrugalError
from frugal.settings.domain import DomainSettings
from frugal.tools.customer_keys import CustomerKeys
from frugal.tools.registry import Registry
from frugal.tools.servers import Listing, ToolServer, with_digest
from frugal.tools.tool import Tool
from frugal.tools.traits import in_domain

log = logging.getLogger(__name__)

FRESH_SECONDS = 60  # how long a list of tools is used before it is fetched again
RETRY_SECONDS = 2  # how long a turn waits for a server that was down the last time
MOST_NAMED = 20  # tools, in one line of the log


class Toolbox:
    def __init__(
        self,
        settings: DomainSettings,
        folder: Path,
        own: Mapping[str, Tool],
        built_in: Mapping[str, Tool],
    ) -> None:
        self.settings, self.own, self.built_in = settings, own, built_in
        self.servers = list(_servers(settings, folder))
        self.tools = Registry()  # replaced whenever a server's tools change
        self.left_out: list[tuple[str, str]] = []  # each one's name, and why
        self._down: list[str] = []
        self._misspelt: list[str] = []
        self._listings: list[Listing | None] = [None] * len(self.servers)
        self._listing: Future[None] | None = None
        self._listed_at = 0.0
        self._sort()
        if self._misspelt:
            raise FrugalError(self.missing)

    @property
    def missing(self) -> str | None:
        """Why tools that should be on offer are not."""
        return " ".join([*self._down, *self._misspelt]) or None

    async def refresh(self) -> None:
        """Waits only while tools are missing. Otherwise the list is renewed in the background."""
        if not self.servers:
            return
        is_first = not self._listed_at
        is_due = self.missing or time.time() - self._listed_at > FRESH_SECONDS
        if self._listing is None or (self._listing.done() and is_due):
            self._listing = background.start(self._list_all())
        if is_first or self._down:
            listing = asyncio.wrap_future(self._listing)
            await asyncio.wait([listing], timeout=None if is_first else RETRY_SECONDS)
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
        listings = list(filter(None, self._listings))
        found = [*self.own.values(), *(tool for each in listings for tool in each.tools)]
        left_out = [pair for each in listings for pair in each.left_out.items()]
        names = {name for tool in found for name in tool.names} | dict(left_out).keys()
        # Until every server has answered, a name that matches nothing may be one of theirs.
        is_whole = all(self._listings)
        tables = sorted(self.settings.tools.keys() - names) if is_whole else []
        parameters = _unmatched(self.settings.customer_parameters, found) if is_whole else []
        self._misspelt = [f"The settings name tools that do not exist: {tables}."] * bool(tables)
        self._misspelt += [f"No tool has the customer parameter {parameters}."] * bool(parameters)

        offered: dict[str, Tool] = {}
        for tool in found:
            rival = offered.get(tool.name)
            if rival and rival.server == tool.server:  # such as `a.b` and `a_b`
                tool = replace(tool, name=with_digest(tool.name, tool.listed_as))
            try:
                if tool.name in offered or tool.name in self.built_in:
                    raise ValueError("an earlier tool has its name")
                # A misspelt name must not leave the tool that was meant without its guard.
                if parameters or (tables and tool.names.isdisjoint(self.settings.tools)):
                    raise ValueError("a misspelt name in the settings may be meant for it")
                offered[tool.name] = in_domain(tool, self.settings)
            except ValueError as error:
                if not (tool.server or self._misspelt or tool.name in self.built_in):
                    raise FrugalError(f"The settings of {tool.name} are wrong: {error}.") from None
                left_out.append((tool.name, str(error)))
        never = [name for name, tool in offered.items() if tool.needs == "never"]
        self.tools = Registry({n: t for n, t in offered.items() if n not in never}, **self.built_in)
        self.left_out = left_out + [(name, 'it needs "never"') for name in never]
        if listings or is_whole:
            self._report(left_out, names)

    def _report(self, left_out: list[tuple[str, str]], names: set[str]) -> None:
        for name, why in left_out[:MOST_NAMED]:
            log.warning("The tool %s is left out: %s.", name, why)
        listed = {*self.settings.read_only, *self.settings.public, *self.settings.ranked}
        if all(self._listings) and (unknown := sorted(listed - names)):
            log.warning("The settings name tools that do not exist: %s.", unknown)
        if unbound := [name for name, tool in self.tools.items() if tool.is_unbound]:
            shown = ", ".join(unbound[:MOST_NAMED]) + ", …" * (len(unbound) > MOST_NAMED)
            log.warning("Bound to no customer, so they can reach anyone's records: %s.", shown)


def _unmatched(parameters: list[str], tools: list[Tool]) -> list[str]:
    return [
        name
        for name, keys in ((name, CustomerKeys([name])) for name in parameters)
        if not any(keys.fixed_in(tool.parameters, {}) for tool in tools)
    ]


def _servers(settings: DomainSettings, folder: Path) -> Iterator[ToolServer[Any]]:
    """Each kind is imported only when it is used, as the MCP client is slow to import."""
    for server in settings.mcp:
        from frugal.tools.mcp import McpConnection

        yield McpConnection(server, folder)
