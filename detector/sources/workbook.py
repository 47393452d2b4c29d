"""The sheets of an Excel or OpenDocument workbook as tables. Rows go on as JSON, so that numbers stay numbers."""

import logging
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from functools import lru_cache, partial
from itertools import islice
from typing import IO, Any

import msgspec

from detector.decode.formats.csv_header import HEAD_ROWS, Header, find_header
from detector.decode.lines import Lines
from detector.decode.names import as_spelled, time_rank
from detector.decode.record import BadRecord, Framing, shown, some
from detector.decode.settings import InputSettings
from detector.decode.times import is_time
from detector.decode.values import text
from detector.errors import DetectorError, UsageError

log = logging.getLogger(__name__)

SHEET = "sheet"
"""The field that has the name of a row's sheet."""
LARGEST = 2**30
"""Bytes of a workbook, unpacked. A sheet is held in memory while it is read."""
BATCH_VALUES = 2**16


def read_workbook(file: IO[bytes], path: str, inputs: InputSettings) -> Iterator[Iterator[tuple[Lines, Framing]]]:
    """For each sheet that holds a table, its batches. Beside sheets with times, one without is taken for a summary."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(file, path)
        book = CalamineWorkbook.from_filelike(file)
        names, untimed, read = _chosen(book, path, inputs.sheet), {}, []
        sheet = lru_cache(1)(partial(book.get_sheet_by_name, load_merged_cells=False))
        for name in names:
            header, is_timed = _header(sheet(name), path, inputs)
            if header and is_timed:
                read.append(name)
                yield _batches(sheet(name), header, path)
            elif header:
                untimed[name] = header
        for name, header in () if read else untimed.items():
            read.append(name)
            yield _batches(sheet(name), header, path)
        if not read:
            raise DetectorError(f"{path}: no sheet has a row of names above rows of numbers: set --columns")
        if passed := [name for name in names if name not in read]:
            log.info("%s: not read, having no table of readings: the sheets %s", path, some(passed))
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError, OSError) as error:
        raise DetectorError(f"cannot read {path} as a workbook: {error}. If it is text, name it .csv") from None


def _check_size(file: IO[bytes], path: str) -> None:
    if zipfile.is_zipfile(file) and sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > LARGEST:
        raise DetectorError(f"{path} unpacks to more than {LARGEST:,} bytes: save its sheets as CSV")
    file.seek(0)


def _chosen(book: Any, path: str, wanted: str | None) -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if (name := as_spelled([wanted], book.sheet_names)[wanted]) not in book.sheet_names:
        raise UsageError(f"--sheet: {path} has no sheet {shown(wanted)}; its sheets are {some(book.sheet_names)}")
    return [name]


def _header(sheet: Any, path: str, inputs: InputSettings) -> tuple[Header | None, bool]:
    """The header, found as in CSV, and whether the table has times."""
    rows = [list(map(text, row)) for row in islice(_rows(sheet), HEAD_ROWS)]
    lines = ["\t".join('"' + cell.replace('"', '""') + '"' for cell in row).encode() for row in rows]
    try:
        header = find_header(lines, msgspec.structs.replace(inputs, delimiter="\t"))
    except BadRecord as error:
        raise DetectorError(f"{path}, sheet {shown(sheet.name)}: {error.reason}") from None
    if header is None or header.first_data >= len(rows):
        return None, False
    is_timed = any(time_rank(name) is not None for name in header.columns) or any(map(is_time, rows[header.first_data]))
    return header, is_timed and len(rows) > header.first_data + 1


def _batches(sheet: Any, header: Header, path: str) -> Iterator[tuple[Lines, Framing]]:
    framing = Framing("json", path, zone=header.zone, constants=((SHEET, sheet.name),))
    rows = islice(_rows(sheet), header.first_data, None)
    while some_rows := list(islice(rows, 1 + BATCH_VALUES // len(header.columns))):
        records = [{name: cell for name, cell in zip(header.columns, row, strict=False) if name} for row in some_rows]
        records = [record for record in records if any(name != cell for name, cell in record.items())]
        yield Lines.of(list(map(msgspec.json.encode, records))), framing


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Those that are not blank."""
    for row in sheet.iter_rows() if sheet.start else ():
        if row.count("") < len(row):
            yield [cell if type(cell) is float else _plain(cell) for cell in row]


def _plain(cell: Any) -> Any:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell.isoformat() if isinstance(cell, date | time) else cell
