"""`frugal doctor`."""

import secrets
from typing import TYPE_CHECKING

import typer

from frugal.cli.options import AsJson, print_json, printable
from frugal.errors import FrugalError

if TYPE_CHECKING:
    from frugal.models.doctor import Finding

commands = typer.Typer()


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the settings, tools, `notify` and models. It makes three paid calls to each model."""
    import asyncio
    from contextlib import closing

    from frugal import notifications
    from frugal.context import tokens
    from frugal.domain import domain_names
    from frugal.kit import Kit
    from frugal.models.client import Models
    from frugal.models.doctor import Finding, examine, finding
    from frugal.settings import load_settings
    from frugal.storage.database import Database

    statuses = set()

    def show(subject: str, found: "Finding") -> None:
        statuses.add(found.status)
        if as_json:
            print_json({"subject": subject, **found._asdict()})
        else:
            print(
                printable(f"{found.status:4}  {subject}  {found.check}: {found.detail}"), flush=True
            )

    async def try_models() -> None:
        try:
            for endpoint in models.endpoints:
                async for found in examine(models, endpoint):
                    show(endpoint.name, found)
        finally:
            await models.aclose()

    async def list_tools(kit: Kit) -> None:
        missing = await kit.connect()
        await kit.aclose()
        for remark in kit.toolbox.remarks:
            if remark[0] != "fail":
                show(kit.name, Finding(*remark))
        if missing:
            raise FrugalError(missing)

    settings = load_settings()
    with closing(Database(settings.database)) as db:
        models = Models(settings, db)
        with db.begin():
            show("setup", Finding("ok", "settings", "They are valid, and the database opens"))
        cure = "Counts are estimates. Set TIKTOKEN_CACHE_DIR to a folder that holds o200k_base."
        show("setup", finding("tokenizer", tokens.load(), "o200k_base is loaded", cure))
        if models.is_stand_in:
            cure = "None is set, so the rule-based stand-in answers. Set OPENAI_API_KEY in .env."
            show("setup", Finding("warn", "provider", cure))
        else:
            asyncio.run(try_models())
    for domain in domain_names(settings):
        try:
            asyncio.run(list_tools(Kit(settings, domain)))
        except FrugalError as error:
            show(domain, Finding("fail", "tools", str(error)))
    for shop, own in settings.shops.items():
        for number, address in enumerate(own.notify, 1):
            text, check = f"Shop {shop}: a test from `frugal doctor`.", f"notify {number}"
            try:
                notifications.send(settings, address, secrets.token_hex(16), shop, "test", text, {})
                show(shop, Finding("ok", check, f"It took a test, linked to {settings.public_url}"))
            except FrugalError as error:
                show(shop, Finding("fail", check, str(error)))
    raise typer.Exit("fail" in statuses)
