"""What MCP servers and OpenAPI backends have in common."""

import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from frugal import background
from frugal.errors import FrugalError, MayHaveRun, NotSent
from frugal.schema import slim
from frugal.session import Session
from frugal.settings.domain import Server
from frugal.text import digest_of
from frugal.tools.json_schema import Schema, check, without_stray_nulls
from frugal.tools.tool import Arguments, Tool

log = logging.getLogger(__name__)

# Takes a call's arguments and its idempotency key, which is None for a read.
Send = Callable[[Arguments, str | None], Coroutine[Any, Any, str]]
Listing = list[tuple[str, Tool | str]]  # each name, and its tool or why that was left out

LONGEST_NAME = 64  # that providers allow


class ServerDown(FrugalError):
    """A server gave no usable answer. `what` says why, without its address, for the model."""

    def __init__(self, server: Server, what: str) -> None:
        super().__init__(f"The {server.kind} server {server.label} {what}.")
        self.what = what
        self.was_sent = True  # unless the call is known never to have left


class ToolServer(ABC):
    """Its coroutines run on the background loop, so that its connection outlives any one turn."""

    def __init__(self, settings: Server, folder: Path) -> None:
        self.settings, self.folder, self.name = settings, folder, settings.name
        self.listing: Listing | None = None  # kept while the server is down
        self.secrets = set[str]()  # those that have been read

    @abstractmethod
    async def list_tools(self) -> None:
        """Replace `listing` if the tools have changed. Raises ServerDown."""

    @abstractmethod
    async def close(self) -> None: ...

    def tool(self, name: str, about: str, schema: Schema, send: Send, **traits: Any) -> Tool:
        async def call(session: Session, arguments: Arguments) -> Any:
            given = without_stray_nulls(schema, arguments)
            try:
                return await background.run(send(given, session.action_key))
            except ServerDown as error:
                log.warning("%s", error)
                if not error.was_sent:
                    raise NotSent(f"Nothing was done, as the tool's server {error.what}.") from None
                if session.action_key:
                    raise  # no ToolError, since the change may have been made
                raise MayHaveRun(f"The tool's server {error.what}.") from None

        safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if not (name.isascii() and 0 < len(name) <= LONGEST_NAME):  # or two could become one
            safe, about = with_digest(safe, name), f"{name}: {about}"
        about, checks = " ".join(about.split()), partial(check, schema)
        return Tool(safe, about, slim(schema), call, checks, self.name, name, **traits)

    def with_secrets(self, text: str) -> str:
        def value(named: re.Match[str]) -> str:
            if secret := os.getenv(named[1]):
                self.secrets.add(secret)
                return secret
            raise ServerDown(self.settings, f"needs {named[1]}. Set it in .env")

        return re.sub(r"\$\{(\w+)\}", value, text)

    def headers(self) -> dict[str, str]:
        return {name: self.with_secrets(value) for name, value in self.settings.headers.items()}

    def failure(self, error: BaseException | None, status: int = 0) -> ServerDown:
        """Errors are given by kind alone, as their text may hold the URL."""
        if isinstance(error, TimeoutError):
            what = f"did not answer within {self.settings.timeout:g} seconds"
        elif status in (401, 403):
            what = f"refused its key (HTTP {status}). Check its `headers`"
        elif status:
            what = f"answered HTTP {status}. Check its address"
        else:
            what = f"is unreachable ({type(error).__name__}). Check that it runs, and its address"
        return ServerDown(self.settings, what)


def made_or_why_not(make: Callable[..., Tool], *parts: Any) -> Tool | str:
    """One tool that cannot be made does not take the others with it."""
    try:
        return make(*parts)
    except ValueError as error:
        return str(error)
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        return f"it is malformed ({type(error).__name__}: {error})"


def with_digest(safe_name: str, name: str) -> str:
    digest = digest_of(name, 6)
    return f"{safe_name.strip('_')[: LONGEST_NAME - 7] or 'tool'}_{digest}"
