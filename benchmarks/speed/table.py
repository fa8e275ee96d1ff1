"""The matrix as Markdown."""

import math

from matrix import Cell, Reading

HEADER = "| Feature | Interface | Shape | Time | Peak MB | Fastest peer | Ratio | Limit | Notes |\n" + "|---" * 9 + "|"
START, END = "<!-- matrix -->\n", "\n<!-- end of matrix -->"


def row(cell: Cell, readings: list[Reading]) -> str:
    ours, *others = readings
    peers = sorted([each for each in others if not each.floor] or others)  # a library that we call may be both
    notes = [ours.note, *(f"{_name(peer)} {_ratio(peer.seconds / ours.seconds, cell.target)}" for peer in peers[1:])]
    name = ratio = limit = ""
    if peers:
        name, ratio = _name(peers[0]), _ratio(peers[0].seconds / ours.seconds, cell.target)
        if peers[0].seconds / ours.seconds < cell.target:
            floor = max((each for each in others if each.floor), default=None)
            most = peers[0].seconds / floor.seconds if floor else math.inf
            ratio = f"{ratio} ■" if most < cell.target else f"**{ratio}** ▼"
            limit = f"{_ratio(most, cell.target)}: {floor.name}" if floor else ""
    texts = [cell.label, _time(ours.seconds), f"{ours.megabytes:,.0f}", name, ratio, limit]
    return f"| {' | '.join(texts)} | {'; '.join(filter(None, notes))} |"


def with_row(page: str, new: str, labels: list[str]) -> str:
    """The page with that row in its table, whose rows are those of `labels` that it has, in their order."""
    before, rest = page.split(START)
    held, after = rest.split(END)
    rows = {" | ".join(line[2:].split(" | ")[:3]): line for line in [*held.splitlines(), new]}
    return (
        before + START + "\n".join(["", HEADER, *(rows[label] for label in labels if label in rows), ""]) + END + after
    )


def _name(peer: Reading) -> str:
    return peer.name + " (scaled)" * peer.scaled


def _ratio(ratio: float, target: float) -> str:
    """A target under 1 is a share of a peer that does less."""
    if target < 1:
        return f"{ratio:.0%}"
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2f}x"


def _time(seconds: float) -> str:
    size, unit = next(pair for pair in [(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1, "s")] if seconds < 999 * pair[0])
    return f"{seconds / size:.3g} {unit}"
