"""The model reads what a visitor to the published page would read, and nothing else."""

import json
from io import BytesIO
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
from fpdf import FPDF
from hypothesis import given, settings
from hypothesis import strategies as st

from frugal.knowledge import articles, faq
from frugal.knowledge.documents import Source, read_document
from frugal.knowledge.publishing import Withheld

BASE = "https://help.example.com/docs"


def document(name, content):
    data = content.encode() if isinstance(content, str) else content
    source, warnings = Source(name, data, "." + name.rpartition(".")[2]), []
    return SimpleNamespace(**read_document(source, BASE, warnings.append), warnings=warnings)


def read(name, content):
    return "\n\n".join(text for _, text in document(name, content).sections)


def page(body):
    return read("a.html", f"<main><h1>Title</h1>{body}</main>")


def rows(text):
    """Each row of each table, by the header that stands over it."""
    found = []
    for table in (each for each in text.split("\n\n") if "| --- |" in each):
        lines = [each for each in table.split("\n") if each.startswith("|")]
        header, _, *body = ([cell.strip() for cell in each.split("|")[1:-1]] for each in lines)
        found += [dict(zip(header, row, strict=True)) for row in body]
    return found


@pytest.mark.parametrize(
    "unseen",
    [
        "<p hidden>Secret</p>",
        "<p style='DISPLAY : none !important'>Secret</p>",
        "<span style='visibility:hidden'>Secret</span>",
        "<span style='font-size:0px'>Secret</span>",
        "<p style='position:absolute;left:-9999px'>Secret</p>",
        "<div aria-hidden=true>Secret</div>",
        "<p class='note d-none'>Secret</p>",
        "<p class=sr-only>Secret</p>",
        "<style>main .staff, #x { display: none }</style><p class=staff>Secret</p>",
        "<style>.was { text-decoration: line-through }</style><span class=was>Secret</span>",
        "<s>Secret</s><del>Secret</del><template>Secret</template><!-- Secret -->",
        "<div class=cookie-banner><h2>Cookies</h2>Secret</div>",
        "<div role=dialog>Secret</div>",
        "<section id=comments><h2>Comments</h2><p>Secret</p></section>",
        "<ol class=commentList><li>Secret</li></ol>",
        "<section><h2>Lesen Sie auch</h2><ul><li><a href=/b>Secret</a></ul></section>",
    ],
)
def test_what_a_visitor_does_not_read_is_left_out(unseen):
    assert page(f"<p>Open.</p>{unseen}") == "Open."


@pytest.mark.parametrize(
    "seen",
    [
        "<button aria-controls=a>Q</button><div id=a hidden>Words</div>",
        "<div role=tabpanel hidden>Words</div>",
        "<div class=faq-answer style='display:none'>Words</div>",
        "<p class='hidden md:block'>Words</p>",
        "<p style='opacity:0.9;font-size:0.8em'>Words</p>",
        "<style>@media print { p { display: none } }</style><p>Words</p>",
        "<div style='opacity:0'><p>Words</p></div>",
        "<aside class=note>Words</aside>",
        "<section id=comments><h2>Comments<a href=#comments></a></h2>Words</section>",
        "<pre><span class='token comment'>Words</span></pre>",
        "<div><ul><li><a href=/form.pdf>Words</a></ul></div>",
        "<table><tr><td><h2>A</h2>Words<td>b<tr><td><table><tr><td>c</table><td>d</table>",
    ],
)
def test_what_a_visitor_can_read_is_kept(seen):
    assert "Words" in page(seen)


def test_the_article_is_found_in_a_page_that_marks_nothing():
    text = "Parcels leave our store within two days, and you get a number to follow them by. " * 4
    html = f"""<div id=a><a href=/>Home</a> Call us today <a href=/b>Shop</a></div>
    <div id=b><h1>Delivery</h1><p>{text}</p><p>Not on Sundays.</p></div>
    <div id=c><a href=/c>Terms</a> <a href=/d>Privacy</a></div>"""
    assert read("a.html", html) == f"{text.strip()}\n\nNot on Sundays."


