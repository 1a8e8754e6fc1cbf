"""What every kind of `frugal import` shares: its request, its report, and reading its columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from pathlib import Path

from frugal.errors import FrugalError
from frugal.files.sheets import Record, Sheet, read_sheet


@dataclass(frozen=True)
class ImportJob:
    shop: str
    path: Path
    columns: Mapping[str, str] = field(default_factory=dict)  # --map: each field's header
    replace: bool = False
    show: Sequence[str] = ()
    hide: Sequence[str] = ()
    timezone: tzinfo = UTC  # the shop's, for dates that name none
    progress: Callable[[str], None] = lambda _: None
    url: str = ""  # of a help site, in place of `path`
    base_url: str = ""  # where a folder of articles is published


@dataclass
class Report:
    imported: int = 0
    skipped: list[tuple[str, str]] = field(default_factory=list)  # where, and why
    notes: list[str] = field(default_factory=list)

    def skip(self, where: str, reason: str) -> None:
        self.skipped.append((where, reason))

    @contextmanager
    def attempt(self, *records: Record) -> Iterator[None]:
        """Skip these records if the block raises ValueError."""
        try:
            yield
        except ValueError as error:
            for record in records:
                self.skip(record.where, str(error))

    def accept(self, count: int) -> None:
        """Call before anything is changed: an import of nothing is refused."""
        self.skipped.sort(key=lambda skip: (len(skip[0]), skip[0]))  # line 9 before line 10
        if not count:
            first = f" ({': '.join(self.skipped[0])})" if self.skipped else ""
            raise FrugalError(f"No row can be imported{first}. Nothing was changed.")
        self.imported = count


def read_table(
    job: ImportJob,
    aliases: Mapping[str, Sequence[str]],
    *needs: Sequence[str],
    nested: Mapping[str, str] | None = None,
) -> tuple[Sheet, Report]:
    """The job's file, and a report that says which columns were recognised. Each of `needs` lists
    fields of which the file must have one."""
    sheet = read_sheet(job.path, aliases, job.columns, nested)
    for fields in needs:
        if not sheet.columns.keys() & set(fields):
            raise FrugalError(
                f"{job.path} has no column that is known as the {fields[0]}. Name it with "
                f"--map '{fields[0]}=COLUMN'. It has: {', '.join(sheet.headers)[:500]}."
            )
    columns = ", ".join(f"{name}={header}" for name, header in sheet.columns.items())
    unread = [f"Not read, as its columns differ: {name}." for name in sheet.unread]
    return sheet, Report(notes=[f"Columns: {columns}.", *unread])
