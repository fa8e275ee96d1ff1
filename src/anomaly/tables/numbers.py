"""Numbers as people write them: decimal commas, grouped digits, signs and units."""

import math
import re
from collections.abc import Sequence

import polars as pl

from anomaly.tables.cells import MISSING_WORDS, mostly_fits, refuse_first

CURRENCIES = ["USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD"]
UNIT = rf"[A-Z]{{0,2}}\p{{Sc}}|%|°[CF]?|^(?:{'|'.join(CURRENCIES)})|\s[\p{{L}}/]{{1,5}}$"
PLAIN = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
PLAIN_LINES = {mark: re.compile(rf"(?:{PLAIN.replace('.', mark)}\n|\n)*+") for mark in ".,"}
WHOLE_LINES = re.compile(r"(?:-?[0-9]+\n)++")
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
IP_ADDRESS = r"^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)$"
OTHER_MARK = {".": ",", ",": "."}
RESPELLINGS = {
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{THIN SPACE}": " ",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
}


def plain_numbers(text: pl.Series, decimal: str | None) -> pl.Series | None:
    """The column as numbers if every cell is one as programs write them. Ids that would change stay text."""
    if text.drop_nulls().head(100).str.contains(r"^[-+]?[0-9]+$").all():
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == text.null_count():
            return text if _has_leading_zeros(text) else whole
        if text.str.contains(r"^[-+]?[0-9]+$").all():
            return text
    if decimal != ".":
        return None
    real = text.cast(pl.Float64, strict=False)
    return without_nan(real) if real.null_count() == text.null_count() else None


def obvious_numbers(text: pl.Series, decimal: str) -> pl.Series | None:
    """The quick way, if each cell is missing or as programs write it, and the first are whole or prove a point."""
    head = [cell for cell in text.head(100).to_list() if cell and cell.lower() not in MISSING_WORDS]
    whole = WHOLE_LINES.fullmatch("\n".join(head) + "\n")
    if not (whole or (decimal == "." and plain_decimals(head, "."))):
        return None
    numbers = text.cast(pl.Int64 if whole else pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        unread = ((cell or "").lower() for cell in text.filter(numbers.is_null()).unique())
        if any(cell not in MISSING_WORDS or cell in ("nan", "-nan") for cell in unread):  # a NaN makes them floats
            return None
    return None if whole and _has_leading_zeros(text) else numbers


def _has_leading_zeros(text: pl.Series) -> bool:
    longer = text.str.len_bytes() > 1
    return longer.any() and (text.str.starts_with("0") & longer).any()


def without_nan(numbers: pl.Series) -> pl.Series:
    return numbers.fill_nan(None) if math.isnan(numbers.sum()) else numbers


def plain_decimals(cells: Sequence[str], mark: str) -> bool:
    """Whether all cells are numbers as programs write them, one with a `mark` that can only be a decimal mark."""
    plain = PLAIN_LINES[mark].fullmatch("\n".join(cells) + "\n") is not None
    return plain and any(mark in cell and not re.match(EITHER_WAY, cell) for cell in cells)


def bare_digits(text: pl.Series) -> pl.Series:
    """Cells without the column's usual unit, and with any minus sign in front."""
    text = text.str.replace_many(RESPELLINGS)
    return _without_unit(text, text).str.replace(r"^\( *(.+?) *\)$|^(.+)-$|^- +(.+)$", "-${1}${2}${3}")


def _without_unit(text: pl.Series, telling: pl.Series) -> pl.Series:
    units = telling.str.extract(f"({UNIT})").drop_nulls()
    return (text.str.replace(units.mode().sort()[0], "", literal=True) if len(units) else text).str.strip_chars()


def is_number(bare: pl.Series, decimal: str) -> pl.Series:
    grouped = rf"[1-9][0-9]{{0,2}}(([ '{OTHER_MARK[decimal]}][0-9]{{3}})+|(,[0-9]{{2}})+,[0-9]{{3}})"
    digits = rf"([0-9]+|{grouped})([{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return bare.str.contains(rf"(?i)^[-+]?(({digits})(e[-+]?[0-9]+)?|inf|infinity)$")


def looks_numeric(text: pl.Series) -> pl.Series:
    bare = bare_digits(text.str.replace(UNIT, ""))
    return is_number(bare, ".") | is_number(bare, ",")


def proven_decimal(text: pl.Series) -> str | None:
    """The decimal mark that most of the telling cells need, if any cell tells."""
    if not any(text.str.contains(mark, literal=True).any() for mark in OTHER_MARK):
        return None
    for cells in (text.head(200), text):
        part = cells.filter(~cells.str.contains(EITHER_WAY))  # which are most, if the first cells did not tell
        bare = bare_digits(part)
        point, comma = is_number(bare, "."), is_number(bare, ",")
        lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
        if lead and not part.str.contains(IP_ADDRESS).any():
            return "." if lead > 0 else ","
    return None


def written_numbers(text: pl.Series, decimal: str | None) -> pl.Series | None:
    """The column as numbers, or None if it is text. With no known decimal mark, 1,234 is refused."""
    commas = decimal == "," and not text.str.contains(".", literal=True).any()
    plain = plain_numbers(text.str.replace(",", ".", literal=True), ".") if commas else plain_numbers(text, decimal)
    if plain is not None:
        return plain
    mark, bare = decimal or ".", _without_unit(text, text.head(200))
    fits = otherwise = is_number(bare, mark)
    if not fits.all():  # only then is it worth looking for rare spellings
        bare = bare_digits(text)
        fits, otherwise = is_number(bare, mark), is_number(bare, OTHER_MARK[mark])
    if not mostly_fits(text, fits | otherwise) or all(part.str.contains(IP_ADDRESS).all() for part in (text[:1], text)):
        return None
    if decimal is None:
        advice = "could hold a decimal mark or a thousands separator: pass --decimal . or --decimal ,"
        refuse_first(text, bare.str.contains(EITHER_WAY), advice)
    advice = f"is not a number with the decimal mark {mark!r}: correct it, or pass --decimal"
    refuse_first(text, ~fits & otherwise, advice)
    refuse_first(text, ~fits, "is not a number like the rest of its column: correct or empty the cell")
    return plain_numbers(bare.str.replace_many({" ": "", "'": "", OTHER_MARK[mark]: "", mark: "."}), ".")
