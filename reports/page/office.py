"""A report's tables for Excel and for Word. Whatever a label holds, it stays text."""

import math
import re
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

from riverside.reports.page.blocks import MARK, Section, Table

_PLAIN_NUMBER = re.compile(r"[-<>]?[\d,]+(\.(\d+))?(%?)")


def write_excel(opening: list[str], sections: list[Section], path: Path) -> None:
    """A sheet for the ``opening`` sentences, and one for each table. Its numbers are unrounded, and
    are formatted as on the page."""
    from openpyxl import Workbook
    from openpyxl.styles import Font

    book = Workbook()
    sheets: dict[str, list[list[tuple[Any, str]]]] = {"finding": [[(x, "")] for x in opening]}
    for table in (block for part in sections for block in part.tables):
        sheets[table.name] = [
            *map(list, zip(*_columns(table), strict=True)),
            [],
            [(table.caption, "")],
        ]
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name[:31])
        for number, row in enumerate(rows, 1):
            for column, (value, shape) in enumerate(row, 1):
                cell = sheet.cell(number, column, value if shape else _legible(value) or None)
                if shape:
                    cell.number_format = shape
                elif value:  # or a label that starts with = would be a formula
                    cell.data_type = "s"
        for cell in sheet[1]:
            cell.font = Font(bold=True)
            widest = max(len(str(row[cell.column - 1][0])) for row in rows[:-2] or rows)
            sheet.column_dimensions[cell.column_letter].width = min(widest + 2, 24)
        sheet.freeze_panes = "A2"
    book.save(path)


def _columns(table: Table) -> Iterator[list[tuple[Any, str]]]:
    """Each column's heading and cells, with a format for those that are numbers."""
    rows, text = table.cells[0], table.text
    for level in range(table.shown.index.nlevels):
        yield [(row[level], "") for row in rows]
    for source, heading in (table.headings or {name: str(name) for name in text}).items():
        ends = (", from", ", to") if isinstance(source, tuple) else ("",)
        for name, end in zip(source if isinstance(source, tuple) else [source], ends, strict=True):
            if (text[name] != "").any():
                yield [(heading + end, ""), *map(_cell, table.numbers[name], text[name])]


def _cell(value: object, text: str) -> tuple[Any, str]:
    found = _PLAIN_NUMBER.fullmatch(text)
    if text == MARK or not (found and isinstance(value, Real) and math.isfinite(value)):
        return text, ""
    return float(value), f"#,##0{'.' + '0' * len(found[2]) if found[2] else ''}{found[3]}"


def write_word(opening: list[str], sections: list[Section], path: Path) -> None:
    """The ``opening`` sentences, and each section that has a table or is the methods."""
    from docx import Document
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Inches, Pt

    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(0.8)
    style = document.styles["Light List"]
    style.font.size = Pt(8.5)
    document.add_heading(_legible(opening[0]), 1)
    for sentence in opening[1:]:
        document.add_paragraph(_legible(sentence))
    for part in sections:
        if not (blocks := part.blocks if part.title == "Methods" else part.tables):
            continue
        document.add_heading(part.title, 2)
        for block in blocks:
            if not isinstance(block, Table):
                document.add_paragraph(_legible(block))
                continue
            rows, numbers = block.cells
            caption = document.add_paragraph(_legible(block.caption), "Caption")
            caption.paragraph_format.keep_with_next = True
            grid = document.add_table(len(rows), len(numbers), style)
            for row, texts in zip(grid.rows, rows, strict=True):
                for cell, text, right in zip(row.cells, texts, numbers, strict=True):
                    (paragraph := cell.paragraphs[0]).add_run(_legible(text))
                    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if right else None
            document.add_paragraph()
    document.save(str(path))


def _legible(text: object) -> str:
    """Without the control characters that neither format can hold."""
    return "".join(char if char.isprintable() else " " for char in str(text))