def test_footnotes_links_and_steps():
    assert page("<p>£50<sup>1</sup> on the 1<sup>st</sup></p>") == "£50^1 on the 1st"
    assert read("a.md", "£50[^a] a day\n\n# Notes\n[^a]: Per order.").startswith(
        "£50 (Per order.) a day"
    )
    assert read("a/b.md", "1. See [this](../c.md#d)\n2. [Go](/e) [on](#f)") == (
        f"1. See [this]({BASE}/c#d)\n2. [Go](https://help.example.com/e) on"
    )


def test_steps_keep_their_numbers_after_a_break():
    assert read("a.md", "1. Open\n\nA note.\n\n2. Press").endswith("A note.\n\n2. Press")


def test_a_hidden_footnote_is_left_out():
    note = "<div hidden><p id=n>A secret note</p></div>"
    assert page(f"<p>£50<sup><a href=#n>1</a></sup></p>{note}") == "£50^1"


def test_a_struck_cell_keeps_its_place():
    table = "<table><tr><th>To<th>Was<th>Now<tr><td>UK<td class=line-through>9<td>5</table>"
    assert rows(page(table)) == [{"To": "UK", "Was": "", "Now": "5"}]


@pytest.mark.parametrize(
    "head", ["---\npublished: false\n---\n", "<meta name=robots content=noindex>"]
)
def test_a_web_page_can_be_withheld_too(head):
    with pytest.raises(Withheld):
        read("a.html", f"{head}<p>Text")


def test_headers_of_several_rows_and_icons():
    table = """<table><thead><tr><th rowspan=2>Item<th colspan=2>Basic<th>Pro
    <tr><th>Month<th>Year<th>Any</thead>
    <tr><td>Calls<td><img alt=No><td><svg><title>Yes</title></svg><td><i aria-label=Yes></i>
    <tr><td>Chat<td><i class="fa fa-check"></i><td><img src=/cross.png><td><b class=sr-only>Yes</b>
    </table>"""
    assert rows(page(table)) == [
        {"Item": "Calls", "Basic / Month": "No", "Basic / Year": "Yes", "Pro / Any": "Yes"},
        {"Item": "Chat", "Basic / Month": "✓", "Basic / Year": "✗", "Pro / Any": "Yes"},
    ]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=False), st.integers(1, 40))
def test_each_value_keeps_its_row_and_header_however_it_is_merged_or_split(chance, height):
    grid, html = {}, "<table><tr><th>0<th>1<th>2<th>3"
    for y in range(height):
        html += f"<tr><td>row {y}"
        for x in (x for x in (1, 2, 3) if (y, x) not in grid):
            wide = 1 + (x < 3 and (y, x + 1) not in grid and chance.random() < 0.3)
            tall, value = chance.choice([1, 1, 3]), f"the value at {y} and {x}"
            grid |= {(y + dy, x + dx): value for dy in range(tall) for dx in range(wide)}
            html += f"<td rowspan={tall} colspan={wide}>{value}"
    assert rows(page(html)) == [
        {"0": f"row {y}"} | {str(x): grid[y, x] for x in (1, 2, 3)} for y in range(height)
    ]


def test_a_split_table_repeats_its_caption_and_the_name_of_its_group():
    body = "".join(f"<tr><td>Country number {n}<td>{n}" for n in range(90))
    table = f"<table><caption>In EUR</caption><tr><th>To<th>Price<tr><td colspan=2>Asia{body}"
    parts = [text for _, text in document("a.html", f"<main>{table}").sections]
    assert len(parts) > 1
    assert all(each.startswith("In EUR\n| To | Price |") and "Asia" in each for each in parts)


@pytest.mark.parametrize(
    "front",
    [
        "---\ndraft: true\n---",
        "---\nDraft: 'yes' # for now\n---",
        "\n---\npublished: false\n---",
        "---\nunlisted: true\n---",
        "---\nstatus: Draft\n---",
        "---\npermalink: false\n---",
        "---\n_build:\n  render: never\n---",
        "---\ndate: 2999-01-01\n---",
        "+++\ndraft = true\n+++",
        "+++\nexpiryDate = 2001-01-01T00:00:00Z\n+++",
        '{\n  "draft": true\n}',
        '---json\n{"hidden": true}\n---',
        "Title: Returns\nStatus: draft\n",
    ],
)
def test_a_draft_is_withheld(front):
    with pytest.raises(Withheld, match="not published"):
        read("a.md", f"{front}\nText")


