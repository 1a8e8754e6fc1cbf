"""`frugal import docs`: brings the stored articles into line with a folder, a file or a site."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx2

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob, Report
from frugal.knowledge import articles, documents, web
from frugal.knowledge.articles import Article
from frugal.knowledge.documents import Document, read_document
from frugal.knowledge.publishing import Withheld
from frugal.storage.database import Database
from frugal.text import encodable

LARGEST_TEXT_MB, LARGEST_MB = 20, {".pdf": 200, ".docx": 200, ".json": 200, ".jsonl": 200}
# Not read, and reported, since they may well hold help. Other files, such as images, are ignored.
OFFICE_SUFFIXES = {".doc", ".odt", ".rtf", ".pages", ".ppt", ".pptx", ".epub", ".mhtml"}
READER = "3-"  # raise it when files are read differently, so that unchanged ones are read again


class DocsImport:
    """An article takes the place of the one with the same URL, from the same file, or with the same
    path in its folder, so the folder may have moved. One that has left its folder or site is
    removed, and so is one that is now a draft. One that could not be read is kept."""

    def __init__(self, db: Database, job: ImportJob) -> None:
        self._db, self._job, self._report = db, job, Report()
        with db.begin() as connection:
            self._version, stored = articles.read(connection, job.shop)
        self._stored = {each["name"]: each for each in stored}
        self._new: dict[str, Article] = {}
        self._failed: set[str] = set()
        self._withheld: set[str] = set()

    def run(self) -> Report:
        report, stored, new = self._report, self._stored, self._new
        has_left = self._read_site() if self._job.url else self._read_files()
        report.imported = sum(bool(each["sections"]) for each in new.values())
        # A site that has no page at all is more likely broken than emptied.
        if not (report.imported or (self._withheld & stored.keys() and not self._job.url)):
            reasons = "; ".join(": ".join(each) for each in report.skipped[:5]) or "there is none"
            raise FrugalError(f"No article can be imported ({reasons}). Nothing was changed.")
        kept = {
            name: each
            for name, each in stored.items()
            if not (name in new or name in self._withheld)
            and (
                {name, _file_name(name)} & self._failed or not (self._job.replace or has_left(each))
            )
        }
        whole = [each for _, each in sorted((kept | new).items())]
        articles.replace(self._db, self._job.shop, whole, after=self._version)
        counts = Counter(
            "new"
            if name not in stored
            else "unchanged"
            if stored[name]["digest"] == each["digest"]
            else "changed"
            for name, each in new.items()
            if each["sections"]
        )
        counts["removed"] = len(stored.keys() - new.keys() - kept.keys())
        tally = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        report.notes.append(f"Articles: {tally}.")
        if others := len(kept.keys() - self._failed):
            report.notes.append(f"Kept from earlier imports: {others:,}. --replace removes them.")
        return report

    def _read_files(self) -> Callable[[Article], bool]:
        """Gives the test of whether a stored article that was not read again has left."""
        path, base_url = self._job.path.resolve(), self._job.base_url
        if not path.exists():
            raise FrugalError(f"Cannot read {self._job.path}: there is no such file or folder.")
        # Within a folder that was imported before, files keep the names that they had.
        roots = {Path(each["root"]) for each in self._stored.values() if each["root"]}
        root = max(roots.intersection(path.parents), default=path if path.is_dir() else path.parent)
        # A file's name may not be Unicode.
        files = {encodable(each.relative_to(root).as_posix()): each for each in _files(path)}
        for done, (name, file) in enumerate(files.items(), 1):
            suffix, folder = file.suffix.lower(), encodable(str(root))
            with self._attempt(name):
                data = _read(file)
                if suffix not in documents.EXPORTS:
                    self._add(
                        folder, name, data, partial(read_document, name, data, suffix, base_url)
                    )
                    continue
                for key, record in documents.export_records(data, suffix).items():
                    with self._attempt(f"{name}#{key}"):
                        read = partial(documents.read_record, record, key, base_url)
                        self._add(folder, f"{name}#{key}", repr(record).encode(), read)
            if done % 1000 == 0:
                self._job.progress(f"Read {done:,} of {len(files):,} files")
        return lambda each: (
            (name := _file_name(each["name"])) in files
            or Path(each["root"], name).is_relative_to(path)
        )

    def _read_site(self) -> Callable[[Article], bool]:
        """As `_read_files`. If the crawl may have missed pages, none is taken to have left."""
        earlier = {
            name: each["visit"]
            for name, each in self._stored.items()
            if "visit" in each and each["digest"].startswith(READER)
        }
        with httpx2.Client() as client:
            site = web.Site(self._job.url, client)
            for done, (url, page) in enumerate(site.pages(earlier), 1):
                with self._attempt(url):
                    self._add_page(url, page)
                if done % 25 == 1:
                    self._job.progress(f"Reading page {done:,}: {url}")
        if site.gaps:
            self._failed.update(filter(site.holds, self._stored))
        for gap in dict.fromkeys(site.gaps):
            self._report.notes.append(f"Pages that were not reached are kept, as {gap}.")
        return lambda each: site.holds(each["name"])

    def _add_page(self, url: str, page: web.Page | ValueError) -> None:
        if isinstance(page, ValueError):
            raise page
        if page.data is None:
            self._new[url] = self._stored[url].copy()
        else:
            name, address = unquote(urlsplit(url).path), page.visit["address"]
            self._add(
                "",
                url,
                page.data,
                partial(read_document, name, page.data, page.suffix, url=address),
            )
        self._new[url]["visit"] = page.visit

    def _add(self, root: str, name: str, data: bytes, read: Callable[[], Document]) -> None:
        digest = READER + sha256(self._job.base_url.encode() + data).hexdigest()[:32]
        if (before := self._stored.get(name)) and before["digest"] == digest:
            self._new[name] = before | {"root": root}
            return
        title, link, sections, warnings = read()
        # A web page that only lists others is kept, so that its links need not be fetched again.
        if not sections and (root or (before and before["sections"])):
            raise ValueError("it has no text")
        self._new[name] = Article(
            root=root, name=name, digest=digest, title=title, link=link, sections=sections
        )
        self._report.notes += [f"In {name}, {each}." for each in warnings]
        if before and before["root"] != root:
            self._report.notes.append(f"{name} takes the place of {Path(before['root'], name)}.")

    @contextmanager
    def _attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except Withheld as reason:
            self._withheld.add(name)
            self._report.skip(name, str(reason))
        except (OSError, ValueError, RecursionError) as error:
            self._failed.add(name)
            kept = ". Its earlier version is kept" if name in self._stored else ""
            self._report.skip(name, f"{getattr(error, 'strerror', None) or error}{kept}")


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(
            f for f in folders if not f.startswith((".", "__MACOSX", "node_modules"))
        )
        for file in (Path(folder, name) for name in sorted(names)):
            is_known = file.suffix.lower() in documents.SUFFIXES | OFFICE_SUFFIXES
            if is_known and not file.name.startswith((".", "~$")):
                yield file


def _read(file: Path) -> bytes:
    if file.suffix.lower() in OFFICE_SUFFIXES:
        raise ValueError("this format is not read; save it as .docx, PDF, HTML or Markdown")
    limit = LARGEST_MB.get(file.suffix.lower(), LARGEST_TEXT_MB)
    if file.stat().st_size > limit * 2**20:
        raise ValueError(f"it is over {limit} MB; split it")
    return file.read_bytes()


def _file_name(name: str) -> str:
    return re.sub(r"(?i)(\.jsonl?)#.*", r"\1", name)
