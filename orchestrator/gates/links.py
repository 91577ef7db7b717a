"""The addresses of the web app's pages."""

from urllib.parse import quote, urlencode, urlsplit

from orchestrator.access.caller import DEFAULT_PROJECT
from orchestrator.errors import BadInputError


def address(project: str, /, *segments: object, **query: object) -> str:
    """A page's URL, as in `address("default", "jobs", job.id, status="failed")`. Every part is quoted."""
    path = "/" + "/".join(quote(str(segment), safe="") for segment in segments)
    query = {"project": None if project == DEFAULT_PROJECT else project} | query
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


class Links:
    """Where a reader of a gate's summary goes to see the trials."""

    def __init__(self, public_url: str, project: str = DEFAULT_PROJECT, *, field: str = "public_url") -> None:
        try:
            parts = urlsplit(public_url)
        except ValueError:
            parts = urlsplit("")
        plain = public_url.isprintable() and not (parts.query or parts.fragment or "@" in parts.netloc)
        if not (plain and parts.scheme in ("http", "https") and parts.hostname):
            raise BadInputError.at("must look like https://host/path, with no user or query", field=field)
        self._base = quote(parts.geturl().rstrip("/"), safe=":/%[]")
        self._project = project

    def job(self, job_id: str, revision: int) -> str:
        return self._base + address(self._project, "jobs", job_id, revision=revision)

    def case(self, job_id: str, case_id: str) -> str:
        return self._base + address(self._project, "jobs", job_id, case=case_id) + "#cases"

    def trial(self, trial_id: int) -> str:
        return self._base + address(self._project, "trials", trial_id)
