"""Words and numbers as a figure shows them."""

import re

# Plotly reads tags and entities everywhere, %{...} in templates, and $...$ as TeX in a notebook.
ESCAPES = {ord(mark): f"&#{ord(mark)};" for mark in "&<>%$"} | dict.fromkeys(range(32), " ")
HOVER_LINE = re.compile(r"\S.{0,43}(?=\s|$)|\S{44}")
MOST_HOVER_CHARACTERS = 300
FITS_AS_IT_IS = re.compile(r"(?!\s)[^&<>%$\0-\37]{0,44}")


def plain(text: str, limit: int = 44) -> str:
    """At most `limit` characters that Plotly shows just as they are.

    >>> plain("<b>5%")
    '&#60;b&#62;5&#37;'
    """
    return shortened(text, limit).translate(ESCAPES)


def paragraph(text: str) -> str:
    """Plain text in lines short enough for a hover label."""
    if FITS_AS_IT_IS.fullmatch(text):
        return text
    return "<br>".join(line.translate(ESCAPES) for line in HOVER_LINE.findall(shortened(text, MOST_HOVER_CHARACTERS)))


def shortened(text: str, limit: int) -> str:
    """Cuts from the middle, because names that share a start differ at the end."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[limit // 2 + 1 - limit :]}"


def number(value: float, digits: int = 6) -> str:
    """
    >>> number(1234567.8), number(0.000012345, 2), number(1e200)
    ('1,234,568', '1.2e-05', '1e+200')
    """
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"
