"""A typed client for the REST API.

ClientError
    ServiceError      the service answered with a problem document
    NoServiceError    nothing answered, or what answered is not Trialyard
"""

import re
import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_random_exponential

from orchestrator.errors import Problem
from orchestrator.exporting.formats import ExportFormat
from orchestrator.importing.options import ImportOptions
from orchestrator.jobs.spec import JobSpec, RegradeSpec, RetrySpec
from orchestrator.jobs.views import DryRun, Job, JobStatus, ProviderView
from orchestrator.reports.views import Report
from orchestrator.shapes import NAME_PATTERN, Page, Value
from orchestrator.testsets.cases import Case
from orchestrator.trials.views import Trial, TrialDetail, TrialStatus
from orchestrator.versions.views import Kind, Version
from trialyard.builds import Builds
from trialyard.comparisons import Comparisons
from trialyard.curation import Curation
from trialyard.gates import Gates
from trialyard.models import Models
from trialyard.retention import Retention
from trialyard.reviews import Reviews
from trialyard.scenarios import Scenarios
from trialyard.schedules import Alerts, Schedules
from trialyard.section import body_of, path_of, query_of
from trialyard.teams import Teams

M = TypeVar("M", bound=BaseModel)

_COLLECTIONS: dict[Kind, str] = {"test_set": "test-sets", "pipeline": "pipelines", "recording": "recordings"}
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_PAGE_SIZE = 200
_FIRST_CONTACT_SECONDS = 2.0
_BACK_OFF = wait_random_exponential(multiplier=0.1, max=2)
_TIMEOUT = httpx2.Timeout(120, connect=5)
_UPLOAD_TIMEOUT = httpx2.Timeout(1800, connect=5)


class ClientError(Exception):
    pass


