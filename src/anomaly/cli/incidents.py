"""The `incidents` verb."""

from argparse import Namespace
from datetime import UTC, datetime

from anomaly.cli.common import existing_store
from anomaly.cli.output import print_lines
from anomaly.errors import SettingError
from anomaly.live.incidents import Incident
from anomaly.live.points import point_time
from anomaly.text import aligned


def incidents(arguments: Namespace) -> None:
    if arguments.exclude and arguments.mark is None:
        raise SettingError("--exclude goes with --mark ID MARK")
    with existing_store(arguments) as store:
        if arguments.mark:
            number, mark = arguments.mark
            if not number.isdecimal():
                raise SettingError(f"--mark takes an incident's id; got {number!r}")
            found = [store.mark_incident(int(number), None if mark == "none" else mark, exclude=arguments.exclude)]
            total = 1
        else:
            page = store.incidents(
                state=None if arguments.state == "all" else arguments.state,
                order="worst" if arguments.state == "open" else "newest",
                grouped=not (arguments.model or arguments.search or arguments.fleet or arguments.kind),
                since=arguments.since and _time(arguments.since),
                **{name: getattr(arguments, name) for name in ("model", "kind", "search", "fleet", "limit", "offset")},
            )
            found, total = page.incidents, page.total
    if arguments.json:
        print_lines(found)
    elif not total:
        print("No open incidents; --state all lists the closed ones." if arguments.state == "open" else "No incidents.")
    else:
        header = ["id", "state", "opened (UTC)", "model", "size", "probability", "what"]
        print(*aligned([header, *map(_cells, found)]), sep="\n")
        if (more := total - arguments.offset - len(found)) > 0:
            print(f"... and {more:,} more; see --limit and --offset")


def _time(text: str) -> float:
    try:
        return point_time({"timestamp": text}, UTC, float("inf"))
    except ValueError:
        raise SettingError(f"--since must be an ISO time or Unix seconds; got {text!r}") from None


def _cells(incident: Incident) -> list[str]:
    return [
        str(incident.id),
        incident.state + (f", {incident.mark}" if incident.mark else ""),
        f"{datetime.fromtimestamp(incident.opened, UTC):%Y-%m-%d %H:%M:%S}",
        incident.model or "(fleet)",
        f"{incident.size:,}",
        "" if incident.probability is None else f"{incident.probability:.1e}",
        incident.summary,
    ]
