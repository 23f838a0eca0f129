"""Reads a table's cells as numbers or as names, and never guesses in silence."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedimp_tff.data.dataset import Coded, Options
from fedimp_tff.errors import InputError, unknown

# In a column of numbers these are gaps. Among names, only an empty cell is.
_GAPS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "–", "—"]
_SPACES = "[ '’\u00a0\u202f]"
_NUMBER = (
    r"^[-+−]?(([1-9]\d{{0,2}}(({group}|{spaces})\d{{3}})+|\d+)({mark}\d*)?|{mark}\d+)"
    r"([eE][-+]?\d+)?$"
)
_PATTERNS = {
    "point": _NUMBER.format(mark=r"\.", group=",", spaces=_SPACES),
    "comma": _NUMBER.format(mark=",", group=r"\.", spaces=_SPACES),
}
_SAMPLE = 2000


def key(text: str) -> str:
    """`text` without what tells two spellings of one name apart."""
    return unicodedata.normalize("NFKC", _tidy(text)).casefold()


@dataclasses.dataclass
class Table:
    """Columns by their `key`, and where in the file each row came from."""

    path: str
    columns: dict[str, pa.ChunkedArray]
    options: Options
    separator: str = ","
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    _samples: dict[str, pa.ChunkedArray] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def find(self, name: str) -> str:
        if key(name) not in self.columns:
            raise unknown(f"column of {self.path}:", name, self.columns)
        return key(name)

    def error(self, name: str, row: int, problem: str) -> InputError:
        value = str(self.columns[name][int(row)].as_py() or "")[:60]
        where = f"{self.path}, {self.locate(int(row))}, column {name!r}"
        return InputError(f"{where}: {repr(value) if value else 'the cell'} {problem}")

    def share_matching(self, name: str, pattern: str) -> float:
        """The share of a sample of the cells that fit `pattern`, gaps aside."""
        fits = pc.match_substring_regex(self._sample(name), pattern)
        return pc.mean(fits).as_py() or 0.0

    def holds_numbers(self, name: str) -> bool:
        either = "|".join(_PATTERNS.values())
        return (
            _is_numeric(self.columns[name]) or self.share_matching(name, either) > 0.5
        )

    def numbers(self, name: str) -> np.ndarray:
        """The column as float64, with NaN for gaps."""
        column = self.columns[name]
        if not _is_numeric(column):
            column = self._parse(name)
        values = column.cast(pa.float64(), safe=False).to_numpy()
        if np.isinf(values).any():
            raise self.error(name, np.isinf(values).argmax(), "is not a finite number.")
        return values

    def names(self, name: str, *, required: bool = False) -> Coded:
        """The column with spellings of one name merged. A gap has the name ''."""
        encoded = self._text(name).dictionary_encode().combine_chunks()
        codes = encoded.indices.to_numpy()
        spellings = [_tidy(text) for text in encoded.dictionary.to_pylist()]
        if required and "" in spellings:
            row = np.argmax(codes == spellings.index(""))
            raise self.error(name, row, "is empty. Fill it in, or delete the row.")

        # "no." is a slip where there is also "no", but "etc." alone keeps its stop.
        present = set(map(self.identity, filter(None, spellings)))
        spellings = [
            s[:-1] if s.endswith(".") and self.identity(s[:-1]) in present else s
            for s in spellings
        ]
        first: dict[str, str] = {}
        for code, spelling in enumerate(spellings):
            known = first.setdefault(self.identity(spelling), spelling)
            # "Male" is surely "male", but "A" and "a" may be two things.
            short = len(spelling) < 3 and spelling.swapcase() != spelling
            if short and known != spelling and not self.options.letter_case:
                raise self.error(
                    name,
                    np.argmax(codes == code),
                    f"differs from {known!r} only in case. Pass --letter_case=ignore "
                    "if they are the same, or --letter_case=keep.",
                )
        order = sorted(first, key=_natural)
        position = {identity: index for index, identity in enumerate(order)}
        recode = np.array([position[self.identity(s)] for s in spellings], np.int32)
        return Coded(recode[codes], tuple(first[identity] for identity in order))

    def groups(self, name: str) -> np.ndarray:
        """A number for each distinct value. Unlike `names`, quick for a million."""
        text = self._text(name)
        empty = pc.index(text, "").as_py()
        if empty >= 0:
            raise self.error(name, empty, "is empty. Fill it in, or delete the row.")
        text = text if self.options.letter_case == "keep" else pc.utf8_lower(text)
        return text.dictionary_encode().combine_chunks().indices.to_numpy()

    def identity(self, spelling: str) -> str:
        """What all spellings of one name have in common."""
        if whole := re.fullmatch(r"(-?\d+)[.,]0{1,2}", spelling):
            return whole[1]
        return spelling if self.options.letter_case == "keep" else key(spelling)

    def _text(self, name: str) -> pa.ChunkedArray:
        column = self.columns[name]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            return pc.fill_null(column.cast(pa.string()), "")
        except pa.ArrowException as error:
            raise InputError(
                f"{self.path}: column {name!r} holds {column.type}, not plain cells."
            ) from error

    def _sample(self, name: str) -> pa.ChunkedArray:
        if name not in self._samples:
            text = self._text(name)
            for rows in (text[:_SAMPLE], text):  # The first rows may all be gaps.
                if len(filled := pc.drop_null(_gaps_to_null(rows))):
                    break
            self._samples[name] = pc.utf8_trim_whitespace(filled[:_SAMPLE])
        return self._samples[name]

    def _parse(self, name: str) -> pa.ChunkedArray:
        text = self._text(name)
        mark = self._decimal_mark(name)
        plain = pc.replace_substring(text, ",", ".") if mark == "comma" else text
        if mark == "point" or not pc.any(pc.match_substring(text, ".")).as_py():
            try:  # The usual case: no thousands marks, and only empty gaps.
                return pc.if_else(pc.equal(plain, ""), None, plain).cast(pa.float64())
            except pa.ArrowInvalid:
                pass
        text = _gaps_to_null(pc.utf8_trim_whitespace(text))
        wrong = pc.index(pc.match_substring_regex(text, _PATTERNS[mark]), False).as_py()
        if wrong >= 0:
            raise self.error(
                name,
                wrong,
                f"is not a number with a decimal {mark}, like the rest. Mend it, or "
                "name the column in --category_columns or --ignore_columns.",
            )
        group = "," if mark == "point" else r"\."
        text = pc.replace_substring_regex(text, f"{group}|{_SPACES}", "")
        text = pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-")
        return text.cast(pa.float64())

    def _decimal_mark(self, name: str) -> str:
        if mark := self.options.decimal or self._evident_mark(name):
            return mark
        if len(self._evident_marks) == 1:
            return next(iter(self._evident_marks))
        # Nothing in the file tells whether 1,234 or 1.234 is about one or a thousand.
        doubtful = "," if self.separator != ";" and not self._evident_marks else "[,.]"
        unsure = pc.match_substring_regex(
            self._text(name), f"^[-+]?[1-9]\\d?\\d?{doubtful}\\d{{3}}$"
        )
        row = pc.index(unsure, True).as_py()
        if row >= 0:
            raise self.error(
                name,
                row,
                "can be read two ways. Pass --decimal=point or --decimal=comma.",
            )
        return (
            "comma"
            if pc.any(pc.match_substring(self._text(name), ",")).as_py()
            else "point"
        )

    def _evident_mark(self, name: str) -> str | None:
        point, comma = (self.share_matching(name, p) for p in _PATTERNS.values())
        if point == comma or max(point, comma) <= 0.5:
            return None
        return "point" if point > comma else "comma"

    @functools.cached_property
    def _evident_marks(self) -> set[str]:
        texts = [n for n, c in self.columns.items() if pa.types.is_string(c.type)]
        return {mark for name in texts if (mark := self._evident_mark(name))}


def _is_numeric(column: pa.ChunkedArray) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(is_kind(column.type) for is_kind in kinds)


def _gaps_to_null(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(_GAPS)), None, text)


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _natural(name: str) -> list[str | int]:
    """Sorts 2 before 10."""
    parts = re.split(r"(\d{1,18})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