class ServiceError(ClientError):
    def __init__(
        self, status: int, detail: str, problems: tuple[Problem, ...], retry_after: int | None
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.problems = problems
        self.retry_after = retry_after
        self.temporary = retry_after is not None
        """The service asked to be tried again, as it does while its database is away."""


class NoServiceError(ClientError):
    pass


class _ProblemDocument(Value):
    status: int
    detail: str
    errors: tuple[Problem, ...] = ()


class Client:
    """One service, as one token sees it. Lists are iterators that fetch their pages as they are read.

    Once the service has answered, an outage or a rate limit of up to `patience` seconds is waited through.
    Before that, silence more likely means a wrong address, and is reported sooner.
    """

    def __init__(self, url: str, token: str, *, project: str | None = None, patience: float = 60) -> None:
        """`project` is for a token of all projects. Any other acts in its own."""
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise ValueError("the URL must look like https://host:port, with no user or password in it")
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError("the token must be printable ASCII, and not empty")
        if project is not None and not re.fullmatch(NAME_PATTERN, project):
            raise ValueError("a project's name has only letters, digits, dots, dashes and underscores")
        if address.path.rstrip("/").endswith("/v1"):
            address = address.copy_with(path=address.path.rstrip("/").removesuffix("v1"))
        self.url = str(address).rstrip("/")
        self._patience = patience
        self._has_answered = False
        self._http = httpx2.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"}
            | ({"X-Trialyard-Project": project} if project else {}),
            timeout=_TIMEOUT,
            # A proxy named in the environment cannot reach this machine's loopback, and would see the token.
            trust_env=address.host not in _LOOPBACK,
        )
        self.gates = Gates(self)
        self.comparisons = Comparisons(self)
        self.schedules = Schedules(self)
        self.alerts = Alerts(self)
        self.models = Models(self)
        self.teams = Teams(self)
        self.reviews = Reviews(self)
        self.curation = Curation(self)
        self.builds = Builds(self)
        self.scenarios = Scenarios(self)
        self.retention = Retention(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def push(
        self, kind: Kind, name: str, files: Mapping[str, bytes], options: ImportOptions | None = None
    ) -> Version:
        """Store files, by relative path, as a version. The same content gives the same version."""
        parts = [("files", (path, content, "application/octet-stream")) for path, content in files.items()]
        path = path_of(_COLLECTIONS[kind], name, "versions")
        given = options.model_dump_json(exclude_defaults=True) if options else "{}"
        data = None if given == "{}" else {"import": given}
        return self._fetch(Version, "POST", path, files=parts, data=data, timeout=_UPLOAD_TIMEOUT)

    def versions(self, kind: Kind, name: str | None = None) -> Iterator[Version]:
        """Every version of a name or, without one, the latest version of each name."""
        path = path_of(_COLLECTIONS[kind]) if name is None else path_of(_COLLECTIONS[kind], name, "versions")
        return self._items(Page[Version], path)

    def version(self, kind: Kind, name: str, version: int) -> Version:
        return self._fetch(Version, "GET", path_of(_COLLECTIONS[kind], name, "versions", version))

    def cases(self, name: str, version: int) -> Iterator[Case]:
        return self._items(Page[Case], path_of("test-sets", name, "versions", version, "cases"))

    def providers(self) -> Iterator[ProviderView]:
        return self._items(Page[ProviderView], path_of("providers"))

    def dry_run(self, spec: JobSpec) -> DryRun:
        """Check a job and estimate its cost, without starting it."""
        return self._fetch(DryRun, "POST", path_of("jobs", "dry-run"), json=body_of(spec))

    def submit(self, spec: JobSpec, *, idempotency_key: str | None = None) -> Job:
        """Start a job. The same key always gives the same job, so a lost reply cannot start a second."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return self._fetch(Job, "POST", path_of("jobs"), json=body_of(spec), headers=headers)

    def jobs(self, *, status: JobStatus | None = None, test_set: str | None = None) -> Iterator[Job]:
        """Newest first."""
        return self._items(Page[Job], path_of("jobs"), status=status, test_set=test_set)

    def job(self, job_id: str) -> Job:
        return self._fetch(Job, "GET", path_of("jobs", job_id))

    def watch(self, job_id: str) -> Iterator[Job]:
        """The job as it progresses. The last one has ended."""
        pause = 0.1
        while (job := self.job(job_id)).active:
            yield job
            time.sleep(pause)
            pause = min(pause * 1.1, 1.0)
        yield job

    def wait(self, job_id: str) -> Job:
        """The job once it has ended."""
        return next(job for job in self.watch(job_id) if not job.active)

    def cancel(self, job_id: str) -> Job:
        return self._fetch(Job, "POST", path_of("jobs", job_id, "cancel"))

    def retry(self, job_id: str, spec: RetrySpec | None = None) -> Job:
        """Run again the trials that ended in an error."""
        body = body_of(spec or RetrySpec())
        return self._fetch(Job, "POST", path_of("jobs", job_id, "retry"), json=body, repeatable=False)

    def regrade(self, job_id: str, spec: RegradeSpec | None = None) -> Job:
        """Grade the stored records again, without calling the pipeline's models."""
        body = body_of(spec or RegradeSpec())
        return self._fetch(Job, "POST", path_of("jobs", job_id, "regrade"), json=body, repeatable=False)

    def report(self, job_id: str, *, revision: int | None = None) -> Report:
        return self._fetch(
            Report, "GET", path_of("jobs", job_id, "report"), params=query_of(revision=revision)
        )

    def html_report(self, job_id: str, *, revision: int | None = None) -> bytes:
        """One file that needs no other, with the figures, the cases and some failing trials."""
        path = path_of("jobs", job_id, "report", "html")
        return self._request("GET", path, params=query_of(revision=revision)).content

    def trials(
        self,
        job_id: str,
        *,
        status: TrialStatus | None = None,
        category: str | None = None,
        case_id: str | None = None,
    ) -> Iterator[Trial]:
        path = path_of("jobs", job_id, "trials")
        return self._items(Page[Trial], path, status=status, category=category, case_id=case_id)

    def trial(self, trial_id: int) -> TrialDetail:
        return self._fetch(TrialDetail, "GET", path_of("trials", trial_id))

    def recording(self, job_id: str) -> bytes:
        """The job's replies as JSON Lines, which the `replay` provider answers from once pushed."""
        return self._request("GET", path_of("jobs", job_id, "recording")).content

    def export_results(self, job_id: str, as_format: ExportFormat = "csv") -> Iterator[bytes]:
        """A file with a row for each trial, piece by piece."""
        return self._download(path_of("jobs", job_id, "exports", "results"), as_format)

    def export_cases(self, name: str, version: int, as_format: ExportFormat = "csv") -> Iterator[bytes]:
        """A file that gives the same cases when it is pushed, piece by piece."""
        return self._download(path_of("test-sets", name, "versions", version, "exports", "cases"), as_format)

    def export_notices(self, name: str, version: int, as_format: ExportFormat = "csv") -> Iterator[bytes]:
        """Every notice of the version's latest push, of which `Version.notices` has the first."""
        return self._download(
            path_of("test-sets", name, "versions", version, "exports", "notices"), as_format
        )

    def _download(self, path: str, as_format: ExportFormat) -> Iterator[bytes]:
        response = self._request("GET", path, params={"format": as_format}, stream=True)
        try:
            yield from response.iter_bytes()
        except httpx2.RequestError as error:
            raise NoServiceError(f"{self.url} broke off {path}, so the file is incomplete") from error
        finally:
            response.close()

    def _items(self, page_model: type[Page[M]], path: str, **filters: str | None) -> Iterator[M]:
        cursor = None
        while True:
            params = query_of(**filters, limit=_PAGE_SIZE, cursor=cursor)
            page = self._fetch(page_model, "GET", path, params=params)
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return

    def _fetch(self, model: type[M], method: str, path: str, **options: Any) -> M:
        response = self._request(method, path, **options)
        try:
            return model.model_validate_json(response.content)
        except ValidationError as error:
            raise NoServiceError(f"{self.url} did not answer {path} as Trialyard does") from error

    def _request(self, method: str, path: str, *, repeatable: bool = True, **options: Any) -> httpx2.Response:
        def may_pass(error: BaseException) -> bool:
            if isinstance(error, ServiceError):
                return error.status == 429 or (repeatable and error.temporary)
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                return True
            if isinstance(error, httpx2.HTTPStatusError):
                status = error.response.status_code
                return status == 429 or (repeatable and status in (502, 503, 504))
            return repeatable and isinstance(error, httpx2.TransportError)

        def has_waited_enough(state: RetryCallState) -> bool:
            known = self._has_answered or _asked_pause(state)
            patience = self._patience if known else min(self._patience, _FIRST_CONTACT_SECONDS)
            return (state.seconds_since_start or 0) + _asked_pause(state) >= patience

        retrying = Retrying(
            retry=retry_if_exception(may_pass),
            stop=has_waited_enough,
            wait=lambda state: _asked_pause(state) + _BACK_OFF(state),
            reraise=True,
        )
        try:
            return retrying(self._send, method, path, options)
        except httpx2.HTTPStatusError as error:
            status = f"{error.response.status_code} {error.response.reason_phrase}"
            raise NoServiceError(f"no Trialyard service at {self.url}: {path} gave {status}") from error
        except httpx2.RequestError as error:
            cause = str(error) or type(error).__name__
            raise NoServiceError(f"no answer from {self.url}: {cause}") from error

    def _send(self, method: str, path: str, options: Mapping[str, Any]) -> httpx2.Response:
        options = dict(options)
        stream = options.pop("stream", False)
        response = self._http.send(self._http.build_request(method, path, **options), stream=stream)
        if response.is_success:
            self._has_answered = True
            return response
        try:
            problem = _ProblemDocument.model_validate_json(response.read())
        except ValidationError:
            return response.raise_for_status()
        self._has_answered = True
        raise ServiceError(response.status_code, problem.detail, problem.errors, _retry_after(response))


def _retry_after(response: httpx2.Response) -> int | None:
    if (given := response.headers.get("Retry-After")) is None:
        return None
    return int(given) if given.isdecimal() and len(given) < 10 else 1


def _asked_pause(state: RetryCallState) -> int:
    """The seconds for which a rate limit, the service's or a proxy's, wants to be left alone."""
    match state.outcome and state.outcome.exception():
        case ServiceError(status=429, retry_after=seconds):
            return seconds or 0
        case httpx2.HTTPStatusError(response=response) if response.status_code == 429:
            return _retry_after(response) or 0
    return 0
