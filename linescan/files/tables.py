"""Read a small table as a spreadsheet saves it, or say which line is wrong and why."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from linescan.core.errors import SettingsError
from linescan.files.failures import failing_to

LARGEST_BYTES = 16 << 20
_DELIMITERS = ",;\t|"
_DECIMAL_MARK_BESIDE = {",": ".", ";": ","}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_REMARK = re.compile(r"# .*|totals?:?", re.IGNORECASE)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # Thousands, or three decimals?
_NUMBER_WITH = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?"
        r"([eE][+-]?\d{1,2})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]  # By column. An optional column that the table lacks is empty.
    numbers: dict[str, float]  # Of the numeric columns that are filled in.
    percentages: frozenset[str]  # The columns whose cell or heading says so.

    def error(self, cause: str) -> SettingsError:
        return _error(self.path, self.line, cause)


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), numeric: Sequence[str] = ()
) -> list[Row]:
    """Title rows, empty rows, `#` comments, totals and other columns are passed over."""
    delimiter, headings, records = _split(path, required)
    columns = _columns(path, *headings, [*required, *optional])
    width = max(index for index, heading in enumerate(headings[1]) if heading) + 1
    table = {}
    for line, record in records:
        if any(record[width:]):
            raise _error(path, line, f"a cell lies beyond the header; is a {delimiter!r} astray?")
        padded = record + [""] * width
        cells = dict.fromkeys(optional, "") | {name: padded[at] for name, at in columns.items()}
        if any("\n" in cell and delimiter in cell for cell in cells.values()):
            raise _error(path, line, "a cell swallows the next row; is a quote left open?")
        if empty := [name for name in required if not cells[name]]:
            raise _error(path, line, f"{empty[0]} is empty")
        table[line] = cells
    if not table:
        raise _error(path, headings[0], "no rows follow the header")

    marks = _decimal_marks([cells[name] for cells in table.values() for name in numeric])
    in_percent = {name for name, at in columns.items() if _says_percent(headings[1][at])}
    rows = []
    for line, cells in table.items():
        percentages = in_percent | {name for name in numeric if cells[name].endswith("%")}
        for name in numeric:  # A cell may repeat the unit that ends its column's name.
            cells[name] = re.sub(rf"(?<=\d) ?{name.rpartition('_')[2]}$", "", cells[name])
        row = Row(path, line, cells, {}, frozenset(percentages))
        for name in filter(cells.get, numeric):
            row.numbers[name] = _number(row, name, marks, delimiter)
        rows.append(row)
    return rows


_Record = tuple[int, list[str]]


def _split(path: Path, required: Sequence[str]) -> tuple[str, _Record, list[_Record]]:
    """The delimiter is the one that brings out the header."""
    text = _text(path)
    nearest = (0, 1, list(required))
    for delimiter in _DELIMITERS:
        records = _records(path, text, delimiter)
        for line, record in records:
            missing = [name for name in required if _key(name) not in map(_key, record)]
            if not missing:
                return delimiter, (line, record), list(records)
            nearest = min(nearest, (len(missing) - len(required), line, missing))
    _, line, missing = nearest
    cause = f"there is no column {missing[0]}; the header must name {', '.join(required)}"
    raise _error(path, line, cause)


def _text(path: Path) -> str:
    with failing_to(f"read {path}", SettingsError), path.open("rb") as file:
        content = file.read(LARGEST_BYTES + 1)
    if content.startswith(_WORKBOOKS):
        raise SettingsError(f"{path} is a workbook; save it as CSV UTF-8")
    if len(content) > LARGEST_BYTES:
        raise SettingsError(f"{path} is over {LARGEST_BYTES >> 20} MB, too large for a table")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _error(path, line, "this is not UTF-8; save the table as CSV UTF-8") from None


def _records(path: Path, text: str, delimiter: str) -> Iterator[_Record]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.replace("\N{NO-BREAK SPACE}", " ").strip() for cell in record]
            if any(cells) and not _REMARK.fullmatch(cells[0]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _error(path, line, str(error)) from None


def _columns(path: Path, line: int, headings: list[str], names: list[str]) -> dict[str, int]:
    keys = list(map(_key, headings))
    if twice := [name for name in names if keys.count(_key(name)) > 1]:
        raise _error(path, line, f"two columns are called {twice[0]}")
    return {name: keys.index(_key(name)) for name in names if _key(name) in keys}


def _key(heading: str) -> str:
    """`Diameter (mm)` is `diameter_mm`, and `Reduction, per cent` is `reduction`."""
    return re.sub(r"(percent|pct)$", "", re.sub(r"[\W_]", "", heading.casefold()))


def _says_percent(heading: str) -> bool:
    return bool(re.search(r"%|per.?cent|pct", heading.casefold()))


def _plain(cell: str) -> str:
    cell = " ".join(cell.removesuffix("%").split())
    return cell.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _readings(cell: str) -> list[str]:
    """The decimal marks with which this is a number."""
    return [mark for mark, form in _NUMBER_WITH.items() if form.fullmatch(_plain(cell))]


def _decimal_marks(cells: list[str]) -> set[str]:
    return {marks[0] for marks in map(_readings, cells) if len(marks) == 1}


def _number(row: Row, name: str, marks_in_table: set[str], delimiter: str) -> float:
    cell = row.cells[name]
    plain, marks = _plain(cell), _readings(cell)
    if not marks:
        raise row.error(f"{name} is {cell!r}, which is not a number")
    if _EITHER_WAY.fullmatch(plain):
        marks = list(marks_in_table or {_DECIMAL_MARK_BESIDE.get(delimiter, "")} & {plain[-4]})
        if len(marks) != 1:
            whole = plain[:-4] + plain[-3:]
            raise row.error(f"{name} is {cell!r}, which reads two ways; write {whole} or {plain}0")
    return float(re.sub(rf"[^\deE+\-{marks[0]}]", "", plain).replace(",", "."))


def _error(path: Path, line: int, cause: str) -> SettingsError:
    return SettingsError(f"{path}, line {line}: {cause}")
