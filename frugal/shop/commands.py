"""The shop's own commands. They import what is heavy as they run, so `--help` stays instant."""

import asyncio
import sys
from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from frugal.cli.options import AsJson, DomainName, Shop
from frugal.cli.output import note, print_json, print_text
from frugal.errors import FrugalError

commands = typer.Typer()


@commands.command()
def search(
    query: Annotated[str | None, typer.Argument(help="Or pipe in a query a line.")] = None,
    shop: Shop = "sample",
    domain: DomainName = "",
    limit: Annotated[int, typer.Option(min=1, help="Rows to show.")] = 5,
    min_price: float | None = None,
    max_price: float | None = None,
    category: str | None = None,
    in_stock: Annotated[bool, typer.Option("--in-stock", help="Only what is in stock.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search a shop's products, as the agent does."""
    from frugal.settings import SAMPLE_SHOP, load_settings
    from frugal.shop import sample
    from frugal.shop.backend import backend_of
    from frugal.shop.money import price_text
    from frugal.storage.database import Database

    if query is None and sys.stdin.isatty():
        raise FrugalError("Give a query, or pipe in a query a line.")
    queries = [query] if query is not None else (line.strip("\ufeff \r\n") for line in sys.stdin)
    with closing(Database(load_settings().database)) as db, asyncio.Runner() as runner:
        if shop == SAMPLE_SHOP:
            sample.seed(db)
        backend = backend_of(domain, db, shop)
        if not runner.run(backend.version()):
            raise FrugalError(
                f"There is no catalogue for the shop {shop!r}. Check the name, or run: "
                f"frugal import catalog FILE --shop {shop}"
            )
        find = partial(backend.search, min_price=min_price, max_price=max_price, category=category)
        for text in queries:
            found = runner.run(find(text, in_stock=in_stock, limit=limit))
            rows = [row | {"price": row.get("price")} for row in found["results"]]
            if as_json:
                print_json({"query": text, "total": found["total"], "results": rows})
                continue
            for row in rows:
                mark = " (partial match)" if "match" in row else ""
                print_text(f"{row['id']}\t{price_text(row) or '-'}\t{row['title']}{mark}")
            note(f"{len(rows)} of {found['total']:,} for {text!r}")
