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
from frugal.tools.fixed import CustomerKeys, has_customer
from frugal.tools.registry import Registry
from frugal.tools.servers import Listing, ToolServer, with_digest
from frugal.tools.tool import Tool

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
        self._down: list[str] = []  # why, for each server that has never answered
        self._fetching: Future[None] | None = None
        self._fetched_at = 0.0
        self._choose([None] * len(self.servers))
        if self.missing:
            raise FrugalError(self.missing)

    @property
    def missing(self) -> str | None:
        """Why tools that should be on offer are not."""
        return " ".join([*self._down, *self._misspelt]) or None

    def start(self) -> None:
        """Fetch the servers' lists of tools in the background, if that is due."""
        is_due = self._down or time.time() - self._fetched_at > FRESH_SECONDS
        if self.servers and is_due and (self._fetching is None or self._fetching.done()):
            self._fetching = background.start(self._fetch())

    async def refresh(self) -> None:
        """Waits only the first time, and while a server has never answered."""
        self.start()
        if self._fetching and (self._down or not self._fetched_at):
            seconds = RETRY_SECONDS if self._fetched_at else None
            await asyncio.wait([asyncio.wrap_future(self._fetching)], timeout=seconds)
        if (listings := [each.listing for each in self.servers]) != self._listings:
            self._choose(listings)

    async def aclose(self) -> None:
        if self._fetching:
            self._fetching.cancel()
            await asyncio.gather(*(background.run(each.close()) for each in self.servers))

    async def _fetch(self) -> None:
        """A server that is down keeps the tools that it last had, and calls to them say so."""
        lists = (server.list_tools() for server in self.servers)
        errors, down = await asyncio.gather(*lists, return_exceptions=True), []
        for server, error in zip(self.servers, errors, strict=True):
            if error and server.listing is not None:
                log.warning("%s", error)
            elif error:
                down.append(str(error))
        self._down, self._fetched_at = down, time.time()

    def _choose(self, listings: list[Listing | None]) -> None:
        """Set `tools`, which are offered, and `remarks`, which tell the operator about each."""
        self._listings, listed = listings, [pair for each in listings for pair in each or ()]
        found = [*self._own.values(), *(tool for _, tool in listed if isinstance(tool, Tool))]
        left_out = [(name, why) for name, why in listed if isinstance(why, str)]
        # Until every server has answered, a name that matches nothing may be one of theirs.
        unknown = {} if None in listings else _unknown_names(self.settings, found, dict(left_out))

        offered: dict[str, Tool] = {}
        for tool in found:
            if (rival := offered.get(tool.name)) and rival.server == tool.server:  # `a.b` and `a_b`
                tool = replace(tool, name=with_digest(tool.name, tool.listed_as))
            # A misspelt name must not leave the tool that was meant without its guard.
            has_no_table = tool.names.isdisjoint(self.settings.tools)
            if "customer_parameters" in unknown or ("tools" in unknown and has_no_table):
                left_out.append((tool.name, "a misspelt name may be meant for it"))
            elif tool.name in offered or tool.name in self._built_in:
                left_out.append((tool.name, "an earlier tool has its name"))
            else:
                try:
                    offered[tool.name] = in_domain(tool, self.settings)
                except ValueError as error:
                    if not tool.server:
                        raise FrugalError(f"tools.{tool.name} is wrong: {error}.") from None
                    left_out.append((tool.name, str(error)))
        allowed = {name: tool for name, tool in offered.items() if tool.needs != "never"}
        self.tools = Registry(allowed, **self._built_in)

        self._misspelt: list[str] = [unknown.pop(key) for key in GUARDS if key in unknown]
        self.remarks: list[Remark] = [("warn", "settings", text) for text in unknown.values()]
        self.remarks += [("warn", name, f"left out, as {why}") for name, why in left_out]
        self.remarks += map(_remark, offered.values())
        warnings = [each[1:] for each in self.remarks if each[0] == "warn"]
        for name, text in warnings[:MOST_LOGGED] if listed or not self.servers else ():
            log.warning("%s: %s", name, text)


def in_domain(tool: Tool, domain: DomainSettings) -> Tool:
    """With all that the domain's table says of it, under either of its names."""
    names = tool.names
    is_ranked, is_public = bool(names & {*domain.ranked}), bool(names & {*domain.public})
    is_read = tool.read_only or is_ranked or bool(names & {*domain.read_only})
    needs = tool.needs if tool.has_own_needs else domain.needs
    tool = replace(tool, needs=needs, read_only=is_read and not (tool.has_own_needs and tool.risky))
    for name in names & domain.tools.keys():
        tool = tool.with_table(domain.tools[name])
    if tool.takes_credentials:  # the visitor says who they are, and the tool checks it
        return tool
    keys = CustomerKeys(domain.customer_parameters) if domain.customer_parameters else None
    fixed = keys.fixed_in(tool.parameters, tool.fixed) if keys else tool.fixed
    personal = (tool.personal and not is_public) or tool.risky or has_customer(fixed)
    tool = replace(tool, ranked=tool.ranked or is_ranked, personal=personal, fixed=fixed)
    return replace(tool, customer_keys=keys, withholds=personal and not is_public)


def _remark(tool: Tool) -> Remark:
    """Where it comes from, what it needs, and whose records it reaches."""
    if tool.needs == "never":
        return "ok", tool.name, 'left out, as it needs "never"'
    keys = ", ".join(name for name, value in tool.fixed.items() if has_customer(value))
    whose = f"bound by {keys or 'its session'}" if tool.personal else "public"
    if tool.takes_credentials:
        whose = f"signs visitors in as its {tool.signs_in}" if tool.signs_in else "checks visitors"
    elif tool.is_unbound:
        whose = f"UNBOUND: it can {'read' if tool.read_only else 'change'} anyone's records"
    needs = "a read" if tool.read_only else f"needs {tool.needs or 'nothing'}"
    level: Literal["ok", "warn"] = "warn" if tool.is_unbound else "ok"
    return level, tool.name, f"{tool.server or 'Python'}; {needs}; {whose}"


def _unknown_names(settings: DomainSettings, tools: list[Tool], others: Any) -> dict[str, str]:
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


def _servers(settings: DomainSettings, folder: Path) -> Iterator[ToolServer]:
    """Each kind is imported only when it is used, as the MCP client is slow to import."""
    for server in settings.mcp:
        from frugal.tools.mcp import McpConnection

        yield McpConnection(server, folder)
    for document in settings.openapi:
        from frugal.tools.openapi import OpenApiConnection

        yield OpenApiConnection(document, folder)
