"""`frugal import`. Each kind of data has an importer: `function(db, job) -> Report`.

The library's are in `frugal.knowledge.importing`. A domain adds its own with `IMPORTERS` in its
`importing` module, where an optional `after_import(db, shop, kind)` hears of every import and gives
notes to print.
"""

import asyncio
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from frugal import project
from frugal.cli.options import AsJson, Shop
from frugal.cli.output import note, print_result
from frugal.errors import FrugalError
from frugal.files.importing import ImportJob
from frugal.knowledge.importing import IMPORTERS
from frugal.settings import Settings, load_settings
from frugal.storage.database import Database

Maps = Annotated[
    list[str] | None, typer.Option("--map", metavar="FIELD=COLUMN", help="Where a field is.")
]
Show = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Let customers see it.")]
Hide = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave it out.")]

SKIPS_SHOWN = 50
WEB = "http://", "https://"


def import_file(
    kind: Annotated[str, typer.Argument(help="faq, docs, or a kind that a domain offers.")],
    file: Annotated[str, typer.Argument(help="A table; for docs, a file, a folder or a URL.")],
    shop: Shop = "sample",
    maps: Maps = None,
    show: Show = None,
    hide: Hide = None,
    replace: Annotated[bool, typer.Option("--replace", help="Remove what is not in it.")] = False,
    base_url: Annotated[str, typer.Option(metavar="URL", help="Where docs are published.")] = "",
    as_json: AsJson = False,
) -> None:
    """Bring a shop's data in from a file, wholly or not at all."""
    if any("=" not in each for each in maps or []):
        raise FrugalError("Write --map as FIELD=COLUMN, such as --map 'title=Long name'.")
    if not shop.strip():
        raise FrugalError("--shop is empty. Give the shop's name.")
    if base_url and not base_url.startswith(WEB):
        raise FrugalError("Write --base-url in full, such as https://help.example.com/docs.")
    modules = project.parts("importing")
    importers = IMPORTERS | {k: run for module in modules for k, run in module.IMPORTERS.items()}
    if kind not in importers:
        raise FrugalError(f"There is no kind {kind!r}. Use: {', '.join(sorted(importers))}.")
    settings = load_settings()
    job = ImportJob(
        shop,
        Path(file),
        {name.strip(): column for name, column in (each.split("=", 1) for each in maps or [])},
        replace,
        show or (),
        hide or (),
        settings.timezone(shop),
        progress=note,
        url=file if file.lower().startswith(WEB) else "",
        base_url=base_url,
    )
    with closing(Database(settings.database)) as db:
        report = importers[kind](db, job)
        for module in modules:
            if hasattr(module, "after_import"):
                report.notes += module.after_import(db, shop, kind)
        if kind in IMPORTERS:
            asyncio.run(_embed(db, settings, shop))
    skipped = len(report.skipped)
    for where, reason in report.skipped[:SKIPS_SHOWN]:
        note(f"Skipped {where}: {reason}.")
    if skipped > SKIPS_SHOWN and not as_json:
        note("More were skipped; --json lists them.")
    for text in report.notes:
        note(text)
    rows = [{"where": where, "reason": reason} for where, reason in report.skipped]
    result = {"imported": report.imported, "skipped": skipped, "skipped_rows": rows}
    line = f"Imported {report.imported:,} into {shop}; skipped: {skipped:,}."
    print_result(result, line, as_json)


async def _embed(db: Database, settings: Settings, shop: str) -> None:
    from frugal.knowledge.base import KnowledgeBase
    from frugal.models.client import Models

    with suppress(FrugalError):  # an import needs no provider; the first searches will embed
        await KnowledgeBase(db, Models(settings, db), "", settings.context.window).embed(shop)
