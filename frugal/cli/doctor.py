"""`frugal doctor`."""

import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, closing

import typer

from frugal import notifications
from frugal.cli.options import AsJson, open_kit, synchronous
from frugal.cli.output import print_result
from frugal.context import tokens
from frugal.domain import domain_names
from frugal.errors import FrugalError
from frugal.models.client import Models
from frugal.models.doctor import Finding, examine, finding
from frugal.settings import Settings, load_settings
from frugal.storage.database import Database

Findings = AsyncIterator[tuple[str, Finding]]  # each with its subject

ESTIMATED = "Counts are estimates. Set TIKTOKEN_CACHE_DIR to a folder that holds o200k_base."
NO_PROVIDER = "None is set, so the rule-based stand-in answers. Set OPENAI_API_KEY in .env."


@synchronous
async def doctor(as_json: AsJson = False) -> None:
    """Check the settings, tools, `notify` and models. It makes three paid calls to each model."""
    settings, has_failed = load_settings(), False
    for check in _setup, _tools, _notify:
        async for subject, found in check(settings):
            has_failed |= found.status == "fail"
            line = f"{found.status:4}  {subject}  {found.check}: {found.detail}"
            print_result({"subject": subject, **found._asdict()}, line, as_json)
    raise typer.Exit(has_failed)


async def _setup(settings: Settings) -> Findings:
    with closing(Database(settings.database)) as db:
        async with aclosing(Models(settings, db)) as models:
            with db.begin():
                yield "setup", Finding("ok", "settings", "They are valid, and the database opens")
            yield "setup", finding("tokenizer", tokens.load(), "o200k_base is loaded", ESTIMATED)
            if models.is_stand_in:
                yield "setup", Finding("warn", "provider", NO_PROVIDER)
                return
            for endpoint in models.endpoints:
                async for found in examine(models, endpoint):
                    yield endpoint.name, found


async def _tools(settings: Settings) -> Findings:
    for domain in domain_names(settings):
        try:
            async with open_kit(domain) as kit:
                missing = await kit.connect()
        except FrugalError as error:
            missing = str(error)
        else:
            for remark in kit.toolbox.remarks:
                yield domain, Finding(*remark)
        if missing:
            yield domain, Finding("fail", "tools", missing)


async def _notify(settings: Settings) -> Findings:
    for shop, own in settings.shops.items():
        for number, address in enumerate(own.notify, 1):
            text, check = f"Shop {shop}: a test from `frugal doctor`.", f"notify {number}"
            try:
                notifications.send(settings, address, secrets.token_hex(16), shop, "test", text, {})
                yield shop, Finding("ok", check, f"It took a test, linked to {settings.public_url}")
            except FrugalError as error:
                yield shop, Finding("fail", check, str(error))
