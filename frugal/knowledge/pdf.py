"""Reads a PDF as headings, text and tables. A PDF marks none of them, so headings are told by their
type, and tables by their rules or their columns."""

import ctypes
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from io import BytesIO
from itertools import groupby, product
from typing import NamedTuple

import pdfplumber
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pdfplumber.page import Page
from pdfplumber.utils.exceptions import PdfminerException
from pypdfium2 import raw

from frugal.knowledge.sections import Block, table

LONGEST_HEADING = 120
LONGEST_LABEL = 40  # characters of a line that may be a table's row with one cell
NEAR = 5  # lines, within which two that have columns belong to one table
LARGER = 1.1  # times the size of the body's type
GAP = 1.5  # times the size of the type; a wider space divides two columns
SCANNED = "scanned pages were not read, and need OCR"
UNSAFE = "tables that cannot be read safely were left out, on pages"
_WORD, _BULLET = re.compile(r"\S+"), re.compile(r"\W|\w{1,2}[.)]|[\d.]+\.\d*\.")


class Style(NamedTuple):
    size: float
    is_bold: bool


class Cell(NamedTuple):
    left: float
    right: float
    text: str


class Line(NamedTuple):
    page: int
    height: float  # above the foot of the page
    style: Style
    cells: list[Cell]
    ruled: int = 0  # for a row of a table whose borders are drawn, which one on the page

    @property
    def has_columns(self) -> bool:
        return len(self.cells) > 1 and not self.ruled


def read_pdf(data: bytes, warn: Callable[[str], None]) -> list[Block]:
    lines: list[Line] = []
    unread = defaultdict[str, set[int]](set)  # the pages, for each cause
    try:
        with closing(pdfium.PdfDocument(data)) as pdf, pdfplumber.open(BytesIO(data)) as drawn:
            for number, page in enumerate(pdf, 1):
                with closing(page):
                    found = _lines(page, number)
                    kinds = Counter(each.type for each in page.get_objects())
                    # A scanned page may still have a stamp or a page number as text.
                    if kinds[raw.FPDF_PAGEOBJ_IMAGE] and len("".join(map(_text, found))) < 40:
                        unread[SCANNED].add(number)
                    elif kinds[raw.FPDF_PAGEOBJ_PATH] > 3:
                        lines += _with_ruled_tables(found, drawn.pages[number - 1])
                    else:
                        lines += found
    except (pdfium.PdfiumError, PdfminerException) as error:
        if getattr(error, "err_code", None) in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ValueError("it is encrypted; save a copy without the password") from None
        raise ValueError("it is damaged, or not a PDF") from None
    if not lines:
        raise ValueError("it has no text, as in a scan; run OCR on it first")
    blocks = list(_blocks(_without_page_numbers(lines), unread))
    for cause, pages in unread.items():
        warn(f"{cause}: {str(sorted(pages))[1:-1][:100]}")
    return blocks


def _lines(page: pdfium.PdfPage, number: int) -> list[Line]:
    def box(position: int) -> tuple[float, ...]:
        at = max(raw.FPDFText_GetCharIndexFromTextIndex(text, position), 0)
        return tuple(text.get_charbox(at, loose=True))

    lines = []
    with closing(page.get_textpage()) as text:
        whole = text.get_text_range()
        for line in re.finditer(r"\S(?:[^\r\n]*\S)?", whole):
            # A line has the lesser style of its two ends, so one bold word makes no heading.
            style = min(_style(text, line.start()), _style(text, line.end() - 1))
            cells: list[Cell] = []
            for word in _WORD.finditer(whole, *line.span()):
                cell = Cell(box(word.start())[0], box(word.end() - 1)[2], word[0])
                is_bullet = len(cells) == 1 and _BULLET.fullmatch(cells[0].text)
                if cells and (is_bullet or cell.left - cells[-1].right < GAP * style.size):
                    last = cells.pop()
                    cell = Cell(last.left, cell.right, f"{last.text} {cell.text}")
                cells.append(cell)
            lines.append(Line(number, sum(box(line.start())[1::2]) / 2, style, cells))
    return lines


def _with_ruled_tables(lines: list[Line], page: Page) -> list[Line]:
    """A table's rows take the place of its lines. A merged cell is in each that it covers."""
    for number, found in enumerate(page.find_tables(), 1):
        left, top, right, bottom = found.bbox
        inside = [at for at, line in enumerate(lines) if top < page.height - line.height < bottom]
        xs, ys = (sorted({cell[axis] for cell in found.cells}) for axis in (0, 1))
        cells = [cell for at in inside for cell in lines[at].cells]
        # It may be a frame round some text, or its outer columns may have no borders.
        if not (cells and xs[1:]) or any(c.left < left - 2 or c.right > right + 2 for c in cells):
            continue
        texts = {
            (x, y): value or ""
            for row, values in zip(found.rows, found.extract(), strict=True)
            for box, value in zip(row.cells, values, strict=True)
            for x, y in product(xs, ys)
            if box and box[0] <= x < box[2] and box[1] <= y < box[3]
        }
        grid = ([Cell(x, x + 1, texts.get((x, y), "")) for x in xs] for y in ys)
        rows = [lines[inside[0]]._replace(cells=row, ruled=number) for row in grid]
        others = [line for at, line in enumerate(lines) if at not in inside]
        lines = others[: inside[0]] + rows + others[inside[0] :]
    page.close()
    return lines


