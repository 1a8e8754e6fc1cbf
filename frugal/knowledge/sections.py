"""From a document's blocks to sections that each make sense alone."""

import re
from collections.abc import Iterator, Sequence

SECTION_BYTES = 1200  # about 300 tokens in any script; a longer section is split
LONGEST_HEADING = 200

Block = tuple[int, str]  # a heading's level and words, or 0 and a paragraph or a table
Section = tuple[list[str], str]  # the headings above a text, outermost first, and the text

_BREAKS = [re.compile(each) for each in (r"\n", r"[.!?]\s|[。！？]", r"\s")]  # best first


def sections(blocks: Sequence[Block]) -> list[Section]:
    found: list[Section] = []
    above: list[Block] = []
    for at, (level, text) in enumerate(blocks):
        if level:
            above = [each for each in above if each[0] < level]
            following = blocks[at + 1][0] if at + 1 < len(blocks) else level
            if not 0 < following <= level:
                above.append((level, text))
                continue
        # A heading with nothing under it is kept as text, so that its words can still be found.
        headings = [heading for _, heading in above]
        for piece in [text] if text.endswith(" |") else _pieces(text):  # a table is split already
            if found and found[-1][0] == headings and _fits(found[-1][1], piece):
                piece = f"{found.pop()[1]}\n\n{piece}"
            found.append((headings, piece))
    return found


def table(rows: Sequence[Sequence[str]], head: int = 1, caption: str = "") -> list[str]:
    """Markdown tables that fit in a section. Each repeats the caption, the `head` rows, and the
    row that names its group, such as "Europe" across the whole table."""
    width = max(map(len, rows))
    cells = [[" ".join(each.split()).replace("|", r"\|") for each in row] for row in rows]
    lines = [f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in cells]
    top = [*filter(None, [caption]), *lines[:head], "|" + " --- |" * width]
    parts: list[list[str]] = [[]]
    group: list[str] = []
    for row, line in zip(cells[head:], lines[head:], strict=True):
        names_a_group = set(row) <= {row[0], ""}
        if parts[-1] and not _fits(*top, *parts[-1], line):
            parts.append([] if names_a_group else [*group])
        group = [line] if names_a_group else group
        parts[-1].append(line)
    return ["\n".join(top + part) for part in parts]


def _fits(*texts: str) -> bool:
    return len("\n\n".join(texts).encode()) <= SECTION_BYTES


def _pieces(text: str) -> Iterator[str]:
    """Pieces of at most about SECTION_BYTES, cut at a line or a sentence where possible."""
    most, start = SECTION_BYTES * len(text) // len(text.encode()), 0
    while len(text) - start > most:
        window = start + most // 2, start + most
        ends = ([found.end() for found in each.finditer(text, *window)] for each in _BREAKS)
        end = next(filter(None, ends), window)[-1]
        if piece := text[start:end].strip():
            yield piece
        start = end
    yield text[start:].strip()
