"""Reads a page or a file as a title, a link and sections. All but a PDF become HTML first."""

import re
import zipfile
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urljoin

import orjson
from lxml import etree  # type: ignore[import-untyped]
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from frugal.files.grids import ENCODINGS, decode
from frugal.knowledge import pages, publishing
from frugal.knowledge.articles import Document, Visit
from frugal.knowledge.sections import LONGEST_HEADING, Block, sections

MARKDOWN, HTML = {".md", ".markdown", ".mdx"}, {".html", ".htm", ".xhtml"}
EXPORTS = {".json", ".jsonl"}
SUFFIXES = MARKDOWN | HTML | EXPORTS | {".txt", ".text", ".rst", ".pdf", ".docx"}
LARGEST_WORD_XML = 100 * 2**20

# Code is matched first, to be kept. The rest never reaches the published page.
_SOURCE_ONLY = (
    r"(^ *```.*?^ *```|`[^`\n]+`)"
    r"|<!--(?:(?!<!--).)*?-->|\{\{?-? ?/\*.*?\*/ ?-?\}\}?|\{# .*?#\}|\{::comment\}.*?\{:/\w*\}"
    r"|\{(?:%-?|\{[<%]) *comment\b.*?(?:end|/ ?)comment *(?:-?%|[>%]\})\}"  # Liquid, Hugo
    r"|\{%[^\n]*?%\}|\{\{[<%][^\n]*?[>%]\}\}"  # their tags
    r"|^import [^\n]*['\"];?$|^export const .*?(?:\n\n|\Z)"  # Docusaurus reads .md as MDX
)
_MDX_ONLY = r"|^(?:import|export) .*?(?:\n\n|\Z)"
_RST_COMMENT = re.compile(r"(?m)^\.\.(?: (?!.*::|\[).*)?\n(?:[ \t]+.*\n)*")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f\ud800-\udfff\ufeff\ufffe]")
_SHORT_LINE = re.compile(r"\w.{0,60}(?<![.!,;。！，；])")
# Site generators indent the text of notes and tabs, so an indent does not mean code.
_MARKDOWN = MarkdownIt().enable(["table", "strikethrough"]).disable("code")
_MARKDOWN.use(footnote_plugin, inline=False)
_PLAIN = MarkdownIt("zero", {"breaks": True}).enable(["heading", "lheading", "newline"])
_IN_HEAD = {
    "title": "//head/title",
    "robots": "//meta[@name='robots']/@content",
    "canonical": "//link[@rel='canonical']/@href | //meta[@property='og:url']/@content",
    "base": "//base/@href",
}
_IN_WORD = partial(
    etree.XPath, namespaces={"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}
)
_HIDES = "w:rPr/*[self::w:vanish or self::w:dstrike][not(@w:val='0' or @w:val='false')]"
_HIDING_STYLES = _IN_WORD(f"w:style[{_HIDES}]/@w:styleId")
_HIDDEN_RUNS = _IN_WORD(f"//w:r[{_HIDES} or (w:rPr/w:rStyle | ../w:pPr/w:pStyle)/@w:val = $style]")


class Source(NamedTuple):
    """A file, a web page, or one record of an export."""

    name: str  # as its article's
    data: bytes | None  # None for a web page that has not changed
    suffix: str = ""
    root: str = ""
    url: str = ""  # that it was fetched from, after any redirects
    visit: Visit | None = None


def read_document(source: Source, base_url: str, warn: Callable[[str], None]) -> Document:
    """Raises ValueError, with the reason, if it cannot be read or is not published. `warn` is
    told of parts that could not be read."""
    name, data, suffix = source.name, source.data or b"", source.suffix
    is_pdf = suffix == ".pdf" or data.startswith(b"%PDF-")
    if "_drafts" in PurePosixPath(name).parts:
        raise publishing.Withheld("it is in _drafts")
    if suffix in EXPORTS:
        name, fields = name.rpartition("#")[2], orjson.loads(data)
    elif is_pdf or suffix == ".docx":
        fields = {"body": "" if is_pdf else _word(data)}
    else:
        fields, text = publishing.front_matter((pages.decode if suffix in HTML else _text)(data))
        fields["body"] = text if suffix in HTML else _as_html(text, suffix)
    publishing.check_public(fields)
    link, title = source.url or publishing.link(fields, name, base_url), fields.get("title")
    if is_pdf:
        from frugal.knowledge.pdf import read_pdf

        found = read_pdf(data, lambda text: warn(f"In {name}, {text}."))
    elif suffix in HTML:
        page = pages.parse(fields["body"])
        said = {key: page.xpath(f"normalize-space({path})") for key, path in _IN_HEAD.items()}
        publishing.check_public(said)
        link = publishing.link({"url": urljoin(link, said["canonical"])}, name, "") or link
        found = pages.read_page(page, urljoin(source.url or link, said["base"]))
        title = title or said["title"]
    else:
        found = pages.read_article(fields["body"], link)
    blocks = [(level, text) for level, raw in found if (text := _CONTROL.sub("", raw).strip())]
    title = _title(blocks, title if isinstance(title, str) else "", name)
    return {"title": title, "link": _CONTROL.sub("", link), "sections": sections(blocks)}


def split_export(export: Source) -> list[Source]:
    """A helpdesk's articles, named by id. A translation repeats an id, so it gets a number."""
    text, found = _text(export.data or b""), {}
    texts = text.split("\n") if export.suffix == ".jsonl" else [text]
    try:
        values = [orjson.loads(each) for each in texts if each.strip()]
    except orjson.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    for number, record in enumerate(publishing.records(values, {}), 1):
        name = f"{export.name}#{record.get('id') or f'record-{number}'}"
        found[f"{name}-{number}" if name in found else name] = orjson.dumps(record)
    if not found:
        raise ValueError("it has no record with a title and a body")
    return [export._replace(name=name, data=data) for name, data in found.items()]


def _title(blocks: list[Block], given: str, name: str) -> str:
    """The opening heading, if all the rest comes under it, or if the given title only adds to it,
    as "Returns | Acme" does. Or else the given title, or else the file's name."""
    (first, heading), *rest = blocks or [(0, "")]
    peers = [level for level, _ in rest[1:] if 0 < level <= first]
    is_top = (not peers or rest[0][0] == first) and (first == 1 or not given)
    title = heading if first and (is_top or given.startswith(heading)) else given
    title = title or re.sub(r"[-_]+", " ", unquote(PurePosixPath(name).stem))
    return " ".join(_CONTROL.sub("", title).split())[:LONGEST_HEADING]


def _text(data: bytes) -> str:
    # A line or two is too little to tell Cyrillic from accented Latin.
    encodings = ["ascii", *ENCODINGS] + ["cp1251"] * (len(data) > 200)
    try:
        return re.sub(r"\r\n?", "\n", decode(data, encodings))
    except ValueError:
        raise ValueError("it is not text; save it as Markdown, HTML, text or PDF") from None


def _as_html(text: str, suffix: str) -> str:
    if suffix in MARKDOWN:
        source_only = _SOURCE_ONLY + (_MDX_ONLY if suffix == ".mdx" else "")
        # Looking ahead for a first character makes the search three times as quick.
        return str(_MARKDOWN.render(re.sub(f"(?ms)(?=^|[`<{{])(?:{source_only})", r"\1", text)))
    # In plain text, a heading is a short line that ends no sentence, before a longer paragraph.
    text = _RST_COMMENT.sub("", f"{text}\n") if suffix == ".rst" else text
    paragraphs = re.split(r"\n(?:[ \t]*\n)+", text.strip())
    is_short = [bool(_SHORT_LINE.fullmatch(each.rstrip())) for each in paragraphs] + [True]
    marked = (
        f"## {each}" if is_short[at] and not is_short[at + 1] else each
        for at, each in enumerate(paragraphs)
    )
    return str(_PLAIN.render("\n\n".join(marked)))


def _word(data: bytes) -> str:
    """With tracked changes accepted, and no comments. Mammoth would keep hidden text."""
    import mammoth  # type: ignore[import-untyped]

    try:
        with (
            zipfile.ZipFile(BytesIO(data)) as source,
            zipfile.ZipFile(shown := BytesIO(), "w") as copy,
        ):
            names = [each for each in source.namelist() if each.endswith((".xml", ".rels"))]
            if sum(source.getinfo(each).file_size for each in names) > LARGEST_WORD_XML:
                raise ValueError("it has too much text; split it")
            trees = {each: etree.fromstring(source.read(each)) for each in names}
            styles = [each for tree in trees.values() for each in _HIDING_STYLES(tree)] or [""]
            for name, tree in trees.items():
                for run in (run for each in styles for run in _HIDDEN_RUNS(tree, style=each)):
                    run.clear()
                copy.writestr(name, etree.tostring(tree))
        rules = {"style_map": "p[style-name='Title'] => h1:fresh", "convert_image": lambda _: []}
        return str(mammoth.convert_to_html(shown, **rules).value)
    except (zipfile.BadZipFile, etree.XMLSyntaxError, KeyError, OSError):
        raise ValueError("it is damaged, has a password, or is not a Word file") from None
