"""Remove threads from a running server's own store, with their runs and checkpoints.

`server` is its URL, or its app within the server itself. All of this is safe to repeat."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import httpx
from langgraph_sdk.client import LangGraphClient
from starlette.types import ASGIApp

from frugal.errors import FrugalError
from frugal.secret import load_secret
from frugal.server import tokens
from frugal.server.bodies import UUID


async def forget_on_server(
    server: str | ASGIApp, home: Path, shop: str, customer: str
) -> list[str]:
    """Remove all of a customer's threads, even those that our database lacks. Gives their ids."""
    removed: list[str] = []
    async with _client(server, home, {"shop": shop, "customer": customer}) as client:
        while found := await client.threads.search(limit=100):
            for thread in found:
                await _delete(client, thread["thread_id"])
                removed.append(thread["thread_id"])
    return removed


async def delete_on_server(
    server: str | ASGIApp, home: Path, shop: str, threads: Sequence[str]
) -> None:
    """Remove those of these threads that the server has."""
    # No token reaches a thread that was made without one, on `langgraph dev`.
    for claims in [{"shop": shop}] if os.getenv("FRUGAL_SECRET") else [{"shop": shop}, None]:
        async with _client(server, home, claims) as client:
            for thread in (each for each in threads if re.fullmatch(UUID, each)):
                try:
                    await _delete(client, thread)
                except httpx.HTTPStatusError as error:
                    if error.response.status_code != 404 and claims:
                        raise


def mend_dev_server() -> None:
    """`langgraph dev` keeps a deleted thread's messages in memory and in .langgraph_api/."""
    ops = import_module("langgraph_runtime_inmem.ops")
    files = import_module("langgraph_runtime_inmem._persistence")
    delete, saving = ops.Threads.delete, asyncio.Lock()

    def save() -> None:
        files.stop_flush_loop()  # it writes the same files; registering one starts it again
        stores = [store for each in files._stores.values() if (store := each()) is not None]
        for store in stores:
            store.sync()
        for store in stores:
            files.register_persistent_dict(store)

    async def delete_wholly(connection: Any, thread: Any, *more: Any, **named: Any) -> Any:
        async with saving:
            writes = (saver := ops.Checkpointer()).writes
            deleted = await delete(connection, thread, *more, **named)
            saver.writes = writes  # it was replaced by a copy that is never saved
            saver.delete_thread(str(thread))
            await asyncio.to_thread(save)
        return deleted

    ops.Threads.delete = staticmethod(delete_wholly)


async def _delete(client: LangGraphClient, thread: str) -> None:
    # A run that finished after the deletion would write the checkpoint back.
    for run in await client.runs.list(thread, limit=100):
        if run["status"] in ("pending", "running"):
            with suppress(httpx.HTTPStatusError):  # it has ended meanwhile
                await client.runs.cancel(thread, run["run_id"], wait=True)
    await client.threads.delete(thread)


@asynccontextmanager
async def _client(
    server: str | ASGIApp, home: Path, claims: dict[str, str] | None
) -> AsyncIterator[LangGraphClient]:
    """As a member of staff with these claims, or else with no token."""
    headers, url, inside = {}, "http://localhost", None
    if claims:
        staff = tokens.claims_of(claims | {"role": "staff"})
        headers["x-api-key"] = tokens.issue(await asyncio.to_thread(load_secret, home), staff, 3600)
    if isinstance(server, str):
        url = server
    else:
        inside = httpx.ASGITransport(server, raise_app_exceptions=False)
    try:
        http = httpx.AsyncClient(transport=inside, base_url=url, headers=headers, timeout=300)
        async with LangGraphClient(http) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise FrugalError(
            f"The server did not remove the threads ({error}). Check its URL and FRUGAL_SECRET."
        ) from None
