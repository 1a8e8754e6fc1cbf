"""Remove threads from a running server's own store, with their runs and checkpoints."""

import asyncio
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import httpx
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.errors import NotFoundError
from starlette.types import ASGIApp

from frugal.errors import FrugalError
from frugal.server import tokens
from frugal.server.bodies import UUID
from frugal.settings import Settings


async def delete_on_server(
    server: str | ASGIApp,
    settings: Settings,
    shop: str,
    threads: Sequence[str] = (),
    customer: str | None = None,
) -> None:
    """Remove those of these threads that the server has, and all of this customer's, even any that
    our database lacks. `server` is its URL, or its app in the server itself. Safe to repeat."""
    staff = tokens.claims_of({"shop": shop, "customer": customer, "role": "staff"})
    token = {"x-api-key": tokens.issue(await asyncio.to_thread(settings.secret), staff, 3600)}
    place: dict[str, Any] = {"base_url": server, "timeout": 300}
    if not isinstance(server, str):
        inside = httpx.ASGITransport(server, raise_app_exceptions=False)
        place |= {"base_url": "http://localhost", "transport": inside}
    try:
        async with LangGraphClient(httpx.AsyncClient(**place)) as client:
            for thread in (each for each in threads if re.fullmatch(UUID, each)):
                with suppress(NotFoundError):
                    await _delete(client, thread, token)
                if not os.getenv("FRUGAL_SECRET"):
                    # No token reaches a thread that was made without one, on `langgraph dev`.
                    with suppress(httpx.HTTPStatusError):
                        await _delete(client, thread, {})
            while customer and (found := await client.threads.search(limit=100, headers=token)):
                for each in found:
                    await _delete(client, each["thread_id"], token)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cure = "Check its URL and FRUGAL_SECRET."
        raise FrugalError(f"The server did not remove the threads ({error}). {cure}") from None


async def _delete(client: LangGraphClient, thread: str, headers: dict[str, str]) -> None:
    # A run that finished after the deletion would write the checkpoint back.
    for run in await client.runs.list(thread, limit=100, headers=headers):
        if run["status"] in ("pending", "running"):
            with suppress(httpx.HTTPStatusError):  # it has ended meanwhile
                await client.runs.cancel(thread, run["run_id"], wait=True, headers=headers)
    await client.threads.delete(thread, headers=headers)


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
