"""`frugal import faq`, and `frugal import docs` for a folder, a file or a site."""

import os
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob, Report, read_table
from frugal.knowledge import articles, faq, pages, publishing
from frugal.knowledge.articles import Article
from frugal.knowledge.documents import EXPORTS, SUFFIXES, Source, read_document, split_export
from frugal.knowledge.web import Site
from frugal.storage.database import Database
from frugal.text import encodable, wording

FAQ_COLUMNS = {
    "question": "question,questions,q,query,标准问题,标准问,问题,常见问题,问,提问,title,标题",
    "answer": "answer,answers,a,reply,response,标准答案,答案,回答,回复,回复内容,答,content,内容"
    ",body",
    "similar": "similar questions,similar,alternatives,examples,相似问题,相似问法,相似问,扩展问",
}
_HTML = re.compile(r"</(p|div|li|a|b|strong|span|td)>|<br ?/?>")
LARGEST_TEXT_MB, LARGEST_MB = 20, {".pdf": 200, ".docx": 200, ".json": 200, ".jsonl": 200}
# Not read, and reported, since they may well hold help. Other files, such as images, are ignored.
OFFICE_SUFFIXES = {".doc", ".odt", ".rtf", ".pages", ".ppt", ".pptx", ".epub", ".mhtml"}
NOT_HELP = ".", "~$", "__MACOSX", "node_modules"  # how the names of such files and folders begin


def import_faq(db: Database, job: ImportJob) -> Report:
    aliases = {field: names.split(",") for field, names in FAQ_COLUMNS.items()}
    sheet, report = read_table(job, aliases, ["question"], ["answer"])
    pairs: dict[str, tuple[str, str]] = {}
    rows = 0
    for record in sheet.records:
        with report.attempt(record):
            record.check()
            publishing.check_public(fields := publishing.fields_of(record.others))
            question, answer = record["question"], record["answer"]
            if _HTML.search(answer):  # a helpdesk's export
                blocks = pages.read_article(answer, publishing.link(fields, "", ""))
                answer = "\n\n".join(text for _, text in blocks)
            if not (question and answer):
                raise ValueError("no answer" if question else "no question")
            similar = filter(None, map(str.strip, re.split(r"[\n|]", record["similar"])))
            new = {wording(q[: faq.LONGEST_QUESTION]): (q, answer) for q in (question, *similar)}
            if any(key in pairs and pairs[key][1] != answer for key in new):
                raise ValueError("an earlier row answers the same question differently")
            pairs |= new
            rows += 1
    report.accept(rows)
    with db.begin() as connection:
        if faq.version(connection, job.shop):
            report.notes.append("This takes the place of the shop's earlier FAQ.")
        faq.replace(connection, job.shop, list(pairs.values()))
        if job.replace:
            connection.execute(faq.additions.delete().filter_by(shop=job.shop))
        count = sa.select(sa.func.count()).select_from(faq.additions).filter_by(shop=job.shop)
        if added := connection.scalar(count):
            report.notes.append(
                f"Kept, and put before the file's answers: {added:,} that staff added."
                " --replace removes them."
            )
    return report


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
            new[name] = _article(source, stored.get(name), job, report)
        except (OSError, ValueError, RecursionError) as error:
            (withheld if isinstance(error, publishing.Withheld) else failed).add(name)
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

    same = {name for name in read & stored.keys() if stored[name]["digest"] == new[name]["digest"]}
    counts = {"new": read - stored.keys(), "changed": (read & stored.keys()) - same}
    counts |= {"unchanged": same, "removed": stored.keys() - whole.keys()}
    tally = ", ".join(f"{len(names):,} {what}" for what, names in counts.items() if names)
    report.imported = len(read)
    report.notes.append(f"Articles: {tally}.")
    if others:
        report.notes.append(f"Kept from earlier imports: {len(others):,}. --replace removes them.")
    return report


def _article(
    source: Source | Exception, before: Article | None, job: ImportJob, report: Report
) -> Article:
    if isinstance(source, Exception):
        raise source
    name, root, data, base_url = source.name, source.root, source.data, job.base_url
    digest = sha256(f"{articles.READER}{base_url}".encode() + (data or b"")).hexdigest()[:32]
    if before and (data is None or before["digest"] == digest):
        return before | {"root": root, "visit": source.visit}
    document = read_document(source, base_url, warn=report.notes.append)
    # A web page that only lists others is kept, so that its links need not be fetched again.
    if not document["sections"] and (root or (before and before["sections"])):
        raise ValueError("it has no text")
    if before and before["root"] != root:
        earlier = Path(before["root"], _file_name(name))
        if earlier.exists() and before["title"] != document["title"] and not job.replace:
            raise FrugalError(  # as when help/es/ follows help/en/
                f"{name} would take the place of another article, {earlier}. Nothing was changed. "
                "To keep both, import a folder that holds both. To keep only these, add --replace."
            )
        report.notes.append(f"{name} takes the place of {earlier}.")
    return {"root": root, "name": name, "digest": digest, **document, "visit": source.visit}


class Folder:
    """A folder of help pages, or one file. It has the same two methods as a `Site`."""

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


IMPORTERS = {"faq": import_faq, "docs": import_docs}
