"""`frugal learned`."""

from typing import Annotated

import typer

from frugal.cli.options import AsJson, DomainName, Shop, database
from frugal.cli.output import dollars, note, print_rows, print_text
from frugal.learning import report, store

Reset = Annotated[bool, typer.Option("--reset", help="Forget it all, and learn afresh.")]


def learned(
    shop: Shop = "sample", domain: DomainName = "", reset: Reset = False, as_json: AsJson = False
) -> None:
    """Show the reads and the use of tools that were learned from a shop's conversations."""
    with database() as connection:
        tallies, elsewhere = store.read(connection, shop, domain), store.places(connection)
        if reset:
            store.forget(connection, shop, domain)
    reads, tools = report.read_rows(tallies), report.schema_rows(tallies)
    if not (reads or tools):
        others = [f"--shop {s} --domain {d}" for s, d in elsewhere if (s, d) != (shop, domain)]
        hint = f" Try {'; '.join(others)}." if others else ""
        note(f"Nothing has been learned here yet.{hint}")
    elif reset:
        note(f"Forgot {len(reads)} reads, and the use of {len(tools)} tools.")
    elif as_json:
        print_rows([*reads, *tools], (), as_json)
    else:
        for row in reads:
            print_text(row["read"])
            made = f"made ahead {row['made']} times, saving about {dollars(row['usd'])}"
            rate = f"hit rate {row['hit_rate']:.0%} in {row['seen']} cases"
            print(f"  {rate}; {made if row['made'] else 'not made ahead'}")
        if tools:
            print("\nTools that are large enough to hold back:")
            uses = [{"tool": t["tool"], "used in": f"{t['use_rate']:.1%} of calls"} for t in tools]
            print_rows(uses)
