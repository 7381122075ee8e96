"""CSV files, as spreadsheets and people save them."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.model.errors import Place, refusal
from orchestrator.suite.yaml_reader import scalar

_SEPARATORS = ";\t|,"  # in order of preference: a comma may also be a decimal mark
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '\u00a0\u202f\u2019])\d{3}(\1\d{3})*([.,]\d+)?")
_ACCOUNTING = re.compile(r"\(\d*[.,]\d+\)|\(\d+\)|[\d.,]*\d-")
_FORMULA_ERROR = re.compile(r"#(N/A|NV|(DIV/0|NULL|NUM|REF|VALUE|SPILL|BEZUG|WERT|ZAHL)!|NAME\?)")


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return max(column for column, cell in enumerate(self.cells, 1) if cell)

    @property
    def has_number(self) -> bool:
        return any(map(_is_number, self.cells))

    @property
    def names(self) -> list[str]:
        return [re.sub(r"\W+", "_", _plain(cell).lower()).strip("_") for cell in self.cells[: self.width]]

    def is_header_of(self, columns: list[str]) -> bool:
        return list(filter(None, self.names)) == [name.lower() for name in columns] and not self.has_number

    def only(self, columns: Sequence[int]) -> "_Row":
        return _Row(self.line, [self.cells[column] for column in columns if column < len(self.cells)])


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", _plain(cell)) is not None


def read_table(file: str, columns: list[str] | None) -> list[dict[str, Any]]:
    """One map for each row. `columns` names the columns of a file without a header."""
    separator, rows, comments = _read_rows(file)
    if not rows:
        raise refusal(Place(file, 1, 1), "this table has no rows")
    rows = _without_titles(rows, columns, file)
    kept = _kept_columns(rows, columns)
    rows, comments = [row.only(kept) for row in rows], [row.only(kept) for row in comments if kept[0] == 0]
    header, has_header = rows[0].names, not columns or rows[0].is_header_of(columns)
    if not columns:
        _check_header(header, rows[0], file)
    elif len(set(columns)) < len(columns):
        raise refusal(Place(file), f"a name is repeated in `columns`: {', '.join(columns)}")
    if has_header:
        comments = [row for row in comments if row.line > rows[0].line]
        del rows[0]
    if not rows:
        raise refusal(Place(file, 1, 1), "this table has a header but no rows")
    names = columns or header
    _check_rows(rows, names, separator, file)
    _check_comments(comments, rows, file)
    return [
        {name: _value(cells[column], separator, Place(file, line, column + 1)) for column, name in enumerate(names)}
        for line, cells in rows
    ]


def _without_titles(rows: list[_Row], columns: list[str] | None, file: str) -> list[_Row]:
    """Rows above a header that hold one piece of text are its title. With no header, such a row may be data."""
    top = next((number for number, row in enumerate(rows) if sum(map(bool, row.cells)) > 1), 0)
    leading, table = rows[:top], rows[top:]
    if any(row.has_number for row in leading):
        return rows
    if not columns or table[0].is_header_of(columns):
        return table
    pairs = itertools.pairwise(rows[: top + 1])
    last_gap = max((row.line for row, below in pairs if below.line > row.line + 1), default=0)
    in_use = {row.width - 1 for row in leading}
    numeric = {column for column in in_use if _holds_numbers(table, column)}
    with_phrases = {
        column for column in in_use if any(" " in cell for row in table for cell in row.only([column]).cells)
    }
    for number, row in enumerate(leading):
        column = row.width - 1
        is_short = len(row.cells) < len(columns)
        is_set_apart = is_short or row.line <= last_gap
        is_lone_phrase = " " in row.cells[column] and column not in with_phrases
        # Each of these suggests a title, but data may show any one of them.
        signs = [is_set_apart, is_lone_phrase, column in numeric].count(True)
        if signs == 0:
            return rows[number:]
        if signs == 1 or not (is_short or column in numeric):  # A row that fits the table is never dropped.
            way_out = "start a title with '# ', or add a header row above the data"
            raise refusal(Place(file, row.line, 1), f"this row may be a title or data; {way_out}")
    return table


def _holds_numbers(rows: list[_Row], column: int) -> bool:
    cells = [row.cells[column] for row in rows if column < len(row.cells) and row.cells[column]]
    return bool(cells) and all(map(_is_number, cells))


def _kept_columns(rows: list[_Row], columns: list[str] | None) -> Sequence[int]:
    """Without the empty ones around the table, unless `columns` has names for them."""
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    if not columns:
        return used
    first = min(used[0], max(max(len(row.cells) for row in rows) - len(columns), 0))
    return range(first, max(first + len(columns), used[-1] + 1))


def _read_rows(file: str) -> tuple[str, list[_Row], list[_Row]]:
    """The separator, the rows that hold something, and the # lines that might be rows too."""
    try:
        lines = Path(file).read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise refusal(Place(file, 1, 1), "this is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise refusal(Place(file), f"cannot read this file: {error.strerror}") from None
    comments = {at: line for at, line in enumerate(lines, 1) if line.startswith("#") and not _FORMULA_ERROR.match(line)}
    lines = ["" if at in comments else line for at, line in enumerate(lines, 1)]
    if stated := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE):
        separator, lines[0] = stated[1], ""
    else:
        unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
        counts = {mark: sum(mark in line for line in unquoted) for mark in _SEPARATORS}
        separator = max(counts, key=counts.__getitem__) if any(counts.values()) else ","
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, start = [], 1
    try:
        for cells in reader:
            if any("\n" in cell for cell in cells):
                raise csv.Error("a quote is not closed on its line, or a cell holds a line break")
            rows.append(_Row(start, [cell.strip() for cell in cells]))
            start = reader.line_num + 1
    except csv.Error as error:
        raise refusal(Place(file, start, 1), f"this is not a CSV row: {error}") from None
    unspaced = {at: re.sub(r'"[^"]*"', "text", line) for at, line in comments.items() if not re.match(r"#+( |$)", line)}
    doubtful = [_Row(at, line.split(separator)) for at, line in unspaced.items()]
    return separator, [row for row in rows if any(row.cells)], doubtful