def _style(text: pdfium.PdfTextPage, position: int) -> Style:
    at = raw.FPDFText_GetCharIndexFromTextIndex(text, position)
    matrix, font = raw.FS_MATRIX(), ctypes.create_string_buffer(200)
    raw.FPDFText_GetMatrix(text, at, matrix)
    raw.FPDFText_GetFontInfo(text, at, font, len(font), None)
    size = raw.FPDFText_GetFontSize(text, at) * abs(complex(matrix.c, matrix.d))
    return Style(round(size, 1), b"bold" in font.value.lower())


def _without_page_numbers(lines: list[Line]) -> list[Line]:
    """Such a line is the same on most pages, but for its count. It would pass for a table's row."""

    def shape(line: Line) -> tuple[int, str] | None:
        counted = re.sub("[0-9]{1,5}", lambda n: str(int(n[0]) - line.page), _text(line), count=1)
        return (round(line.height), counted) if counted != _text(line) and not line.ruled else None

    pages = Counter(filter(None, map(shape, lines)))
    usual = {each for each, count in pages.items() if count > max(lines[-1].page / 3, 1)}
    return [line for line in lines if shape(line) not in usual] or lines


def _blocks(lines: list[Line], unread: dict[str, set[int]]) -> Iterator[Block]:
    amounts: Counter[Style] = Counter()
    for line in lines:
        amounts[line.style] += len(_text(line))
    body = amounts.most_common(1)[0][0]
    stand_out = (
        style
        for style in amounts
        if style.size > body.size * LARGER or (style > body and style.is_bold and not body.is_bold)
    )
    levels = {style: level for level, style in enumerate(sorted(stand_out, reverse=True), 1)}

    def kind(at: int) -> tuple[int, int]:
        """Its page, and a heading's level, 0 for text, or a number below 0 for each table."""
        line = lines[at]
        above = [each for each in lines[max(at - NEAR, 0) : at] if each.has_columns]
        below = [each for each in lines[at + 1 : at + 1 + NEAR] if each.has_columns]
        is_row = line.has_columns and bool(above or below)
        if above and below and above[-1].page == below[0].page and line.style not in levels:
            # Between rows, it may be a row's name, or the rest of a cell that wraps.
            is_indented = line.cells[0].left > above[-1].cells[0].right
            is_row |= is_indented or len(_text(line)) < LONGEST_LABEL
        if line.ruled or is_row:
            return line.page, -1 - line.ruled
        return line.page, levels.get(line.style, 0)

    header, columns, ended_on = list[str](), list[Cell](), -1  # of the last table
    for (page, level), group in groupby(range(len(lines)), kind):
        some = [lines[at] for at in group]
        if level >= 0:
            text = "\n".join(map(_text, some))
            is_heading = level and len(text) <= LONGEST_HEADING
            yield (level, " ".join(text.split())) if is_heading else (0, text)
            ended_on = -1 if is_heading and page > ended_on else ended_on
            continue
        # A table goes on from the page before if it fits the same columns.
        rows = _rows(some, columns) if page == ended_on + 1 and header else []
        if not rows and (header or page != ended_on + 1):
            columns = max((each.cells for each in some), key=len)
            header, *rows = _rows(some, columns) or [[]]
        rows, ended_on = [row for row in rows if row != header], page
        # Ticks that are pictures leave a table empty, and text that wraps leaves rows with no name.
        if any(any(row[1:]) for row in rows) and (some[0].ruled or all(row[0] for row in rows)):
            yield from ((0, part) for part in table([header, *rows]))
        elif len(some) == 1 and header:
            yield 0, _text(some[0])
        else:
            unread[UNSAFE].add(page)


def _rows(lines: list[Line], columns: list[Cell]) -> list[list[str]]:
    """None at all, unless each cell is under one column and has it to itself."""
    rows = [[""] * len(columns) for _ in lines]
    for row, line in zip(rows, lines, strict=True):
        for left, right, text in line.cells:
            under = [at for at, c in enumerate(columns) if c.left < right and left < c.right]
            if len(under) != 1 or row[under[0]]:
                return []
            row[under[0]] = text
    return rows


def _text(line: Line) -> str:
    return " | ".join(cell.text for cell in line.cells)
