"""Text, tables and figures as one HTML page that needs no network. Every function here escapes the text it is given."""

from collections.abc import Collection, Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING, NewType

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Html = NewType("Html", str)

POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"


def page(title: str, parts: Iterable[Html]) -> str:
    from plotly.offline import get_plotlyjs

    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{style}</style>
</head>
<body>
<main><h1>{escape(title)}</h1>{"".join(parts)}</main>
<script>{get_plotlyjs()}</script>
<script>{script}</script>
</body>
</html>
"""


def section(heading: str, *parts: Html) -> Html:
    return Html(f"<section><h2>{escape(heading)}</h2>{''.join(parts)}</section>")


def remark(text: str) -> Html:
    return Html(f"<p>{escape(text)}</p>")


def bullets(items: Iterable[str]) -> Html:
    return Html(f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>")


def tiles(counts: dict[str, str], *, alarming: bool) -> Html:
    """Large numbers under their labels. The first is red if `alarming`."""
    cells = "".join(f"<div><dt>{escape(label)}</dt><dd>{escape(count)}</dd></div>" for label, count in counts.items())
    return Html(f'<dl class="{"alarming" if alarming else "calm"}">{cells}</dl>')


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, numeric: Collection[int]) -> Html:
    """`numeric` holds the places of the columns to align right. On a narrow screen each row becomes a card."""
    kinds = ["number" if place in numeric else "text" for place in range(len(header))]
    head = "".join(f'<th class="{kind}">{escape(name)}</th>' for kind, name in zip(kinds, header, strict=True))
    openings = [f'<td class="{kind}" data-name="{escape(name)}">' for kind, name in zip(kinds, header, strict=True)]
    lines = ("".join(f"{td}{escape(cell)}</td>" for td, cell in zip(openings, row, strict=True)) for row in rows)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return Html(f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>')


def chart(figure: "Figure") -> Html:
    # With no "<" in it, nothing in the data can close the script element or open a comment.
    data = figure.to_json().replace("<", "\\u003c")
    return Html(f'<div class="chart"></div><script type="application/json">{data}</script>')
