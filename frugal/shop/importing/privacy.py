"""Which of a catalogue's other columns shoppers may see. A column is private unless it is known to
be for them, or the operator has named it."""

import re
from collections.abc import Iterable
from functools import lru_cache

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob
from frugal.files.sheets import bare
from frugal.shop.importing.common import NAMES, words
from frugal.shop.rows import Row

_NO_SPECIFICATION = re.compile("|".join(NAMES["catalog"]["patterns"].values()), re.I)
_LONGEST_FIRST = sorted(words("catalog")["for_shoppers"], key=len, reverse=True)
_FOR_SHOPPERS = re.compile(f"(?:(?:{'|'.join(_LONGEST_FIRST)})s?){{1,5}}")
_NOTE = re.compile(r"[(（\[].*[)）\]]")
_PREFIX = re.compile(r"^(variant[ _]|g:)?((attributes|specs|specifications)\.)?", re.I)


@lru_cache(4096)
def attribute_name(header: str) -> str:
    """Without the path that JSON gives it, or the note that Shopify adds to a metafield."""
    return re.sub(r" \(product\.metafields\..*\)", "", _PREFIX.sub("", header))


@lru_cache(4096)
def may_describe(header: str) -> bool:
    return not _NO_SPECIFICATION.search(header)


@lru_cache(4096)
def _is_for_shoppers(header: str) -> bool:
    name = attribute_name(header)
    is_spec = header.lower().startswith(("specs.", "specifications."))
    is_known = is_spec or _FOR_SHOPPERS.fullmatch(bare(_NOTE.sub("", name)))
    return bool(is_known) and may_describe(name)


def is_marked_private(header: str) -> bool:
    """As "Price (wholesale)" is, which must not be taken for the price."""
    note = _NOTE.search(header)
    return bool(note and re.search(NAMES["catalog"]["patterns"]["private"], note[0], re.I))


class Privacy:
    """Remembers the operator's choices from one import to the next, and reports what it decided."""

    def __init__(self, job: ImportJob, earlier: dict[str, bool], products: Iterable[Row]) -> None:
        """Also removes what --hide names from these stored products."""
        self._named = (*job.show, *job.hide)
        hidden = {_key(name): False for name in job.hide}
        self.choices = earlier | {_key(name): True for name in job.show} | hidden
        self._decided: dict[str, bool] = {}
        self._stored: set[str] = set()
        for part in (each for p in products for each in (p, *p.get("variants", []))):
            for group in (part.get("attributes", {}), part.get("options", {})):
                self._stored.update(map(_key, group))
                for name in [name for name in group if _key(name) in hidden]:
                    del group[name]
        self._still_stored = self._stored - hidden.keys()

    def shows(self, header: str, *, platform_shows: bool | None = None) -> bool:
        default = _is_for_shoppers(header) if platform_shows is None else platform_shows
        self._decided[header] = is_shown = self.choices.get(_key(header), default)
        return is_shown

    def notes(self, headers: list[str]) -> list[str]:
        decided = self._decided | {h: self.shows(h) for h in headers if h not in self._decided}
        for name in self._named:
            if _key(name) not in self._stored | set(map(_key, decided)):
                others = ", ".join(decided)[:500]
                raise FrugalError(f"There is no column {name!r} to show or hide among: {others}.")
        hidden = [header for header, is_shown in decided.items() if not is_shown]
        remain = [h for h in hidden if _key(h) in self._still_stored]
        groups = {
            "Shown to customers (--hide COLUMN hides one)": [h for h in decided if decided[h]],
            "Private (--show COLUMN shows one)": [h for h in hidden if h not in remain],
            "Still shown as stored earlier (--hide COLUMN removes one, --show updates it)": remain,
        }
        return [f"{label}: {', '.join(names)}." for label, names in groups.items() if names]


@lru_cache(4096)
def _key(header: str) -> str:
    return bare(attribute_name(header.strip()))