def _check_comments(comments: list[_Row], rows: list[_Row], file: str) -> None:
    """A value such as #ff0000 or #1 starts as a comment does. In a column of numbers, it can only be a comment."""
    fitting = [row for row in comments if len(row.cells) >= len(rows[0].cells)]
    if fitting and not _holds_numbers(rows, 0):
        way_out = "put a space after the # to leave it out, or quotes around its first cell to keep it"
        raise refusal(Place(file, fitting[0].line, 1), f"this row may be a comment or data; {way_out}")


def _check_rows(rows: list[_Row], names: list[str], separator: str, file: str) -> None:
    for row in rows:
        if not row.width <= len(names) <= len(row.cells):
            count = row.width if row.width > len(names) else len(row.cells)
            hint = "; decimal commas need ; between the columns" if separator == "," and count > len(names) else ""
            raise refusal(
                Place(file, row.line, 1), f"this row has {count} cells, for the columns {', '.join(names)}{hint}"
            )
    if len(rows) > 1 and len(names) > 1:
        filled = [column for column, cell in enumerate(rows[0].cells) if cell]
        if not rows[0].has_number and all(row.only(filled).has_number for row in rows[1:]):
            raise refusal(Place(file, rows[0].line, 1), "this row looks like a header or units; keep only one such row")
        if re.fullmatch(r"(grand )?(totals?):?", rows[-1].cells[0], re.IGNORECASE):
            raise refusal(Place(file, rows[-1].line, 1), "this row looks like totals; remove it, or start it with '# '")


def _check_header(names: list[str], row: _Row, file: str) -> None:
    for column, name in enumerate(names):
        place = Place(file, row.line, column + 1)
        if not name.isidentifier():
            raise refusal(
                place, f"'{row.cells[column]}' cannot name a column; for a file with no header, give `columns`"
            )
        if name in names[:column]:
            raise refusal(place, f"the column '{name}' is repeated")


def _plain(cell: str) -> str:
    """With the usual forms of digits, signs and accents, as expressions have them."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-")


def _value(cell: str, separator: str, place: Place) -> Any:
    if not cell.isascii() and re.fullmatch(r"[\d.,eE+\uff0b-\uff0e\u2212-]+", cell):
        cell = _plain(cell)
    if _FORMULA_ERROR.fullmatch(cell):
        raise refusal(place, f"'{cell}' is a spreadsheet's error; mend its formula")
    if _ACCOUNTING.fullmatch(cell):
        raise refusal(place, f"'{cell}' may be a negative number; save it with a minus sign in front")
    if grouped := _GROUPED.fullmatch(cell):
        # A lone mark is a decimal one only where this kind of file uses it so.
        decimal = {",": ".", ";": ","}.get(separator, ".")
        if grouped[1] != decimal or grouped[2] or grouped[3]:
            raise refusal(place, f"'{cell}' may have a thousands separator; save numbers without one")
    if separator != "," and _DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(",", ".")
    value = scalar(cell, place)
    # Spreadsheets save 2.0 as 2 and data frames save 2 as 2.0: both give one id.
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
