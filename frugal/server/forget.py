"""Remove a customer from a running server's own threads, runs and checkpoints."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx
from langgraph_sdk import get_client
from langgraph_sdk.client import LangGraphClient
from starlette.types import ASGIApp

from frugal.errors import FrugalError
from frugal.secret import load_secret
from frugal.server import tokens
from frugal.server.bodies import UUID


async def forget_on_server(
    url: str, home: Path, shop: str, customer: str, known: Sequence[str] = ()
) -> list[str]:
    """Remove all of a customer's threads, and give their ids. It is safe to repeat. `known` are
    the threads in our own database."""
    removed: list[str] = []
    async with _client(url, home, shop, customer) as client:
        while found := await client.threads.search(limit=100):
            for thread in found:
                await _delete(client, thread["thread_id"])
                removed.append(thread["thread_id"])
    rest = [thread for thread in known if thread not in removed]
    return removed + await delete_on_server(url, home, shop, customer, rest)


async def delete_on_server(
    server: str | ASGIApp, home: Path, shop: str, customer: str | None, threads: Sequence[str]
) -> list[str]:
    """Remove those of these threads that the server has, and give their ids. `server` is its URL,
    or its app within the server itself."""
    removed = []
    async with (
        _client(server, home, shop, customer) as staff,
        _connect(server, None) as anon,
    ):
        # No token reaches a thread that was made without one, on `langgraph dev`.
        clients = [staff] if os.getenv("FRUGAL_SECRET") else [staff, anon]
        for thread in (each for each in threads if re.fullmatch(UUID, each)):
            for client in clients:
                try:
                    await _delete(client, thread)
                except httpx.HTTPStatusError as error:
                    if error.response.status_code != 404 and client is staff:
                        raise
                else:
                    removed.append(thread)
                    break
    return removed


async def _delete(client: LangGraphClient, thread: str) -> None:
    # A run that finished after the deletion would write the checkpoint back.
    for run in await client.runs.list(thread, limit=100):
        if run["status"] in ("pending", "running"):
            with suppress(httpx.HTTPStatusError):  # it has ended meanwhile
                await client.runs.cancel(thread, run["run_id"], wait=True)
    await client.threads.delete(thread)


@asynccontextmanager
async def _client(
    server: str | ASGIApp, home: Path, shop: str, customer: str | None
) -> AsyncIterator[LangGraphClient]:
    claims = tokens.claims_of({"shop": shop, "customer": customer, "role": "staff"})
    token = tokens.issue(await asyncio.to_thread(load_secret, home), claims, 3600)
    try:
        async with _connect(server, token) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise FrugalError(
            f"The server did not remove the threads ({error}). Check its URL and FRUGAL_SECRET."
        ) from None


def _connect(server: str | ASGIApp, token: str | None) -> LangGraphClient:
    if isinstance(server, str):
        return get_client(url=server, api_key=token)
    inside = httpx.ASGITransport(server, raise_app_exceptions=False)
    headers = {"x-api-key": token} if token else {}
    return LangGraphClient(
        httpx.AsyncClient(transport=inside, base_url="http://localhost", headers=headers)
    )
