"""`frugal threads` and `frugal forget`: stored conversations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frugal.cli.options import AsJson, Shop, database, note, print_json, print_rows, printable
from frugal.errors import FrugalError

if TYPE_CHECKING:
    from frugal.conversations.erasure import DeleteCheckpoints
    from frugal.turn.local import Agent

commands = typer.Typer()
threads = typer.Typer(help="List, show, export and expire conversations.")
commands.add_typer(threads, name="threads")

Server = Annotated[str | None, typer.Option(metavar="URL", help="Its checkpoints go too.")]
OnlyCustomer = Annotated[str | None, typer.Option("--customer", help="Only this customer's.")]


@threads.callback(invoke_without_command=True)
def list_by_default(context: typer.Context, shop: Shop = "sample", as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_threads(shop, None, as_json)
    # Options that stand before the subcommand count for it too.
    context.default_map = {str(context.invoked_subcommand): {"shop": shop, "as_json": as_json}}


@threads.command("list")
def list_threads(
    shop: Shop = "sample", customer: OnlyCustomer = None, as_json: AsJson = False
) -> None:
    """A shop's threads, latest first."""
    from frugal.conversations.threads import listing

    with database() as connection:
        found = listing(connection, shop, customer)
    print_rows(found, ["thread", "domain", "customer", "length", "updated", "handed_off"], as_json)


@threads.command()
def show(thread: str, shop: Shop = "sample", as_json: AsJson = False) -> None:
    """A thread's whole transcript."""
    from frugal.conversations.threads import require
    from frugal.storage import transcript

    with database() as connection:
        require(connection, shop, thread)
        messages = transcript.read(connection, shop, thread)
    for message in messages:
        if as_json:
            print_json(message)
            continue
        speaker = "staff" if "staff" in message.get("meta", {}) else message["role"]
        calls = (
            f"{c['function']['name']}({c['function']['arguments']})"
            for c in message.get("tool_calls", ())
        )
        print(
            f"{speaker}: {printable(' '.join([transcript.for_customer(message), *calls]).strip())}"
        )


@threads.command()
def export(
    names: Annotated[list[str] | None, typer.Argument(metavar="[THREAD]...")] = None,
    shop: Shop = "sample",
    customer: OnlyCustomer = None,
) -> None:
    """Threads as JSON Lines, in the form that `frugal replay` reads."""
    import asyncio
    from contextlib import aclosing
    from functools import cache

    from frugal.conversations.threads import listing, require
    from frugal.kit import Kit
    from frugal.settings import load_settings
    from frugal.storage import transcript

    @cache
    def prefix(domain: str) -> tuple[str, Sequence[dict[str, Any]]]:
        async def read() -> tuple[str, Sequence[dict[str, Any]]]:
            async with aclosing(Kit(load_settings(), domain)) as kit:
                await kit.prepare_run(shop)
                engine = kit.engine(shop)
                return engine.system, engine.tools

        return asyncio.run(read())

    with database() as connection:
        named = [require(connection, shop, name) for name in names or ()]
        chosen = named or listing(connection, shop, customer)
        note(f"{len(chosen)} threads of shop {shop!r}.")
        for thread in chosen:
            system, tools = prefix(thread["domain"])
            stored = transcript.read(connection, shop, thread["thread"])
            said = (each for each in stored if transcript.kind_of(each) != "abandoned")
            messages = [{"role": "system", "content": system}, *map(transcript.for_model, said)]
            print_json({"id": thread["thread"], "messages": messages, "tools": tools})


@commands.command()
def forget(
    customer: Annotated[str, typer.Option(help="Whose conversations to remove.")],
    shop: Shop = "sample",
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Remove a customer's conversations and all that derives from them. Cost totals stay."""
    import asyncio

    from frugal.actions import actions
    from frugal.conversations import erasure
    from frugal.conversations.threads import listing
    from frugal.settings import load_settings
    from frugal.turn.local import open_agent

    async def run() -> tuple[list[str], list[str]]:
        async with open_agent(settings := load_settings()) as agent:
            db = agent.kit.db
            for action in await db.run(actions.queue, shop=shop, customer=customer):
                if action["status"] not in actions.UNDECIDED:
                    raise FrugalError(
                        f"Action {action['id']} is half done. Settle it first: see "
                        "`frugal approvals list`."
                    )
                note(f"Withdrawn before staff had decided: {printable(action['text'])}")
            names = [each["thread"] for each in await db.run(listing, shop, customer)]
            left = [each for each in names if not await agent.has_checkpoint(shop, each)]
            if server:
                from frugal.server.forget import forget_on_server

                await forget_on_server(server, settings.home, shop, customer)
            await erasure.erase(db, shop, names, _deleter(agent, server))
            return names, [] if server else left

    forgotten, left = asyncio.run(run())
    if as_json:
        print_json({"threads": forgotten, "left_on_server": left})
    note(f"Removed {len(forgotten)} threads of {customer!r} in shop {shop!r}.")
    if left:
        note(
            f"{len(left)} of them did not run in this terminal, and their text remains in the "
            "server's checkpoints. To erase it, run this again with --server URL."
        )


@threads.command()
def expire(server: Server = None, as_json: AsJson = False) -> None:
    """Delete the threads that are older than their shop's keep_days, in every shop."""
    import asyncio

    from frugal.conversations import retention
    from frugal.settings import load_settings
    from frugal.turn.local import open_agent

    settings = load_settings()
    if not any(shop.keep_days for shop in settings.shops.values()):
        raise FrugalError("No shop has keep_days. Set it under [shops.NAME] in frugal.toml.")

    async def run() -> dict[str, int]:
        # Opened with no shops, or it would expire the terminal's threads before they are counted.
        async with open_agent(settings.model_copy(update={"shops": {}})) as agent:
            return await retention.expire(agent.kit.db, settings, _deleter(agent, server))

    counts = [{"shop": shop, "deleted": count} for shop, count in asyncio.run(run()).items()]
    print_rows(counts, ["shop", "deleted"], as_json)


def _deleter(agent: "Agent", server: str | None) -> "DeleteCheckpoints":
    async def delete_checkpoints(shop: str, names: Sequence[str]) -> None:
        await agent.delete_checkpoints(shop, names)
        if server:
            from frugal.server.forget import delete_on_server

            await delete_on_server(server, agent.kit.settings.home, shop, names)

    return delete_checkpoints
