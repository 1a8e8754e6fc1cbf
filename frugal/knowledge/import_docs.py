"""`frugal import docs`: brings the stored articles into line with a folder, a file or a site."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob, Report
from frugal.knowledge import articles
from frugal.knowledge.articles import Article
from frugal.knowledge.documents import EXPORTS, SUFFIXES, Source, read_document, split_export
from frugal.knowledge.publishing import Withheld
from frugal.knowledge.web import Site
from frugal.storage.database import Database
from frugal.text import encodable

LARGEST_TEXT_MB, LARGEST_MB = 20, {".pdf": 200, ".docx": 200, ".json": 200, ".jsonl": 200}
# Not read, and reported, since they may well hold help. Other files, such as images, are ignored.
OFFICE_SUFFIXES = {".doc", ".odt", ".rtf", ".pages", ".ppt", ".pptx", ".epub", ".mhtml"}
NOT_HELP = ".", "~$", "__MACOSX", "node_modules"  # how the names of such files and folders begin


def import_docs(db: Database, job: ImportJob) -> Report:
    """An article takes the place of the one with the same URL, or the same path in its folder, so
    the folder may have moved. One that has left its folder or site is removed, and so is one that
    is now a draft. One that could not be read is kept."""
    with db.begin() as connection:
        version, listed = articles.read(connection, job.shop)
    stored, report = {each["name"]: each for each in listed}, Report()
    place = (Site if job.url else Folder)(job, stored)
    new: dict[str, Article] = {}
    withheld, failed = set[str](), set[str]()
    for name, source in place.sources():
        try:
            new[name] = _article(source, stored.get(name), job.base_url, report)
        except (OSError, ValueError, RecursionError) as error:
            (withheld if isinstance(error, Withheld) else failed).add(name)
            note = ". Its earlier version is kept" if name in stored and name in failed else ""
            report.skip(name, f"{getattr(error, 'strerror', None) or error}{note}")
    read = {name for name, each in new.items() if each["sections"]}
    # A site that has no page at all is more likely broken than emptied.
    if not read and (job.url or withheld.isdisjoint(stored)):
        reasons = "; ".join(": ".join(each) for each in report.skipped[:5]) or "there is none"
        raise FrugalError(f"No article can be imported ({reasons}). Nothing was changed.")

    others = {name for name, each in stored.items() if not (job.replace or place.holds(each))}
    unread = {name for name in stored if not failed.isdisjoint([name, _file_name(name)])}
    whole = {name: stored[name] for name in others - withheld | unread} | new
    articles.replace(db, job.shop, [whole[name] for name in sorted(whole)], after=version)

    counts = Counter(new=len(read - stored.keys()))
    for name in sorted(read & stored.keys()):
        counts["unchanged" if stored[name]["digest"] == new[name]["digest"] else "changed"] += 1
    counts["removed"] = len(stored.keys() - whole.keys())
    tally = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    report.imported = len(read)
    report.notes.append(f"Articles: {tally}.")
    if others:
        report.notes.append(f"Kept from earlier imports: {len(others):,}. --replace removes them.")
    return report


def _article(
    source: Source | Exception, before: Article | None, base_url: str, report: Report
) -> Article:
    if isinstance(source, Exception):
        raise source
    name, root, data = source.name, source.root, source.data
    digest = sha256(f"{articles.READER}{base_url}".encode() + (data or b"")).hexdigest()[:32]
    if before and (data is None or before["digest"] == digest):
        return before | {"root": root, "visit": source.visit}
    title, link, sections, warnings = read_document(source, base_url)
    # A web page that only lists others is kept, so that its links need not be fetched again.
    if not sections and (root or (before and before["sections"])):
        raise ValueError("it has no text")
    report.notes += [f"In {name}, {each}." for each in warnings]
    if before and before["root"] != root:
        report.notes.append(f"{name} takes the place of {Path(before['root'], name)}.")
    return Article(
        root=root,
        name=name,
        digest=digest,
        title=title,
        link=link,
        sections=sections,
        visit=source.visit,
    )


class Folder:
    """Or one file."""

    def __init__(self, job: ImportJob, stored: Mapping[str, Article]) -> None:
        self._path, self._progress = (path := job.path.resolve()), job.progress
        if not path.exists():
            raise FrugalError(f"Cannot read {job.path}: there is no such file or folder.")
        # Within a folder that was imported before, files keep the names that they had.
        roots = {Path(each["root"]) for each in stored.values()}.intersection(path.parents)
        self._root = root = max(roots, default=path if path.is_dir() else path.parent)
        # A file's name may not be Unicode.
        self._files = {encodable(each.relative_to(root).as_posix()): each for each in _files(path)}

    def holds(self, article: Article) -> bool:
        name = _file_name(article["name"])
        return name in self._files or Path(article["root"], name).is_relative_to(self._path)

    def sources(self) -> Iterator[tuple[str, Source | Exception]]:
        for done, (name, file) in enumerate(self._files.items(), 1):
            suffix = file.suffix.lower()
            try:
                if suffix in OFFICE_SUFFIXES:
                    raise ValueError("this format is not read; save it as .docx, PDF or HTML")
                if file.stat().st_size > (limit := LARGEST_MB.get(suffix, LARGEST_TEXT_MB)) * 2**20:
                    raise ValueError(f"it is over {limit} MB; split it")
                whole = Source(name, file.read_bytes(), suffix, encodable(str(self._root)))
                for each in split_export(whole) if suffix in EXPORTS else [whole]:
                    yield each.name, each
            except (OSError, ValueError, RecursionError) as error:
                yield name, error
            if done % 1000 == 0:
                self._progress(f"Read {done:,} of {len(self._files):,} files")


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(each for each in folders if not each.startswith(NOT_HELP))
        files = (Path(folder, name) for name in sorted(names) if not name.startswith(NOT_HELP))
        yield from (each for each in files if each.suffix.lower() in SUFFIXES | OFFICE_SUFFIXES)


def _file_name(name: str) -> str:
    return re.sub(r"(?i)(\.jsonl?)#.*", r"\1", name)
