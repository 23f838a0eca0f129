"""Opens CSV and Parquet files, as spreadsheets and programs save them."""

import contextlib
import csv
import itertools
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fedimp_tff.data import limits
from fedimp_tff.data.cells import Table, key
from fedimp_tff.data.dataset import Options
from fedimp_tff.environment import available_cores
from fedimp_tff.errors import InputError

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 100
_MAX_LINE_LENGTH = 1 << 22


def open_table(path: str, options: Options, expected: Collection[str]) -> Table:
    """The table in `path`. Its header is the first line with an `expected` name."""
    try:
        if Path(path).suffix.lower() == ".parquet":
            return _open_parquet(path, options)
        return _open_csv(path, options, expected)
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {options.encoding} text. Save it as UTF-8, or name its "
            "encoding, such as --encoding=cp1252 or --encoding=utf-16."
        ) from error
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"{path} can't be read as a table: {error}") from error


def _open_parquet(path: str, options: Options) -> Table:
    file = pyarrow.parquet.ParquetFile(path)
    limits.check_fits(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
    table = file.read()
    return Table(path, _by_name(path, table.column_names, table.columns), options)


def _open_csv(path: str, options: Options, expected: Collection[str]) -> Table:
    limits.check_fits(path, Path(path).stat().st_size)
    skipped, separator, header = _find_header(path, options, expected)

    def records() -> Iterator[tuple[int, list[str]]]:
        """Each data row with its line number. Slow, and only for messages."""
        with _lines(path, options) as lines:
            rest = itertools.islice(lines, skipped, None)
            reader = csv.reader(rest, delimiter=separator)
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield skipped + reader.line_num, cells

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.replace(separator, "").strip() else "skip"

    positions = [str(position) for position in range(len(header))]
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                skip_rows=skipped,
                column_names=positions,
                encoding=options.encoding,
                block_size=_MAX_LINE_LENGTH,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        for line, cells in records():
            if len(cells) != len(header):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells, but the header on line "
                    f"{skipped} has {len(header)}."
                ) from None
        raise

    with ThreadPoolExecutor(available_cores()) as pool:
        columns = list(pool.map(pc.utf8_trim_whitespace, table.columns))
    filled = pc.not_equal(columns[0], "")
    for column in columns:
        if pc.all(filled).as_py():
            break
        filled = pc.or_(filled, pc.not_equal(column, ""))
    else:
        columns = [column.filter(filled) for column in columns]

    def locate(row: int) -> str:
        return f"line {next(itertools.islice(records(), row, None))[0]}"

    return Table(path, _by_name(path, header, columns), options, separator, locate)


def _find_header(
    path: str, options: Options, expected: Collection[str]
) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its cells."""
    wanted, widest = set(map(key, expected)), [""]
    with _lines(path, options) as lines:
        for number, line in enumerate(itertools.islice(lines, _MAX_TITLE_LINES), 1):
            if "\0" in line:
                raise UnicodeError
            for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
                cells = next(csv.reader([line], delimiter=separator))
                names = [name for name in map(key, cells) if name]
                if wanted.intersection(names) and len(names) >= 2:
                    return number, separator, cells
                widest = max(widest, names, key=len)
    raise InputError(
        f"{path} has no header with a column called {' or '.join(list(expected)[:5])}. "
        f"Its widest line: {', '.join(widest[:30])[:600] or 'nothing'}. To name the "
        "column of classes, pass --label_column."
    )


@contextlib.contextmanager
def _lines(path: str, options: Options) -> Iterator[Iterator[str]]:
    with open(path, encoding=options.encoding, newline="") as file:
        lines = iter(lambda: file.readline(_MAX_LINE_LENGTH), "")
        yield (line.removeprefix("\ufeff") for line in lines)


def _by_name(
    path: str, header: list[str], columns: list[pa.ChunkedArray]
) -> dict[str, pa.ChunkedArray]:
    if len(header) > limits.MAX_COLUMNS:
        raise InputError(f"{path} has more than {limits.MAX_COLUMNS:,} columns.")
    if not len(columns[0]):
        raise InputError(f"{path} has no rows under its header.")
    named: dict[str, pa.ChunkedArray] = {}
    for position, (name, column) in enumerate(zip(header, columns)):
        name = key(name) or f"unnamed: {position}"
        if name in named:
            raise InputError(f"{path} has two columns called {name!r}.")
        named[name] = column
    return named
