"""Text, tables and figures as one HTML page that needs no network. Every function here escapes the text it is given."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from shutil import copyfileobj
from typing import Any, BinaryIO, NamedTuple, NewType

import msgspec
import numpy as np

from anomaly.charts.panels import Spec

Html = NewType("Html", str)

POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"


class Column(NamedTuple):
    name: str
    cells: Sequence[str]
    numeric: bool


def write(file: BinaryIO, title: str, parts: Iterable[Html]) -> None:
    """The page, in UTF-8. The megabytes of Plotly's script pass through a small buffer."""
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    start = f"""<!doctype html>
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
<script>"""
    end = f"</script>\n<script>{script}</script>\n</body>\n</html>\n"
    file.write(start.encode(errors="replace"))
    with (files("plotly") / "package_data" / "plotly.min.js").open("rb") as library:
        copyfileobj(library, file, 1 << 18)
    file.write(end.encode())


def section(heading: str, *parts: Html) -> Html:
    return Html(f"<section><h2>{escape(heading)}</h2>{''.join(parts)}</section>")


def remark(text: str) -> Html:
    return Html(f"<p>{escape(text)}</p>")


def tiles(counts: dict[str, str], *, alarming: bool) -> Html:
    """Large numbers under their labels. The first is red if `alarming`."""
    cells = "".join(f"<div><dt>{escape(label)}</dt><dd>{escape(count)}</dd></div>" for label, count in counts.items())
    return Html(f'<dl class="{"alarming" if alarming else "calm"}">{cells}</dl>')


def table(columns: Sequence[Column]) -> Html:
    """On a narrow screen each row becomes a card."""
    head, cells = "", []
    for column in columns:
        kind, name = "number" if column.numeric else "text", escape(column.name)
        head += f'<th class="{kind}">{name}</th>'
        cells.append([f'<td class="{kind}" data-name="{name}">{escape(cell)}</td>' for cell in column.cells])
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True))
    return Html(f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>')


def _from_numpy(value: Any) -> Any:
    """Floats as the typed arrays that Plotly's script reads, and dates likewise for page.js to spell out."""
    if value.ndim and value.size and value.dtype.kind == "f":
        typed = {"dtype": "f8", "bdata": value.astype("<f8", copy=False).tobytes()}
        return typed | ({"shape": ", ".join(map(str, value.shape))} if value.ndim > 1 else {})
    if value.dtype.kind != "M":
        return value.tolist()
    if np.datetime_data(value.dtype)[0] in ("us", "ns"):
        return np.datetime_as_string(value).tolist()
    return {"milliseconds": value.astype("<M8[ms]").tobytes()}


def chart(figure: Spec) -> Html:
    # With no "<" in it, nothing in the data can close the script element or open a comment.
    data = msgspec.json.encode(figure, enc_hook=_from_numpy).decode().replace("<", "\\u003c")
    return Html(f'<div class="chart"></div><script type="application/json">{data}</script>')
