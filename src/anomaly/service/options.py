"""How the service is set up. The command line imports this for --help, so it stays light."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anomaly.errors import SettingError

DEFAULT_ADDRESS = "127.0.0.1:8811"


@dataclass(frozen=True)
class ServiceOptions:
    token: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    data_dir: Path | None = None
    """The only folder that `/detect_anomalies` reads from."""
    webroot: Path | None = None
    new_models: dict[str, Any] = field(default_factory=dict)
    """Settings for the models that the service creates."""
    dashboard: bool = True
    ingest_token: str | None = field(default=None, repr=False)
    max_body_bytes: int = 16 << 20
    """Of a bulk request, after decompression."""
    webhooks: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The form ("json", "slack" or "alertmanager") and the address of each. An address may hold a secret."""
    public_url: str | None = None
    chance_notices: float = 10.0

    def __post_init__(self) -> None:
        for name, token in (("ANOMALY_TOKEN", self.token), ("ANOMALY_INGEST_TOKEN", self.ingest_token)):
            if token and not token.isprintable():
                raise SettingError(f"{name} holds a character that cannot be sent in a header")
        if self.ingest_token and (not self.token or self.token == self.ingest_token):
            raise SettingError("ANOMALY_INGEST_TOKEN limits nobody unless ANOMALY_TOKEN is set, to another value")


def is_loopback(host: str) -> bool:
    address = ip_address(host)
    return address.is_loopback if address else host == "localhost"


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
