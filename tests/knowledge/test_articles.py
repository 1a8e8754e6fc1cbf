import json
import shutil
from hashlib import sha256
from io import BytesIO
from zipfile import ZipFile

import pytest
from fpdf import FPDF
from PIL import Image

from frugal.errors import FrugalError
from frugal.knowledge import articles
from frugal.knowledge.base import KnowledgeBase
from frugal.models.client import Models

LINK = "https://help.example.com/stay"
PARKING, PETS = "The garage costs 12 euros a night.", "Dogs under ten kilos are welcome."
MARKDOWN = f"""---
title: Your stay
url: {LINK}
---
## Parking
{PARKING}
<!-- staff: the code is 4711 -->

**Pets**
--------
{PETS}
"""
HTML = f"""<html><head><title>Help centre</title><link rel="canonical" href="{LINK}">
<style>p {{}}</style><body><nav>Home</nav><script>track()</script><h1>Your stay</h1>
<h2>Parking<a class="headerlink" href="#p">¶</a></h2><p>{PARKING}<!-- the code is 4711 -->
<h2>Pets</h2><div>{PETS}</div><footer>Imprint</footer>"""
TEXT = f"Parking\n\n{PARKING}\n\nPets\n\n{PETS}\n"


def pdf(password=None, scanned_pages=0, has_text=True):
    document = FPDF()
    document.add_page()
    lines = ("", 20, "Your stay"), ("B", 11, "Parking"), ("", 11, PARKING), ("B", 11, "Pets")
    for style, size, text in (*lines, ("", 11, PETS)) if has_text else ():
        document.set_font("helvetica", style, size)
        document.cell(text=text, h=10, new_x="LMARGIN", new_y="NEXT")
    for _ in range(scanned_pages):
        document.add_page()
        document.image(Image.new("L", (9, 9)), w=180)
    if password is not None:
        document.set_encryption("owner", password)
    return bytes(document.output())


@pytest.fixture
def find(db, settings):
    async def search(text, db=db):
        knowledge = KnowledgeBase(db, Models(settings, db), "shop", 8000)
        await knowledge.load("s")
        return (await knowledge.find("s", text, None, is_guess=True)).rows

    return search


@pytest.mark.parametrize(
    ("name", "content", "link"),
    [
        ("a.md", MARKDOWN, LINK),
        ("a.MD", MARKDOWN.replace("\n", "\r\n").encode("utf-16"), LINK),
        ("a.html", HTML, LINK),
        ("Your_stay.txt", TEXT, ""),
        ("a.pdf", pdf(), ""),
        ("opens without a password.pdf", pdf(password=""), ""),
    ],
    ids=["markdown", "windows", "html", "text", "pdf", "restricted pdf"],
)
async def test_each_format_is_split_by_heading(load, db, name, content, link):
    assert load({name: content}).imported == 1
    _, [article] = await db.run(articles.read, "s")
    assert (article["title"], article["link"]) == ("Your stay", link)
    sections = [(headings[-1], text) for headings, text in article["sections"]]
    assert sections == [("Parking", PARKING), ("Pets", PETS)]


@pytest.mark.parametrize(
    ("question", "heading"),
    [
        ("May I bring my dog?", "Pets"),
        ("请问早餐几点开始", "餐饮"),
        ("チェックアウトは何時ですか", "ご出発"),
        ("¿Puedo cancelar gratis?", "Cancelación"),
        ("수영장은 언제 열어요", "시설"),
        ("Есть ли парковка?", "Машина"),
    ],
)
async def test_search_in_any_script(load, find, question, heading):
    others = {
        "餐饮": "早餐每天七点至十点供应。",
        "发票": "退房时可在前台开具发票。",
        "ご出発": "チェックアウトは午前11時までです。",
        "ご到着": "チェックインは午後3時からです。",
        "Cancelación": "Es gratuita hasta dos días antes.",
        "시설": "수영장 이용 시간은 9시부터입니다.",
        "Машина": "Место на парковке стоит 500 рублей.",
    }
    load({"a.md": MARKDOWN, "b.md": "".join(f"# {h}\n{text}\n" for h, text in others.items())})
    assert (await find(question))[0]["source"].endswith(heading)
    assert await find("qwzx") == []


@pytest.mark.parametrize(
    ("name", "encoding", "text"),
    [
        ("a.txt", "cp932", "チェックアウトは午前11時までです。延長は有料です。"),
        ("a.txt", "gb18030", "早餐每天七点至十点供应。"),
        ("a.txt", "cp1252", "La cancelación es gratuita hasta dos días antes."),
        ("a.txt", "utf-8", "Opening hours\n\nMon-Fri 9-5\n\nSat 10-2"),
        ("a.md", "utf-8", "Type 2 * 3 to begin.\n\nThen go on."),
        ("a.html", "utf-8", "早餐"),
    ],
)
async def test_text_is_kept_whole(load, db, name, encoding, text):
    load({name: text.encode(encoding)})
    assert (await db.run(articles.read, "s"))[1][0]["sections"] == [[[], text]]


async def test_a_long_section_is_split_and_nothing_is_lost(load, db, find):
    sentences = [f"Rule r{n} applies to everyone." for n in range(400)]
    load({"a.md": f"# Rules\n{' '.join(sentences)}\n## Closed on Sundays\n## Last\n```\n# a\n```"})
    _, [article] = await db.run(articles.read, "s")
    texts = [text for _, text in article["sections"]]
    assert all(any(each in text for text in texts) for each in [*sentences, "Sundays", "# a"])
    assert max(map(len, texts)) <= 1200
    assert "r333 applies" in (await find("r333"))[0]["text"]


