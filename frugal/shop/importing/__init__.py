"""The shop's kinds of `frugal import`. Each happens wholly or not at all, and changes only what
its file states."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from langchain_core.utils.iter import batch_iterate

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob, Report
from frugal.settings import SAMPLE_SHOP
from frugal.shop import sample
from frugal.shop.importing.common import NAMES, read
from frugal.shop.importing.orders import OrderReader
from frugal.shop.importing.product_rows import Privacy, RowReader, is_marked_private, numbered
from frugal.shop.importing.products import Merger
from frugal.shop.rows import Row
from frugal.shop.store import catalog, order_facts, orders, versions
from frugal.storage.database import Database

_SALE_DATES = NAMES["catalog"]["sale_dates"]
_FIRST_ORDERS_NEED = [  # a column from each list
    ["customer", "email", "phone", "billing_phone"],
    ["status", "payment", "fulfilment"],
]


def import_catalog(db: Database, job: ImportJob) -> Report:
    sheet, report = read("catalog", job, ["title", "brand", "id", "sku", "handle", "variant_id"])
    corrected = {name: "" for name, header in sheet.columns.items() if is_marked_private(header)}
    if "sale_price" in sheet.columns:
        for header, (name, pattern) in product(sheet.other_headers, _SALE_DATES.items()):
            if name not in sheet.columns and re.search(pattern, header, re.IGNORECASE):
                corrected[name] = header
    if corrected.keys() - job.columns.keys():  # read it again, as if --map had said so
        return import_catalog(db, replace(job, columns={**corrected, **job.columns}))
    with db.begin() as connection:
        before = versions.live(connection, job.shop, "catalog")
        starts_anew = job.replace or before.is_sample
        products = {} if starts_anew else catalog.everything(connection, job.shop)
    privacy = Privacy(job, before.details.get("columns_shown", {}), products.values())
    changed = Merger(products, sheet, RowReader(sheet, privacy, job.timezone)).merge(report)
    report.accept(len(changed))

    plain = [h for h in sheet.other_headers if not numbered(h) and h != "additional_attributes"]
    report.notes += privacy.notes(plain)
    if not sheet.columns.keys() & {"price", "sale_price"}:
        report.notes.append("No column is known as the price. --map 'price=COLUMN' names one.")
    if unpublished := sum(bool(products[key].get("unpublished")) for key in changed):
        report.notes.append(f"Unpublished, and so never shown: {unpublished:,}.")
    if kept := len(products) - report.imported:
        report.notes.append(f"Not in this file, and kept: {kept:,}. --replace removes them.")
    job.progress(f"Storing {len(products):,} products")
    catalog.publish(db, job.shop, products, after=before.version, columns_shown=privacy.choices)
    return report


def import_orders(db: Database, job: ImportJob) -> Report:
    if job.replace:
        raise FrugalError("Orders are never removed, as they record refunds. Leave out --replace.")
    if job.show:
        raise FrugalError("Only a catalogue has columns to show. See --map.")
    if "amount" in job.columns:  # the operator's choice is not to be second-guessed by a total
        job = replace(job, columns={"total": "", **job.columns})
    orders.apply_updates(db, job.shop)  # in case the last import died while applying its own
    with db.begin() as connection:
        before = versions.live(connection, job.shop, "orders")
    is_first = before.is_sample or not (before.version or before.details)
    needs = _FIRST_ORDERS_NEED if is_first else []
    sheet, report = read("orders", job, ["order_id"], *needs)
    ignored = sorted({*before.details.get("ignored", []), *job.hide})
    reader, odd, unclear = OrderReader(sheet, job.timezone, ignored), set[str](), set[str]()
    currencies = [] if is_first else before.details.get("currencies", [])

    def updates() -> Iterator[Row]:
        for batch in batch_iterate(orders.BATCH, reader.orders()):
            with db.begin() as connection:
                keys = [] if before.is_sample else [key for key, _ in batch]
                known = orders.stored(connection, job.shop, keys)
            for key, records in batch:
                with report.attempt(*records):  # half an order would have the wrong amount
                    row = orders.updated(key, known.get(key), reader.facts(records))
                    report.imported += 1
                    unclear.update(order_facts.unread_columns(row["details"]))
                    if len(odd) < 20 and row["status"] not in orders.STATUSES:
                        odd.add(row["status"])
                    if row["details"].get("currency") not in (None, *currencies):
                        currencies.append(row["details"]["currency"])
                    yield row
        report.accept(report.imported)

    values = {"is_sample": False, "details": {"currencies": currencies, "ignored": ignored}}
    versions.publish(db, job.shop, "orders", [updates()], before.version, **values)
    orders.apply_updates(db, job.shop)
    if sheet.other_headers:
        report.notes.append(f"Left out: {', '.join(sheet.other_headers)}.")
    if unclear:
        report.notes.append(
            f"Staff decide on orders with a figure in {', '.join(sorted(unclear))}. If that is the "
            "amount, total or refunded, say so with --map 'FIELD=COLUMN'. If not, --hide COLUMN."
        )
    if odd:
        report.notes.append(f"Statuses that allow no action: {'; '.join(sorted(odd))}.")
    return report


def after_import(db: Database, shop: str, kind: str) -> list[str]:
    removed = sample.give_way(db, kind) if shop == SAMPLE_SHOP else False
    return ["The sample shop's made-up data is removed."] if removed else []


IMPORTERS = {"catalog": import_catalog, "orders": import_orders}
