"""Reads a page or a file as a title, a link and sections. All but a PDF become HTML first."""

import re
import tomllib
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import urljoin

import orjson
import yaml
from bs4 import UnicodeDammit
from lxml import etree
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from frugal.files.grids import ENCODINGS, decode
from frugal.knowledge import markup, publishing, visible
from frugal.knowledge.sections import LONGEST_HEADING, Block, Section, sections

MARKDOWN, HTML = {".md", ".markdown", ".mdx"}, {".html", ".htm", ".xhtml"}
EXPORTS = {".json", ".jsonl"}
SUFFIXES = MARKDOWN | HTML | EXPORTS | {".txt", ".text", ".rst", ".pdf", ".docx"}
LARGEST_WORD_XML = 100 * 2**20

# YAML or TOML between rules; JSON; and the bare lines that Pelican reads.
_FRONT_MATTER = re.compile(
    r"\s*(?:(?P<rule>---|\+\+\+|;;;)(?P<format>\w*) *\n(?P<ruled>.*?)\n(?:(?P=rule)|\.\.\.) *$"
    r'|(?P<json>\{\s*".*?^\})|(?P<bare>Title:.*?)\n\n)',
    re.DOTALL | re.MULTILINE,
)
# Code is matched first, to be kept. The rest never reaches the published page.
_SOURCE_ONLY = (
    r"(?ms)(^ *```.*?^ *```|`[^`\n]+`)"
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
_MARKDOWN = (
    MarkdownIt()
    .enable(["table", "strikethrough"])
    .disable("code")
    .use(footnote_plugin, inline=False)
)
_PLAIN = MarkdownIt("zero", {"breaks": True}).enable(["heading", "lheading", "newline"])
_WORD = {"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}


class Document(NamedTuple):
    title: str
    link: str
    sections: list[Section]
    warnings: Iterable[str] = ()  # about parts that could not be read


def read_document(
    name: str, data: bytes, suffix: str, base_url: str = "", url: str = ""
) -> Document:
    """`name` is its path under `base_url`, and `url` is where it was fetched from. Raises
    ValueError, with the reason, if it cannot be read or is not published."""
    if "_drafts" in PurePosixPath(name).parts:
        raise publishing.Withheld("it is in _drafts")
    link = url or publishing.link({}, name, base_url)
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        from frugal.knowledge.pdf import read_pdf

        blocks, warnings = read_pdf(data)
        return _document(blocks, "", link, name)._replace(warnings=warnings)
    if suffix in HTML:
        return _web_page(name, html_text(data), link, url)
    if suffix == ".docx":
        return read_record({"body": _word(data), "url": link}, name, base_url)
    fields, text = _front_matter(_text(data))
    html = _markdown(text, suffix) if suffix in MARKDOWN else _plain(text, suffix)
    return read_record(fields | {"body": html}, name, base_url)


def read_record(fields: publishing.Fields, name: str, base_url: str) -> Document:
    """An article whose HTML, under "body", is all its own."""
    publishing.check_public(fields)
    link, title = publishing.link(fields, name, base_url), fields.get("title")
    return _document(
        record_blocks(fields["body"], link), title if isinstance(title, str) else "", link, name
    )


def record_blocks(html: str, link: str) -> Iterator[Block]:
    visible.drop_hidden(body := visible.parse(html).body)
    return markup.blocks(body, link)


def export_records(data: bytes, suffix: str) -> dict[str, dict[str, Any]]:
    """A helpdesk's articles, by id. A translation has its original's id or none, so is numbered."""
    texts, found = _text(data).split("\n") if suffix == ".jsonl" else [_text(data)], {}
    try:
        values = [orjson.loads(each) for each in texts if each.strip()]
    except orjson.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    for number, record in enumerate(publishing.records(values, {}), 1):
        key = str(record.get("id") or f"record-{number}")
        found[f"{key}-{number}" if key in found else key] = record
    if not found:
        raise ValueError("it has no record with a title and a body")
    return found


def html_text(data: bytes) -> str:
    return UnicodeDammit(data, ["utf-8"], is_html=True).unicode_markup or ""


def _web_page(name: str, html: str, link: str, url: str) -> Document:
    def first(path: str) -> str:
        return str(page.xpath(f"normalize-space({path})"))

    page = visible.parse(html)
    publishing.check_public({"robots": first("//meta[@name='robots']/@content")})
    own = first("//link[@rel='canonical']/@href") or first("//meta[@property='og:url']/@content")
    own = publishing.link({"url": urljoin(link, own)}, name, "") or link
    blocks = markup.blocks(visible.article(page.body), urljoin(url or own, first("//base/@href")))
    found = _document(blocks, first("//head/title"), own, name)
    # Of a page that only lists others, nothing is left but its title.
    return found._replace(sections=[]) if found.sections == [([], found.title)] else found


def _document(found: Iterable[Block], title: str, link: str, name: str) -> Document:
    blocks = [(level, text) for level, raw in found if (text := _CONTROL.sub("", raw).strip())]
    levels = [level for level, _ in blocks if level]
    # An opening heading is the title if it outranks the rest, or the title only adds a site's name.
    is_top = all(level > levels[0] for level in levels[1:]) and (not title or levels[:1] == [1])
    if blocks and blocks[0][0] and (is_top or title.startswith(blocks[0][1])):
        title = blocks[0][1]
    title = _CONTROL.sub("", title or re.sub(r"[-_]+", " ", PurePosixPath(name).stem))
    title = " ".join(title.split())[:LONGEST_HEADING]
    return Document(title, _CONTROL.sub("", link), sections(blocks))


def _text(data: bytes) -> str:
    # A line or two is too little to tell Cyrillic from accented Latin.
    encodings = ENCODINGS + ["cp1251"] * (len(data) > 200)
    try:
        return re.sub(r"\r\n?", "\n", decode(data, encodings))
    except ValueError:
        raise ValueError("it is not text; save it as Markdown, HTML, text or PDF") from None


def _front_matter(text: str) -> tuple[dict[str, Any], str]:
    found = _FRONT_MATTER.match(text)
    front = found and (found["ruled"] or found["json"] or found["bare"])
    if not (found and front and re.search(r"(?m)^\W*\w+\W* ?[:=]", front)):
        return {}, text  # there is none, or it is text between two rules
    is_toml = found["rule"] == "+++" or found["format"] == "toml"
    load = tomllib.loads if is_toml else partial(yaml.load, Loader=yaml.BaseLoader)
    try:
        return publishing.fields_of(load(front.expandtabs())), text[found.end() :]
    except (yaml.YAMLError, tomllib.TOMLDecodeError, AttributeError):
        raise ValueError(
            "its front matter cannot be read, and may mark a draft; put quotes round its values"
        ) from None


def _markdown(text: str, suffix: str) -> str:
    text = re.sub(_SOURCE_ONLY + _MDX_ONLY * (suffix == ".mdx"), r"\1", text)
    return str(_MARKDOWN.render(text))


def _plain(text: str, suffix: str) -> str:
    """A heading is a short line that ends no sentence, before a longer paragraph."""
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

    shown, is_on = BytesIO(), "[not(@w:val='0' or @w:val='false')]"
    try:
        with zipfile.ZipFile(BytesIO(data)) as source, zipfile.ZipFile(shown, "w") as copy:
            parts = [
                each for each in source.infolist() if each.filename.endswith((".xml", ".rels"))
            ]
            if sum(each.file_size for each in parts) > LARGEST_WORD_XML:
                raise ValueError("it has too much text; split it")
            trees = {each.filename: etree.fromstring(source.read(each)) for each in parts}
            hides = f"w:rPr[w:vanish{is_on} or w:dstrike{is_on}]"
            find = partial(etree._Element.xpath, namespaces=_WORD)
            styles = {
                each
                for tree in trees.values()
                for each in find(tree, f"w:style[{hides}]/@w:styleId")
            }
            for name, tree in trees.items():
                for run in find(tree, "//w:r"):
                    if find(run, hides) or styles.intersection(
                        find(run, "w:rPr/w:rStyle/@w:val | ancestor::w:p/w:pPr/w:pStyle/@w:val")
                    ):
                        run.clear()
                copy.writestr(name, etree.tostring(tree))
        rules = {"style_map": "p[style-name='Title'] => h1:fresh", "convert_image": lambda _: []}
        return str(mammoth.convert_to_html(shown, **rules).value)
    except (zipfile.BadZipFile, etree.XMLSyntaxError, KeyError, OSError):
        raise ValueError("it is damaged, has a password, or is not a Word file") from None
