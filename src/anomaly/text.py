"""Users' text on a terminal."""

_WIDEST_CELL = 160


def printable(text: str) -> str:
    """On one line, with nothing that a terminal would act on."""
    text = "".join(character if character.isprintable() else " " for character in text[: _WIDEST_CELL + 1])
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..."


def aligned(table: list[list[str]]) -> list[str]:
    table = [[printable(cell) for cell in cells] for cells in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
