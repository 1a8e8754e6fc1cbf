"""`frugal import faq` and `frugal import docs`."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from hashlib import sha256
from pathlib import Path

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob, Report, read_table
from frugal.knowledge import articles, faq
from frugal.knowledge.articles import Article
from frugal.knowledge.words import wording
from frugal.storage.database import Database
from frugal.text import encodable

FAQ_COLUMNS = {
    "question": "question,questions,q,query,标准问题,标准问,问题,常见问题,问,提问,title,标题",
    "answer": "answer,answers,a,reply,response,标准答案,答案,回答,回复,回复内容,答,content,内容",
    "similar": "similar questions,similar,alternatives,examples,相似问题,相似问法,相似问,扩展问",
}
LARGEST_PDF_MB, LARGEST_TEXT_MB = 200, 20
# Not read, and reported, since they may well hold help. Other files, such as images, are ignored.
OFFICE_SUFFIXES = {".doc", ".docx", ".odt", ".rtf", ".pages", ".ppt", ".pptx", ".epub", ".mhtml"}


def import_faq(db: Database, job: ImportJob) -> Report:
    aliases = {field: names.split(",") for field, names in FAQ_COLUMNS.items()}
    sheet, report = read_table(job, aliases, ["question"], ["answer"])
    pairs: dict[str, tuple[str, str]] = {}
    rows = 0
    for record in sheet.records:
        with report.attempt(record):
            record.check()
            question, answer = str(record["question"]), str(record["answer"])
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
        if added := faq.added(connection, job.shop):
            report.notes.append(
                f"Kept, and put before the file's answers: {len(added):,} that staff added."
                " --replace removes them."
            )
    return report


def import_docs(db: Database, job: ImportJob) -> Report:
    """An article takes the place of the one from the same file, or with the same path in its
    folder, so the folder may have moved. One whose file has left the folder is removed."""
    from frugal.knowledge.documents import SUFFIXES

    path, report = job.path.resolve(), Report()
    if not path.exists():
        raise FrugalError(f"Cannot read {job.path}: there is no such file or folder.")
    if not (files := list(_files(path, SUFFIXES | OFFICE_SUFFIXES))):
        raise FrugalError(f"{job.path} has no Markdown, HTML, text or PDF files.")
    with db.begin() as connection:
        version, stored = articles.read(connection, job.shop)
    old = {} if job.replace else {each["name"]: each for each in stored}
    by_file = {_file_of(each): each for each in old.values()}
    # Within a folder that was imported before, files keep the names that they had.
    roots = [each for each in map(Path, {a["root"] for a in old.values()}) if each in path.parents]
    root = max(roots, default=path if path.is_dir() else path.parent)

    new: dict[str, Article] = {}
    counts: Counter[str] = Counter()
    for done, file in enumerate(files, 1):
        name = encodable(file.relative_to(root).as_posix())  # a file's name may not be Unicode
        before = by_file.get(file) or old.get(name)
        try:
            new[name] = _article(file, root, name, before, report)
        except (OSError, ValueError, RecursionError) as error:
            kept = ". Its earlier version is kept" if before else ""
            report.skip(name, f"{getattr(error, 'strerror', None) or error}{kept}")
            continue
        is_same = before and before["digest"] == new[name]["digest"]
        counts["unchanged" if is_same else "changed" if before else "new"] += 1
        if before:
            old.pop(before["name"], None)
            if not is_same and (other := _file_of(before)) != file:
                report.notes.append(f"{name} takes the place of {other}.")
        if done % 1000 == 0:
            job.progress(f"Read {done:,} of {len(files):,} files")
    if not new:
        reasons = "; ".join(": ".join(each) for each in report.skipped[:5])
        raise FrugalError(f"No file can be imported ({reasons}). Nothing was changed.")
    report.accept(len(new))

    present = set(files)
    kept_articles = {
        name: each
        for name, each in old.items()
        if _file_of(each) in present or path not in _file_of(each).parents
    }
    whole = [each for _, each in sorted((kept_articles | new).items())]
    articles.replace(db, job.shop, whole, after=version)
    counts["removed"] = len(stored) + counts["new"] - len(whole)
    tally = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    report.notes.append(f"Articles: {tally}.")
    if kept_articles:
        report.notes.append(
            f"Kept from earlier imports: {len(kept_articles):,}. --replace removes them."
        )
    return report


def _files(path: Path, suffixes: Collection[str]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(each for each in folders if not each.startswith((".", "__MACOSX")))
        for file in (Path(folder, name) for name in sorted(names)):
            if file.suffix.lower() in suffixes and not file.name.startswith((".", "~$")):
                yield file


def _article(file: Path, root: Path, name: str, before: Article | None, report: Report) -> Article:
    from frugal.knowledge.documents import read_document

    suffix = file.suffix.lower()
    if suffix in OFFICE_SUFFIXES:
        raise ValueError("this format is not read; save it as PDF, HTML or Markdown")
    limit = LARGEST_PDF_MB if suffix == ".pdf" else LARGEST_TEXT_MB
    if file.stat().st_size > limit * 2**20:
        raise ValueError(f"it is over {limit} MB; split it")
    data = file.read_bytes()
    folder, digest = encodable(str(root)), sha256(data).hexdigest()[:32]
    if before and before["digest"] == digest:
        return before | {"root": folder, "name": name}
    document = read_document(Path(name), data)
    if document.warning:
        report.notes.append(f"In {name}, {document.warning}.")
    return Article(
        root=folder,
        name=name,
        digest=digest,
        title=document.title,
        link=document.link,
        sections=document.sections,
    )


def _file_of(article: Article) -> Path:
    return Path(article["root"], article["name"])


IMPORTERS = {"faq": import_faq, "docs": import_docs}
