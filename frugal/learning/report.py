"""What has been learned, as rows for people to read."""

from typing import Any

from frugal.learning.reads import known_rules, odds_of
from frugal.learning.tallies import Tallies

Row = dict[str, Any]


def read_rows(learned: Tallies) -> list[Row]:
    """A row for each rule. `made` counts its reads ahead, and `usd` is their estimated saving.

    `hit_rate` is how often the model asked for the read in the `seen` cases where it was left to
    decide. It is for the situations in which the read is made, or else for the likeliest one.
    """
    rows = []
    for rule in known_rules(learned):
        every = [n for key, n in learned.of_kind("read") if key[0] == rule.key and n["seen"]]
        situations = [n for n in every if n["made"]] or sorted(every, key=odds_of)[-1:]
        seen, hits = (sum(n[name] for n in situations) for name in ("seen", "now"))
        made = learned["made", rule.key]
        rows.append(
            {
                "read": str(rule),
                "seen": round(seen),
                "hit_rate": round(hits / (seen or 1), 3),
                "made": round(made["seen"]),
                "usd": round(made["usd"], 6),
            }
        )
    return sorted(rows, key=lambda row: -row["usd"])


def schema_rows(learned: Tallies) -> list[Row]:
    """The tools that are large enough to hold back, with the share of model calls that use each."""
    overall = ((key[0], counts) for key, counts in learned.of_kind("need") if len(key) == 1)
    rows = [{"tool": name, "use_rate": round(n["used"] / n["seen"], 4)} for name, n in overall]
    return sorted(rows, key=lambda row: (-row["use_rate"], row["tool"]))