async def test_a_second_import_replaces_what_changed(load, any_db, find, tmp_path):
    def again(files, **options):
        return load(files, into=any_db, **options).notes[0]

    again({"a.md": MARKDOWN, "sub/a.md": "Sauna until nine.", "gone.md": "Tennis is free."})
    again({"other.md": "Bicycles for hire."}, folder="more")
    (tmp_path / "help/gone.md").unlink()
    assert again({"a.md": MARKDOWN.replace("12", "15")}) == (
        "Articles: 1 changed, 1 unchanged, 1 removed."
    )
    assert again({"sub/a.md": "Sauna until noon."}, path="sub/a.md") == "Articles: 1 changed."
    shutil.move(tmp_path / "help", tmp_path / "moved")
    assert again({}, folder="moved") == "Articles: 2 unchanged."
    for word, text in ("garage", "15"), ("sauna", "noon"), ("bicycles", "hire"):
        assert [text in row["text"] for row in await find(word, any_db)] == [True]
    assert "Tennis" not in str(await find("tennis", any_db))
    again({}, folder="moved", replace=True)
    assert await find("bicycles", any_db) == []


async def test_another_folders_article_is_not_replaced_unasked(load, find):
    load({"returns.md": "# Returns\n\nThirty days."}, folder="help/en")
    with pytest.raises(FrugalError, match="place of another article"):
        load({"returns.md": "# Devoluciones\n\nTreinta días."}, folder="help/es")
    assert await find("thirty")
    assert load({}, folder="help").imported == 2
    assert await find("thirty") and await find("treinta")
    assert load({"en/returns.md": "# Returns\n\nSixty days."}, folder="copy").imported == 1
    assert await find("sixty") and not await find("thirty")


async def test_an_import_that_was_overtaken_changes_nothing(load, any_db):
    load({"a.md": MARKDOWN}, into=any_db)
    with pytest.raises(FrugalError, match="Another import"):
        articles.replace(any_db, "s", [], after="")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", pdf(password="secret"), "encrypted"),
        ("a.pdf", pdf(scanned_pages=1, has_text=False), "scan"),
        ("a.pdf", b"%PDF-1.7 cut", "damaged"),
        ("a.md", "\n", "no text"),
        ("a.txt", b"PK\3\4\0\0\0", "not text"),
        ("a.docx", b"PK", "not a Word file"),
        ("a.doc", b"\xd0", "save it as .docx"),
        ("a.json", "{", "not valid JSON"),
        ("a.md", "---\ntitle: a: b\ndraft: true\n---\nText", "front matter"),
    ],
    ids=["encrypted", "scan", "damaged", "empty", "binary", "word", "old", "json", "yaml"],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(load, name, content, cause):
    with pytest.raises(FrugalError, match=f"{name}.*{cause}"):
        load({name: content})
    report = load({"good.md": MARKDOWN, "logo.png": b"\0", ".git/x.md": "x"})
    assert (report.imported, [where for where, _ in report.skipped]) == (1, [name])


def test_scanned_pages_among_others_are_reported(load):
    assert "need OCR: 2, 3" in load({"a.pdf": pdf(scanned_pages=2)}).notes[0]


@pytest.mark.parametrize("cites", [True, False])
async def test_the_reply_names_its_source(load, agent, say, model, find, cites):
    load({"a.md": MARKDOWN})
    [row] = await find("garage")
    said = "It's twelve." if cites else "It is 12 euros a night."
    model.then(f"{said} [{row['id']}]" if cites else said, "I cannot say.")
    pieces = []
    report = await say("Is there a garage?", shop="s", on_text=lambda _, text: pieces.append(text))
    assert PARKING in model.last_result
    assert report["reply"] == "".join(pieces) == f"{said}\n\nSource: Your stay > Parking {LINK}"
    assert "Source" not in (await say("And is the garage nice?", shop="s"))["reply"]


def test_the_command(frugal, tmp_path):
    (tmp_path / "a.md").write_text(MARKDOWN)
    done = frugal("import", "docs", "a.md", "--shop", "s", "--json")
    assert json.loads(done.stdout) == {"imported": 1, "skipped": 0, "skipped_rows": []}


@pytest.mark.parametrize("pages", [0, 30])
async def test_a_title_outweighs_the_words_that_any_question_has(load, find, pages):
    others = "".join(
        f"## How do I change {what}?\nCancel the subscription and subscribe again.\n"
        for what in ("the country on my subscription", "my VAT number", "my card")
    )
    others += "".join(f"## Topic {n}\nOn something else entirely.\n" for n in range(pages))
    load({"faq.md": others, "cancel.md": "# Cancel your subscription plan\nPress the button."})
    assert (await find("How do I cancel my subscription?"))[0]["text"] == "Press the button."


async def test_articles_stored_by_an_earlier_release_are_found_and_read_again(load, db, find):
    load({"a.md": MARKDOWN, "b.md": "---\ndraft: true\n---\nSauna."})
    _, [article] = await db.run(articles.read, "s")
    digest = sha256(b"---\ndraft: true\n---\nSauna.").hexdigest()[:32]
    draft = article | {"name": "b.md", "digest": digest, "sections": [[[], "Sauna."]]}
    with ZipFile(index := BytesIO(), "w") as archive:
        archive.writestr("meta.json", "{}")
    earlier = articles.table.update().values(
        articles=[article, draft], word_index=index.getvalue(), version="2"
    )
    await db.run(lambda connection: connection.execute(earlier))
    assert (await find("sauna"))[0]["text"] == "Sauna."
    load({})
    assert await find("sauna") == []
