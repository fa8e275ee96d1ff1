"""The flags of the verbs that run and look after the service."""

from argparse import ArgumentParser
from pathlib import Path

from anomaly.service.options import ServiceOptions


def add_serve_flags(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Set ANOMALY_TOKEN to require a bearer token. Any address but loopback needs one.\n"
        "ANOMALY_INGEST_TOKEN sets a second token, which may only store points."
    )
    add, defaults = parser.add_argument, ServiceOptions()
    add("--allowed-host", action="append", default=[], metavar="NAME", help="admit a proxy; repeats")
    add("--data-dir", type=Path, metavar="DIR", help="for /detect_anomalies (default: files/ in the store)")
    add("-w", "--webroot", type=Path, metavar="DIR", help="pages to serve (default: $ANOMALY_WEBROOT)")
    add("--no-dashboard", action="store_true", help="serve the API alone")

    add = parser.add_argument_group("limits").add_argument
    add("--cache-mb", type=int, default=1024, metavar="N", help="memory for open models (default: %(default)s)")
    add("--max-models", type=int, default=20_000, metavar="N", help="in the store (default: %(default)s)")
    add("--max-columns", type=int, metavar="N", help="of a new model (default: 500)")
    body_mb = defaults.max_body_bytes >> 20
    add("--max-body-mb", type=int, default=body_mb, metavar="N", help="of a bulk request (default: %(default)s)")

    add = parser.add_argument_group("notices (each address repeats, or comes from the variable named)").add_argument
    add("--webhook", action="append", default=[], metavar="URL", help="plain JSON; $ANOMALY_WEBHOOK")
    add("--slack-webhook", action="append", default=[], metavar="URL", help="$ANOMALY_SLACK_WEBHOOK")
    add("--alertmanager", action="append", default=[], metavar="URL", help="$ANOMALY_ALERTMANAGER")
    add("--public-url", metavar="URL", help="the dashboard's address, for links in notices")
    chance_help = "how many notices a day chance alone may cause (default: %(default)g)"
    add("--chance-notices", type=float, default=defaults.chance_notices, metavar="N", help=chance_help)


def add_incidents_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="default: all models")
    add("--state", choices=["open", "closed", "all"], default="open", help="default: open, worst first")
    add("--kind", choices=["anomaly", "silence", "fleet"])
    add("--search", metavar="TEXT", help="in the names and labels of models")
    add("--since", metavar="TIME", help="leave out those that closed before")
    add("--fleet", type=int, metavar="ID", help="the members of this fleet incident")
    add("--limit", type=int, default=50, metavar="N", help="at most 1,000 (default: 50)")
    add("--offset", type=int, default=0, metavar="N")
    add("--json", action="store_true", help="print JSON lines")
    add("--mark", nargs=2, metavar=("ID", "MARK"), help="mark an incident as expected, confirmed or none")
    add("--exclude", action="store_true", help="with --mark: keep its period out of later trainings")
