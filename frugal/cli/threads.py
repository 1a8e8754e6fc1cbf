"""`frugal threads` and `frugal forget`: stored conversations."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import typer

import frugal  # which loads the whole agent only when `open_agent` is used
from frugal.actions import actions
from frugal.cli.options import AsJson, Shop, database, open_kit, synchronous
from frugal.cli.output import note, print_json, print_result, print_rows
from frugal.conversations import retention
from frugal.conversations.threads import listing, require
from frugal.errors import FrugalError
from frugal.messages import calls_in, to_json
from frugal.settings import load_settings
from frugal.storage import transcript

threads = typer.Typer(help="List, show, export and expire conversations.")

Names = Annotated[list[str] | None, typer.Argument(metavar="[THREAD]...")]
Server = Annotated[str | None, typer.Option(metavar="URL", help="Its checkpoints go too.")]
Whose = Annotated[str | None, typer.Option("--customer", help="Only this customer's.")]


@threads.callback(invoke_without_command=True)
@threads.command("list")
def list_threads(
    ctx: typer.Context, shop: Shop = "sample", customer: Whose = None, as_json: AsJson = False
) -> None:
    """A shop's threads, latest first."""
    if ctx.invoked_subcommand:  # options that stand before a subcommand count for it
        ctx.default_map = {ctx.invoked_subcommand: ctx.params}
        return
    with database() as connection:
        found = listing(connection, shop, customer)
    print_rows(found, ["thread", "domain", "customer", "length", "updated", "handed_off"], as_json)


@threads.command()
def show(thread: str, shop: Shop = "sample", as_json: AsJson = False) -> None:
    """A thread's whole transcript."""
    with database() as connection:
        require(connection, shop, thread)
        messages = transcript.read(connection, shop, thread)
    for message in messages:
        speaker = "staff" if "staff" in message.get("meta", {}) else message["role"]
        calls = (f"{call.tool}({to_json(call.arguments)})" for call in calls_in(message))
        said = " ".join([transcript.for_customer(message), *calls]).strip()
        print_result(message, f"{speaker}: {said}", as_json)


@threads.command()
@synchronous
async def export(names: Names = None, shop: Shop = "sample", customer: Whose = None) -> None:
    """Threads as JSON Lines, in the form that `frugal replay` reads."""
    with database() as connection:
        named = [require(connection, shop, name) for name in names or ()]
        chosen = named or listing(connection, shop, customer)
    note(f"{len(chosen)} threads of shop {shop!r}.")
    for domain in sorted({thread["domain"] for thread in chosen}):
        async with open_kit(domain) as kit:
            await kit.prepare_run(shop)  # for the prompt and the tools, as a turn would have them
            system, tools = {"role": "system", "content": kit.system(shop)}, kit.engine(shop).tools
            for name in (thread["thread"] for thread in chosen if thread["domain"] == domain):
                stored = await kit.db.run(transcript.read, shop, name)
                said = (each for each in stored if transcript.kind_of(each) != "abandoned")
                messages = [system, *map(transcript.for_model, said)]
                print_json({"id": name, "messages": messages, "tools": tools})


@synchronous
async def forget(
    customer: Annotated[str, typer.Option(help="Whose conversations to remove.")],
    shop: Shop = "sample",
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Remove a customer's conversations and all that derives from them. Cost totals stay."""
    async with frugal.open_agent(settings := load_settings()) as agent:
        db = agent.kit.db
        for action in await db.run(actions.queue, shop=shop, customer=customer):
            if action["status"] not in actions.UNDECIDED:
                cure = "Settle it first: see `frugal approvals list`."
                raise FrugalError(f"Action {action['id']} is half done. {cure}")
            note(f"Withdrawn before staff had decided: {action['text']}")
        forgotten = {
            row["thread"]: row["customer"] for row in await db.run(listing, shop, customer)
        }
        left = [t for t in forgotten if not (server or await agent.has_checkpoint(shop, t))]
        if server:
            from frugal.server.forget import delete_on_server  # it needs the `serve` extra

            await delete_on_server(server, settings, shop, customer=customer)
        await retention.erase(db, shop, [*forgotten], partial(_delete_checkpoints, agent, server))
    if as_json:
        print_json({"threads": [*forgotten], "left_on_server": left})
    note(f"Removed {len(forgotten)} threads of {customer!r} in shop {shop!r}.")
    for owner in {forgotten[each] for each in left}:  # a server knows no visitor's email address
        note(
            "The text of those that ran on a server remains in the server's checkpoints. To erase "
            f"it, run this again with --customer {owner!r} --server URL."
        )


@threads.command()
@synchronous
async def expire(server: Server = None, as_json: AsJson = False) -> None:
    """Delete the threads that are older than their shop's keep_days, in every shop."""
    settings = load_settings()
    if not any(shop.keep_days for shop in settings.shops.values()):
        raise FrugalError("No shop has keep_days. Set it under [shops.NAME] in frugal.toml.")

    # Opened with no shops, or it would expire the terminal's threads before they are counted.
    async with frugal.open_agent(settings.model_copy(update={"shops": {}})) as agent:
        delete = partial(_delete_checkpoints, agent, server)
        counts = await retention.expire(agent.kit.db, settings, delete)
    rows = [{"shop": shop, "deleted": count} for shop, count in counts.items()]
    print_rows(rows, ["shop", "deleted"], as_json)


async def _delete_checkpoints(
    agent: Any, server: str | None, shop: str, names: Sequence[str]
) -> None:
    await agent.delete_checkpoints(shop, names)
    if server:
        from frugal.server.forget import delete_on_server

        await delete_on_server(server, agent.kit.settings, shop, names)
