"""What a user may say about a file. The command line imports this for --help, so it stays light."""

from dataclasses import dataclass
from typing import Literal

from anomaly.errors import SettingError


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. None means infer it, or for `max_bytes` (after decompression) no limit."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: Literal["dmy", "mdy", "either"] | None = None
    """The value "either" is for work that makes no use of dates, and so has no reason to refuse ambiguous ones."""
    encoding: str = "utf-8"
    sheet: str | None = None
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        if self.separator in ("tab", r"\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise SettingError(f"--separator must be one ASCII character or 'tab', not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy", "either"):
            raise SettingError(f"--date-order must be dmy or mdy, not {self.date_order!r}")
