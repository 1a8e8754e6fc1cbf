"""All that is learned is a set of counts, which add up and slowly fade."""

from typing import Any

Key = tuple[str, ...]  # the first part is the kind

# How many observations each kind remembers. Older ones fade, so that a change is noticed.
MEMORY = {"read": 60, "result": 60, "need": 2_000, "calls": 1_000}
MOST_KEYS = 1_000  # of one of those kinds; beyond it, the least seen go


class Counts(dict[str, float]):
    """`seen` is the number of observations behind the others. One that was never added is 0."""

    def __missing__(self, name: str) -> float:
        return 0


class Tallies:
    """Each key has named counts."""

    def __init__(self, rows: Any = ()) -> None:
        """`rows` is what `as_json` gave."""
        self._counts = {tuple(key): Counts(counts) for key, counts in rows}

    def as_json(self) -> list[Any]:
        return list(self._counts.items())

    def __getitem__(self, key: Key) -> Counts:
        return self._counts.get(key) or Counts()

    def __setitem__(self, key: Key, counts: dict[str, float]) -> None:
        self._counts[key] = Counts(counts)

    def of_kind(self, kind: str) -> list[tuple[Key, Counts]]:
        return [(key[1:], counts) for key, counts in self.as_json() if key[0] == kind]

    def add(self, key: Key, **amounts: float) -> None:
        counts = self._counts.setdefault(key, Counts())
        for name, more in amounts.items():
            counts[name] += more

    def update(self, new: "Tallies") -> None:
        for key, amounts in new.as_json():
            self.add(key, **amounts)

    def merge(self, new: "Tallies") -> None:
        """Add the new counts, and let old ones fade."""
        known = len(self._counts)
        self.update(new)
        for key in new._counts:
            counts = self._counts[key]
            if key[0] in MEMORY and (excess := counts["seen"] / MEMORY[key[0]]) > 1:
                self[key] = {name: round(count / excess, 4) for name, count in counts.items()}
        for kind in MEMORY if len(self._counts) > max(known, MOST_KEYS) else ():
            keys = [key for key in self._counts if key[0] == kind]
            if len(keys) > MOST_KEYS:
                for key in sorted(keys, key=lambda key: -self[key]["seen"])[MOST_KEYS * 9 // 10 :]:
                    del self._counts[key]
