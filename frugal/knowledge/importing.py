"""`frugal import faq` and `frugal import docs`."""

import re

import sqlalchemy as sa

from frugal.files.importing import ImportJob, Report, read_table
from frugal.knowledge import faq, publishing
from frugal.storage.database import Database
from frugal.text import wording

FAQ_COLUMNS = {
    "question": "question,questions,q,query,标准问题,标准问,问题,常见问题,问,提问,title,标题",
    "answer": "answer,answers,a,reply,response,标准答案,答案,回答,回复,回复内容,答,content,内容"
    ",body",
    "similar": "similar questions,similar,alternatives,examples,相似问题,相似问法,相似问,扩展问",
}
_HTML = re.compile(r"</(p|div|li|a|b|strong|span|td)>|<br ?/?>")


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
                from frugal.knowledge.documents import html_blocks

                blocks = html_blocks(answer, publishing.link(fields, "", ""))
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
    from frugal.knowledge.import_docs import import_docs  # its libraries are slow to import

    return import_docs(db, job)


IMPORTERS = {"faq": import_faq, "docs": import_docs}