def test_a_page_that_becomes_a_draft_is_removed(load, db):
    load({"a.md": "+++\ntitle = 'A'\ndraft = false\n+++\nOpen.", "_drafts/b.md": "Secret"})
    with db.begin() as connection:
        [article] = articles.read(connection, "s")[1]
        assert (article["title"], article["sections"]) == ("A", [[[], "Open."]])
    assert load({"a.md": "+++\ndraft = true\n+++\nOpen."}).notes == ["Articles: 1 removed."]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.mdx", "import {\n  A,\n} from 'a'\nexport const b = {\n c: 1 }\n\n{/* Secret\n\n*/}"),
        ("a.md", "import Tabs from '@theme/Tabs';"),
        ("a.md", "{% comment %}\nSecret\n{% endcomment %}{% include a.html %}"),
        ("a.md", "{{< comment >}}Secret{{< /comment >}}{{/* Secret */}}"),
        ("a.md", "[//]: # (Secret)\n\n~~Secret~~ <span hidden>Secret</span>"),
        ("a.rst", ".. Secret\n   More"),
    ],
)
def test_what_is_only_in_the_source_is_left_out(name, source):
    assert read(name, f"{source}\n\nOpen.") == "Open."


def test_code_and_the_labels_of_tabs_are_kept():
    source = '<TabItem label="iOS">\n\n```\nimport a from "a"\n  <!-- b -->\n```\n\n</TabItem>'
    assert read("a.mdx", source) == 'iOS\n\nimport a from "a"\n  <!-- b -->'


@pytest.mark.parametrize(
    ("name", "front", "link"),
    [
        ("a/My page.md", "", f"{BASE}/a/My%20page"),
        ("a/index.md", "", f"{BASE}/a/"),
        ("a/b.md", "slug: c", f"{BASE}/a/c"),
        ("a/b.md", "slug: /c/d", f"{BASE}/c/d"),
        ("a/b.md", "url: https://example.com/e", "https://example.com/e"),
    ],
)
def test_a_link_comes_from_the_slug_or_the_path(name, front, link):
    assert document(name, f"---\ntitle: A\n{front}\n---\nText").link == link


def word(body, **parts):
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    parts["document"] = f"<w:body>{body}</w:body>"
    with ZipFile(data := BytesIO(), "w") as archive:
        for name, xml in parts.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {space}>{xml}</w:{name}>")
    return data.getvalue()


def test_a_word_file_reads_as_it_would_print():
    def run(text, style=""):
        return f"<w:r><w:rPr>{style}</w:rPr><w:t>{text}</w:t></w:r>"

    def cell(text, merge=""):
        return f"<w:tc><w:tcPr>{merge}</w:tcPr><w:p>{run(text)}</w:p></w:tc>"

    body = f"""<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr>{run("Returns")}</w:p>
    <w:p>{run("Within ", '<w:vanish w:val="0"/>')}<w:del>{run("14")}</w:del>
    <w:ins>{run("30")}</w:ins>
    {run("Secret", "<w:vanish/>")}{run("Secret", '<w:rStyle w:val="Note"/>')}
    {run("Secret", "<w:strike/>")}<w:r><w:commentReference w:id="1"/></w:r>{run(" days.")}</w:p>
    <w:tbl><w:tr>{cell("To")}{cell("Fee")}</w:tr>
    <w:tr>{cell("UK")}{cell("5", '<w:vMerge w:val="restart"/>')}</w:tr>
    <w:tr>{cell("EU")}{cell("", "<w:vMerge/>")}</w:tr></w:tbl>"""
    data = word(
        body,
        styles='<w:style w:type="character" w:styleId="Note"><w:rPr><w:vanish/></w:rPr></w:style>',
        comments=f'<w:comment w:id="1"><w:p>{run("Secret")}</w:p></w:comment>',
    )
    assert document("a.docx", data).title == "Returns"
    assert read("a.docx", data) == (
        "Within 30 days.\n\n| To | Fee |\n| --- | --- |\n| UK | 5 |\n| EU | 5 |"
    )


