"""The shop's kinds of `frugal import`. Each happens wholly or not at all, and changes only what
its file states."""

import re
from collections.abc import Iterator
from dataclasses import replace

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob, Report
from frugal.files.sheets import Sheet
from frugal.files.spool import batches
from frugal.settings import SAMPLE_SHOP
from frugal.shop import sample
from frugal.shop.importing.common import NAMES, read
from frugal.shop.importing.orders import OrderReader
from frugal.shop.importing.privacy import Privacy, is_marked_private
from frugal.shop.importing.product_rows import RowReader, numbered
from frugal.shop.importing.products import Merger
from frugal.shop.rows import Row
from frugal.shop.store import catalog, order_facts, order_updates, orders, versions
from frugal.storage.database import Database


def import_catalog(db: Database, job: ImportJob) -> Report:
    sheet, report = read("catalog", job, ["title", "brand", "id", "sku", "handle", "variant_id"])
    private = [name for name, header in sheet.columns.items() if is_marked_private(header)]
    corrected = dict.fromkeys(private, "") | _sale_dates(sheet)
    if unnamed := {name: v for name, v in corrected.items() if name not in job.columns}:
        return import_catalog(db, replace(job, columns={**job.columns, **unnamed}))
    job.progress(f"Read {len(sheet.records):,} rows")
    with db.begin() as connection:
        before = versions.current(connection, job.shop, "catalog")
        starts_anew = job.replace or before["is_sample"]
        products = {} if starts_anew else catalog.everything(connection, job.shop)
    privacy = Privacy(job, before["details"].get("columns_shown", {}))
    stored_attributes = privacy.remove_hidden(products.values())
    merger = Merger(products, sheet, RowReader(sheet, privacy, job.timezone))
    merger.merge(report)
    report.accept(len(merger.changed))

    plain = [h for h in sheet.other_headers if not numbered(h) and h != "additional_attributes"]
    report.notes += privacy.notes(plain, stored_attributes)
    if not sheet.columns.keys() & {"price", "sale_price"}:
        report.notes.append("No column is known as the price. --map 'price=COLUMN' names one.")
    if unpublished := sum(bool(products[key].get("unpublished")) for key in merger.changed):
        report.notes.append(f"Unpublished, and so never shown: {unpublished:,}.")
    if kept := len(products) - report.imported:
        report.notes.append(f"Not in this file, and kept: {kept:,}. --replace removes them.")
    del merger  # its index of names is large
    details = {"columns_shown": privacy.choices}
    catalog.publish(
        db, job.shop, products, after=before["version"], details=details, progress=job.progress
    )
    return report


def _sale_dates(sheet: Sheet) -> dict[str, str]:
    """The headers of a sale's dates, where they have no usual name."""
    if "sale_price" not in sheet.columns:
        return {}
    return {
        name: header
        for name, pattern in NAMES["catalog"]["sale_dates"].items()
        for header in sheet.other_headers
        if name not in sheet.columns and re.search(pattern, header, re.IGNORECASE)
    }


def import_orders(db: Database, job: ImportJob) -> Report:
    if job.replace:
        raise FrugalError("Orders are never removed, as they record refunds. Leave out --replace.")
    if job.show:
        raise FrugalError("Only a catalogue has columns to show. See --map.")
    if "amount" in job.columns:  # the operator's choice is not to be second-guessed by a total
        job = replace(job, columns={"total": "", **job.columns})
    order_updates.apply_all(db, job.shop)  # in case the last import died while applying its own
    with db.begin() as connection:
        before = versions.current(connection, job.shop, "orders")
    has_orders = before["version"] or before["details"]
    first_needs = [
        ["customer", "email", "phone", "billing_phone"],
        ["status", "payment", "fulfilment"],
    ]
    needs = [] if has_orders and not before["is_sample"] else first_needs
    sheet, report = read("orders", job, ["order_id"], *needs)
    job.progress(f"Read {len(sheet.records):,} rows")
    ignored = sorted({*before["details"].get("ignored", []), *job.hide})
    reader, odd, unclear = OrderReader(sheet, job.timezone, ignored), set[str](), set[str]()
    currencies = [] if before["is_sample"] else before["details"].get("currencies", [])

    def updates() -> Iterator[list[Row]]:
        for batch in batches(reader.orders(), order_updates.BATCH):
            with db.begin() as connection:
                keys = [] if before["is_sample"] else [key for key, _ in batch]
                known = order_updates.known(connection, job.shop, keys)
            rows = []
            for key, records in batch:
                with report.attempt(*records):  # half an order would have the wrong amount
                    rows.append(order_updates.updated(key, known.get(key), reader.facts(records)))
            report.imported += len(rows)
            unclear.update(h for row in rows for h in order_facts.unread_columns(row["details"]))
            if len(odd) < 20:
                odd.update({row["status"] for row in rows} - orders.STATUSES)
            found = {row["details"].get("currency") for row in rows}
            currencies.extend(sorted(found - {None, *currencies}))
            yield rows
        report.accept(report.imported)

    details = {"currencies": currencies, "ignored": ignored}
    order_updates.publish(db, job.shop, updates(), before, details)
    if sheet.other_headers:
        report.notes.append(f"Left out: {', '.join(sheet.other_headers)}.")
    if unclear:
        report.notes.append(
            f"Staff decide on orders with a figure in {', '.join(sorted(unclear))}. If that is the "
            "amount, total or refunded, say so with --map 'FIELD=COLUMN'. If not, --hide COLUMN."
        )
    if odd:
        report.notes.append(f"Statuses that allow no action: {'; '.join(sorted(odd)[:20])}.")
    if len(currencies) > 1:
        report.notes.append(
            f"Orders are in {', '.join(currencies)}. The approval limit covers only the one that "
            f"`currency` names under [shops.{job.shop}]."
        )
    return report


def after_import(db: Database, shop: str, kind: str) -> list[str]:
    removed = sample.give_way(db, kind) if shop == SAMPLE_SHOP else False
    return ["The sample shop's made-up data is removed."] if removed else []


IMPORTERS = {"catalog": import_catalog, "orders": import_orders}
