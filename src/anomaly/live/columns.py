"""The typed columns of a model, and a point as one number per column."""

import hashlib
import math
import sys
from datetime import UTC
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from anomaly.errors import InputError, LimitError, TooManyColumnsError
from anomaly.live.points import CLOCK_KEY, Point, as_moment, as_number, not_finite
from anomaly.live.settings import ColumnType, Settings

MAX_COLUMN_NAME = 256
MAX_CATEGORIES = 100
MAX_MODEL_CATEGORIES = 1000
OTHER_CATEGORY = -1.0
_LONGEST_CATEGORY = 100
_MISSING_WORDS = frozenset({"", "-", "n/a", "#n/a", "na", "null", "none"})


class Column(Struct, frozen=True):
    name: str
    type: ColumnType
    categories: tuple[str, ...] = ()
    """In the order first seen; a category's code is its place here."""
    overflowed: bool = False
    """More categories came than are kept, as from an id."""


class EncodedPoint(Struct, gc=False):
    row: list[float]
    """Per column: the number, the category's code, or local clock seconds. NaN is missing."""
    changed: dict[int, Column]
    """Columns that the point adds or extends, by place."""


class Columns:
    """Columns only grow, and keep their places, so rows that were encoded earlier stay valid."""

    def __init__(self, settings: Settings, columns: list[Column]) -> None:
        self.zone = ZoneInfo(settings.timezone)
        self.all: list[Column] = []
        self._settings = settings
        self._places: dict[str, int] = {}
        self._numeric_places: dict[str, int] = {}
        self._codes: dict[int, dict[str, int]] = {}
        self._n_categories = 0
        self.adopt(dict(enumerate(columns)))

    def adopt(self, changed: dict[int, Column]) -> None:
        self.all = self.all.copy()  # a training may be reading the old list
        for place, column in sorted(changed.items()):
            self._n_categories += len(column.categories) - len(self._codes.get(place, ()))
            self.all[place : place + 1] = [column]
            name = sys.intern(column.name)  # models that take turns then keep one copy in the processor's cache
            self._places[name] = place
            if column.type == "numeric":
                self._numeric_places[name] = place
            elif column.categories:
                self._codes[place] = {category: code for code, category in enumerate(column.categories)}

    def encode(self, point: Point, *, learn: bool = True, strict: bool = True) -> EncodedPoint:
        """Changes nothing. Without `learn` unknown columns are skipped; without `strict` misfits are missing."""
        row, numeric = [math.nan] * len(self.all), self._numeric_places
        changed: dict[int, Column] = {}
        n_categories = self._n_categories
        for name, value in point.items():
            if (place := numeric.get(name)) is not None:  # the usual cases first, as they need no checks
                if type(value) is float and value - value == 0.0:
                    row[place] = value
                    continue
                if type(value) is int and value.bit_length() < 1000:
                    row[place] = float(value)
                    continue
            if name == CLOCK_KEY or value is None:
                continue
            place = self._places.get(name)
            try:
                if place is None:
                    if not learn or (column := self._new_column(name, value, len(row))) is None:
                        continue
                    place = len(row)
                    changed[place] = column
                    row.append(math.nan)
                row[place] = self._encode_value(place, value, changed, n_categories)
                n_categories += place in changed and bool(changed[place].categories) and not changed[place].overflowed
            except InputError:
                if strict:
                    raise
        return EncodedPoint(row, changed if learn else {})

    def _new_column(self, name: str, value: Any, place: int) -> Column | None:
        if not isinstance(name, str):
            raise InputError(f"Column names must be text; got {name!r}.")
        if (found := value_type(value)) is None:
            return None
        if len(name) > MAX_COLUMN_NAME:
            raise LimitError(f"The column name '{name[:40]}...' is over {MAX_COLUMN_NAME} characters long.")
        if place >= (most := self._settings.max_columns):
            raise TooManyColumnsError(
                f"Parameter '{name}' would take the model past its limit of {most} columns (max_columns)."
            )
        plain = str.__str__(name)  # a subclass, such as NumPy's or an enum, can be neither interned nor stored
        return Column(plain, self._settings.type_of(plain, found))

    def _encode_value(self, place: int, value: Any, changed: dict[int, Column], n_categories: int) -> float:
        column = changed.get(place) or self.all[place]
        if column.type == "categorical":
            return self._category_code(place, column, value, changed, n_categories)
        if column.type == "numeric" and (number := as_number(value)) is not None:
            return _finite(column, number)
        if column.type == "timestamp" and (moment := as_moment(value)):
            try:
                local = moment.astimezone(self.zone) if moment.tzinfo else moment
                return local.replace(tzinfo=UTC).timestamp()
            except OverflowError:
                pass
        if _is_missing_word(value):
            return math.nan
        expected = "a numeric value" if column.type == "numeric" else "a valid ISO timestamp"
        raise InputError(f"Parameter '{column.name}' must be {expected}.")

    def _category_code(
        self, place: int, column: Column, value: Any, changed: dict[int, Column], n_categories: int
    ) -> float:
        if isinstance(value, float):
            _finite(column, value)
        if value == "":
            return math.nan
        category = _category(value)
        if (code := self._codes.get(place, {}).get(category)) is not None:
            return float(code)
        if not column.overflowed:
            if len(column.categories) < MAX_CATEGORIES and n_categories < MAX_MODEL_CATEGORIES:
                changed[place] = msgspec.structs.replace(column, categories=(*column.categories, category))
                return float(len(column.categories))
            changed[place] = msgspec.structs.replace(column, overflowed=True)
        return OTHER_CATEGORY


def value_type(value: Any) -> ColumnType | None:
    """The type that a column takes from this value; None for one that stands for missing."""
    if value is None or _is_missing_word(value):
        return None
    return "numeric" if as_number(value) is not None else "timestamp" if as_moment(value) else "categorical"


def _is_missing_word(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in _MISSING_WORDS


def _finite(column: Column, number: float) -> float:
    if not math.isfinite(number):
        raise not_finite(column.name)
    return number


def _category(value: Any) -> str:
    try:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    except ValueError as error:
        raise InputError(f"The point cannot be written as JSON: {error}") from None
    if len(text) <= _LONGEST_CATEGORY:
        return text
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
    return f"{text[:_LONGEST_CATEGORY]}...{digest}"
