"""What a notice looks like to each kind of receiver."""

import html
import re
from datetime import UTC, datetime
from urllib.parse import quote

import msgspec

from anomaly.errors import SettingError
from anomaly.live.incidents import Incident, Notice
from anomaly.service.webhooks import checked_url

ALERT_LIFETIME = 300.0
"""Alertmanager resolves an alert that is not sent again within this many seconds."""

_LONGEST_SLACK_TEXT = 3000
_ALERT_NAMES = {"anomaly": "Anomaly", "silence": "ModelSilent", "fleet": "FleetIncident"}


class NoticeForms:
    def __init__(self, public_url: str | None) -> None:
        if public_url and (
            (url := checked_url(public_url, "--public-url")).username is not None or "?" in url.geturl()
        ):
            raise SettingError("--public-url goes out in every notice, so it takes no user, password or query")
        self._base = public_url and quote(public_url.rstrip("/"), safe=":/[]%")

    def body(self, form: str, notice: Notice, now: float) -> bytes:
        if form == "alertmanager":
            return self.alerts([notice.incident], now)
        if form == "slack":
            return msgspec.json.encode(self._slack(notice.incident))
        extra = {"title": _title(notice.incident), "url": self._link(notice.incident)}
        return msgspec.json.encode(msgspec.structs.asdict(notice) | extra)

    def alerts(self, incidents: list[Incident], now: float) -> bytes:
        return msgspec.json.encode([self._alert(incident, now) for incident in incidents])

    def _link(self, incident: Incident) -> str | None:
        page = f"anomalies.html?model={incident.model}&" if incident.model else "?"
        return f"{self._base}/{page}incident={incident.id}" if self._base else None

    def _slack(self, incident: Incident) -> dict[str, object]:
        """Users' text goes only where Slack parses nothing. A title holds no more of it than a model's name."""
        title = _title(incident)
        blocks: list[object] = [{"type": "section", "text": _plain_text(f"{title}\n{incident.summary}")}]
        labels = ", ".join(f"{name}={value}" for name, value in incident.labels.items())
        context = [_plain_text(labels)] if labels else []
        context.append(_plain_text(f"Incident {incident.id}, since {_moment(incident.opened):%Y-%m-%d %H:%M:%S} UTC"))
        if link := self._link(incident):
            context.append({"type": "mrkdwn", "text": f"<{html.escape(link)}|Open the dashboard>", "verbatim": True})
        blocks.append({"type": "context", "elements": context})
        return {"text": title, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False, "blocks": blocks}

    def _alert(self, incident: Incident, now: float) -> dict[str, object]:
        # Points carry their sender's time, and an end that lies ahead would keep the alert firing.
        end = now + ALERT_LIFETIME if incident.closed is None else min(incident.closed, now)
        annotations = {"summary": _title(incident), "description": incident.summary, "size": str(incident.size)}
        if incident.probability is not None:
            annotations["probability"] = f"{incident.probability:.2g}"
        alert: dict[str, object] = {
            "labels": _alert_labels(incident),
            "annotations": annotations,
            "startsAt": _moment(min(incident.opened, now, end)),
            "endsAt": _moment(end),
        }
        return alert | {"generatorURL": link} if (link := self._link(incident)) else alert


def _title(incident: Incident) -> str:
    what = {
        "anomaly": f"Anomaly in {incident.model}",
        "silence": f"{incident.model} stopped reporting",
        "fleet": f"Fleet incident of {incident.size:,} models",
    }[incident.kind]
    return what if incident.closed is None else f"Closed: {what}"


def _plain_text(text: str) -> dict[str, object]:
    # Cut in UTF-16 units, the stricter way to count characters.
    units = html.escape(text, quote=False).encode("utf-16-le")
    shown = units[: 2 * (_LONGEST_SLACK_TEXT - 1)].decode("utf-16-le", "ignore")
    if len(units) > 2 * (_LONGEST_SLACK_TEXT - 1):
        shown = re.sub(r"&\w*\Z", "", shown) + "…"
    return {"type": "plain_text", "text": shown, "emoji": False}


def _alert_labels(incident: Incident) -> dict[str, str]:
    """They identify the alert, so they hold nothing that changes as an incident grows."""
    labels = {"alertname": _ALERT_NAMES[incident.kind], "incident": str(incident.id), "model": incident.model or ""}
    for given, value in sorted(incident.labels.items()):
        name = "metric" if given == "__name__" else re.sub(r"\W", "_", given, flags=re.ASCII)
        if not re.match(r"(?!__)[a-zA-Z_]", name):
            name = f"label_{name}"
        while name in labels:
            name = f"exported_{name}"
        labels[name] = value
    return {name: value for name, value in labels.items() if value}


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
