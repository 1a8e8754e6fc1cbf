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
    is_known = header.lower().startswith(("specs.", "specifications.")) or _FOR_SHOPPERS.fullmatch(
        bare(_NOTE.sub("", name))
    )
    return bool(is_known) and may_describe(name)


def is_marked_private(header: str) -> bool:
    """As "Price (wholesale)" is, which must not be taken for the price."""
    note = _NOTE.search(header)
    return bool(note and re.search(NAMES["catalog"]["patterns"]["private"], note[0], re.I))


class Privacy:
    """Remembers the operator's choices from one import to the next, and reports what it decided."""

    def __init__(self, job: ImportJob, earlier: dict[str, bool]) -> None:
        self._job = job
        self._hidden_now = {_key(name) for name in job.hide}
        self.choices = earlier | {_key(name): True for name in job.show}
        self.choices |= dict.fromkeys(self._hidden_now, False)
        self._decided: dict[str, bool] = {}

    def shows(self, header: str, *, platform_shows: bool | None = None) -> bool:
        default = _is_for_shoppers(header) if platform_shows is None else platform_shows
        self._decided[header] = is_shown = self.choices.get(_key(header), default)
        return is_shown

    def remove_hidden(self, products: Iterable[Row]) -> set[str]:
        """Apply --hide to what is stored. Gives the attributes that were stored."""
        stored: set[str] = set()
        for product in products:
            for part in (product, *product.get("variants", [])):
                for group in (part.get("attributes", {}), part.get("options", {})):
                    stored.update(map(_key, group))
                    for name in [name for name in group if _key(name) in self._hidden_now]:
                        del group[name]
        return stored

    def notes(self, headers: list[str], stored: set[str]) -> list[str]:
        for header in headers:
            if header not in self._decided:
                self.shows(header)
        seen = stored | set(map(_key, self._decided))
        for name in (*self._job.show, *self._job.hide):
            if _key(name) not in seen:
                others = ", ".join(self._decided)[:500]
                raise FrugalError(f"There is no column {name!r} to show or hide among: {others}.")
        hidden = [header for header, is_shown in self._decided.items() if not is_shown]
        remain = [h for h in hidden if _key(h) in stored - self._hidden_now]
        groups = {
            "Shown to customers (--hide COLUMN hides one)": [
                header for header, is_shown in self._decided.items() if is_shown
            ],
            "Private (--show COLUMN shows one)": [h for h in hidden if h not in remain],
            "Still shown as stored earlier (--hide COLUMN removes one, --show updates it)": remain,
        }
        return [f"{label}: {', '.join(names)}." for label, names in groups.items() if names]


@lru_cache(4096)
def _key(header: str) -> str:
    return bare(attribute_name(header.strip()))
