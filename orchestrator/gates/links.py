"""Where a reader of a comparison or a gate goes to see the trials."""

from urllib.parse import quote, urlsplit

from orchestrator.errors import BadInputError


class Links:
    def __init__(self, public_url: str, *, field: str = "public_url") -> None:
        try:
            parts = urlsplit(public_url)
        except ValueError:
            parts = urlsplit("")
        plain = public_url.isprintable() and not (parts.query or parts.fragment or "@" in parts.netloc)
        if not (plain and parts.scheme in ("http", "https") and parts.hostname):
            raise BadInputError.at("must look like https://host/path, with no user or query", field=field)
        self._base = quote(parts.geturl().rstrip("/"), safe=":/%[]")

    def job(self, job_id: str, revision: int) -> str:
        return f"{self._base}/v1/jobs/{job_id}/report?revision={revision}"

    def case(self, job_id: str, case_id: str) -> str:
        return f"{self._base}/v1/jobs/{job_id}/trials?case_id={quote(case_id, safe='')}"

    def trial(self, trial_id: int) -> str:
        return f"{self._base}/v1/trials/{trial_id}"