OPEN, SECRET = "<p>Open.</p><p hidden>Secret</p>", "<p>Secret</p>"
ZENDESK = {
    "articles": [
        {
            "id": 1,
            "title": "A",
            "body": OPEN,
            "url": "https://x/1.json",
            "html_url": f"{BASE}/1",
            "draft": False,
            "user_segment_id": None,
        },
        {"id": 2, "title": "B", "body": SECRET, "draft": True},
        {"id": 3, "title": "C", "body": SECRET, "draft": False, "user_segment_id": 7},
    ]
}
INTERCOM = {
    "type": "list",
    "data": [
        {
            "id": "1",
            "title": "A",
            "description": "",
            "body": OPEN,
            "state": "published",
            "translated_content": {
                "type": "t",
                "fr": {"title": "B", "body": SECRET, "state": "draft"},
            },
        },
        {"id": "2", "title": "C", "body": SECRET, "state": "draft"},
    ],
}
FRESHDESK = [
    {
        "name": "Folder",
        "description": "All",
        "visibility": 1,
        "articles": [
            {"id": 1, "title": "A", "description": OPEN, "status": 2},
            {"id": 2, "title": "B", "description": SECRET, "status": 1},
        ],
    },
    {
        "name": "Staff",
        "visibility": 3,
        "articles": [{"id": 3, "title": "C", "description": SECRET, "status": 2}],
    },
]
HELP_SCOUT = [
    {
        "article": {
            "id": "x",
            "name": "A",
            "text": OPEN,
            "status": "published",
            "publicUrl": f"{BASE}/1",
        }
    },
    {"article": {"id": "y", "name": "B", "text": SECRET, "status": "notpublished"}},
    {
        "article": {
            "id": "z",
            "name": "C",
            "text": SECRET,
            "status": "published",
            "visibility": "private",
        }
    },
]


@pytest.mark.parametrize("export", [ZENDESK, INTERCOM, FRESHDESK, HELP_SCOUT])
async def test_an_export_gives_an_article_for_each_public_record(load, db, export):
    load({"a.json": json.dumps([{"id": 9, "title": "Gone", "body": "Old"}])}, path="a.json")
    report = load({"a.json": json.dumps(export)}, path="a.json", base_url=BASE)
    assert (report.imported, len(report.skipped)) == (1, 2)
    [each] = (await db.run(articles.read, "s"))[1]
    assert (each["title"], each["link"], each["sections"]) == ("A", f"{BASE}/1", [[[], "Open."]])


async def test_an_export_as_an_faq_has_no_tags_or_drafts(load, db):
    load({"a.json": json.dumps(ZENDESK)}, "faq", "a.json")
    assert await db.run(faq.read, "s", "shop") == [["A", "Open."]]


def pdf_table(lines, **options):
    pdf = FPDF()
    pdf.footer = lambda: (pdf.text(10, 290, "Plans"), pdf.text(180, 290, f"Page {pdf.page}"))
    pdf.add_page()
    pdf.set_font("helvetica", size=11)
    pdf.cell(text="Choose the plan that suits you best, from these.", new_x="LMARGIN", new_y="NEXT")
    pdf.ln(5)
    with pdf.table(text_align="LEFT", **options) as table:
        for line in lines:
            table.row(line)
    return bytes(pdf.output())


@pytest.mark.parametrize("borders", ["ALL", "NONE"])
@pytest.mark.parametrize("repeats", [0, 1])
def test_a_pdf_table_keeps_its_columns_over_pages(borders, repeats):
    header = ["Feature", "Basic", "Pro"]
    body = [[f"Item {n}", "Yes" * (n % 3 == 1), "Yes" * (n % 7 != 3)] for n in range(50)]
    data = pdf_table([header, *body], borders_layout=borders, repeat_headings=repeats)
    assert rows(read("a.pdf", data)) == [dict(zip(header, row, strict=True)) for row in body]


def test_a_pdf_table_with_merged_and_wrapped_cells_is_read_only_by_its_borders():
    long = "Spain, with the islands and the other places that lie off its coast"
    lines = [["To", "Fee", "Days"], [long, {"text": "7", "rowspan": 2}, "3"], ["Portugal", "4"]]
    assert rows(read("a.pdf", pdf_table(lines))) == [
        {"To": long, "Fee": "7", "Days": "3"},
        {"To": "Portugal", "Fee": "7", "Days": "4"},
    ]
    unruled = document("a.pdf", pdf_table(lines, borders_layout="NONE"))
    assert "left out, on pages: 1" in unruled.warnings[0]
    assert "Portugal" not in str(unruled.sections)
