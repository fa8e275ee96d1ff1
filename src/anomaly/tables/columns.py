"""Columns of text to columns of numbers, dates, booleans or tidy text."""

import re

import polars as pl

from anomaly.errors import InputError
from anomaly.tables import dates, numbers
from anomaly.tables.cells import MISSING_WORDS, REAL_WORDS, CellError, blank_where, is_missing, texts_of
from anomaly.tables.kinds import plainly_words
from anomaly.tables.layout import Grid
from anomaly.tables.options import ReadOptions

DIGITS_OF_A_DATE = re.compile(r"\d\D+\d\d|\d{4}\D|[- /]\d{4}")


def type_columns(grid: Grid, options: ReadOptions) -> pl.DataFrame:
    """Type every text column. The file's separator, if it has one, is a hint to its decimal mark."""
    table, all_texts = grid.cells.clone(), texts_of(grid.cells)
    texts = [text for text in all_texts if not plainly_words(text)]
    typed = {text.name: column for text in texts if (column := _whole_or_dated(text, options)) is not None}
    numeric = [text for text in texts if text.name not in typed and _common(numbers.looks_numeric(_sample(text)))]
    marks = {text.name: options.decimal or numbers.proven_decimal(text) for text in numeric}
    proven = {*marks.values(), grid.decimal} - {None}
    shared = next(iter(proven)) if len(proven) == 1 else None
    for text in numeric:
        decimal = marks[text.name] or shared or (None if proven else _customary_decimal(text, grid.separator))
        if (column := _numbers(text, decimal)) is not None:
            typed[text.name] = column
    typed |= {text.name: _words(text) for text in all_texts if text.name not in typed}
    for at, name in enumerate(table.columns):
        if name in typed or dates.named_for_dates(name):
            table.replace_column(at, dates.numbered_dates(typed.get(name, table.to_series(at))))
    return table


def plainly_typed(table: pl.DataFrame, options: ReadOptions, separator: str | None) -> pl.DataFrame | None:
    """Part of a file with every column typed, or None if the rest of the file could change what a cell means."""
    decimal = options.decimal or ("." if separator == "," else None)
    columns = []
    for text in table:
        if text.dtype != pl.String:
            column: pl.Series | None = text
        elif _common(dates.looks_dated(sample := _sample(text))):
            column = dates.iso_dates(text)
        elif _common(numbers.looks_numeric(sample)):
            column = _plain_numbers(text, decimal or numbers.proven_decimal(text))
        else:
            column = _words(text)
        if column is None:
            return None
        columns.append(column)
    return pl.DataFrame(columns)


def type_dates(text: pl.Series, options: ReadOptions) -> pl.Series | None:
    """The column as dates or times, or None if it holds something else."""
    if (times := dates.iso_dates(text)) is not None:
        return times
    if plainly_words(text) or not _common(dates.looks_dated(_sample(text))):
        return None
    return dates.written_dates(_without_missing(text), options.date_order)


def dated_text(column: pl.Series, options: ReadOptions) -> pl.Series:
    """A frame's column, with dates for its text if that is what it holds. Keys are ruled out by a few cells."""
    if column.dtype != pl.String:
        return column
    filled = column.drop_nulls() if column.has_nulls() else column
    if not any(DIGITS_OF_A_DATE.search(filled[at][:60]) for at in range(0, len(filled), len(filled) // 20 + 1)):
        return column
    try:
        times = type_dates(column, options)
    except CellError as error:
        raise InputError(f"data row {error.position + 1}, column {error.column!r}: {error.problem}") from None
    return column if times is None else times


def _whole_or_dated(text: pl.Series, options: ReadOptions) -> pl.Series | None:
    whole = numbers.plain_numbers(text, None) if text.count() and not dates.ISO.match(text[0] or "") else None
    return type_dates(text, options) if whole is None else whole


def _sample(text: pl.Series) -> pl.Series:
    """Up to 1,000 cells that hold something, from all over the column."""
    sample = _without_missing(text.sample(min(len(text), 1000), seed=0)).drop_nulls()
    return sample if len(sample) >= 100 else _without_missing(text).drop_nulls().head(1000)


def _common(fits: pl.Series) -> bool:
    return bool(fits.any()) and fits.sum() * 3 >= len(fits)


def _without_missing(text: pl.Series) -> pl.Series:
    return blank_where(text, is_missing(text))


def _customary_decimal(text: pl.Series, separator: str | None) -> str | None:
    """With no telling cell, 1.234 is a decimal unless semicolons, or whole numbers beside it, cast doubt."""
    if text.str.contains(",", literal=True).any():
        return None
    pointed = text.str.contains(".", literal=True)
    doubtful = separator == ";" or (separator != "," and not pointed.all())
    return None if doubtful and pointed.any() else "."


def _numbers(text: pl.Series, decimal: str | None) -> pl.Series | None:
    column = numbers.plain_numbers(text, decimal)
    return numbers.written_numbers(_without_missing(text), decimal) if column is None else column


def _plain_numbers(text: pl.Series, decimal: str | None) -> pl.Series | None:
    column = numbers.plain_numbers(text, decimal)
    return numbers.plain_numbers(_without_missing(text), decimal) if column is None else column


def _words(text: pl.Series) -> pl.Series:
    distinct = text.unique()
    if (tidy := _tidy_words(distinct)).equals(distinct, check_dtypes=True):
        return text
    return text.replace_strict(distinct, tidy) if 10 * len(distinct) < len(text) else _tidy_words(text)


def _tidy_words(text: pl.Series) -> pl.Series:
    lower = text.str.to_lowercase()
    missing = lower.is_in(MISSING_WORDS)
    if missing.all():
        return text.clear(len(text)).cast(pl.Float64)
    if (missing | lower.is_in(["true", "false"])).all():
        return blank_where(lower == "true", missing)
    text = blank_where(text, missing & ~lower.is_in(REAL_WORDS))
    beyond_ascii = (text.str.len_chars() != text.str.len_bytes()).arg_true()  # normalising is slow
    if not len(beyond_ascii):
        return text
    tidy = text.gather(beyond_ascii).str.normalize("NFC").str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)
    return text.clone().scatter(beyond_ascii, tidy)
