"""The pages that an alert leads to."""

from urllib.parse import parse_qsl

from orchestrator.alerts.views import Alert
from orchestrator.gates.links import address


def pages_of(alert: Alert) -> dict[str, str]:
    """The alert's own, under `alert`, and its `comparison` if it has one."""
    pages = {"alert": address(alert.project, "alerts", alert.id)}
    if alert.explanation and alert.explanation.comparison:
        path, _, query = alert.explanation.comparison.removeprefix("/v1/").partition("?")
        pages["comparison"] = address(alert.project, *path.split("/"), **dict(parse_qsl(query)))
    return pages
