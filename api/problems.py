"""Errors as RFC 9457 problem documents, or as pages."""

import errno
from collections.abc import Mapping, Sequence
from http import HTTPStatus

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from api.web.rendering import error_page
from orchestrator import errors
from orchestrator.database.engine import OUTAGES, describe_outage, is_full_disk
from orchestrator.errors import Problem
from orchestrator.shapes import Value
from orchestrator.text import dump_json, load_json

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
OUTAGE_DETAIL = "the database is unavailable"

_STATUSES: dict[type[errors.RefusalError], int] = {
    errors.TooLargeError: 413,
    errors.BadInputError: 422,
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.UnavailableError: 503,
}


class ProblemDocument(Value):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: Sequence[Problem] = ()


def problem(
    status: int, detail: str, problems: Sequence[Problem] = (), headers: Mapping[str, str] | None = None
) -> Response:
    document = ProblemDocument(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=problems)
    return Response(dump_json(document.model_dump(exclude_none=True)), status, headers, MEDIA_TYPE)


def status_of(error: errors.RefusalError) -> int:
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))


def refusal(error: errors.RefusalError) -> Response:
    status = status_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return problem(status, str(error), getattr(error, "problems", ()), headers)


def outage() -> Response:
    return problem(503, OUTAGE_DETAIL, headers={"Retry-After": "1"})


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(errors.RefusalError)
    def refused(request: Request, error: errors.RefusalError) -> Response:
        return _as_asked(request, refusal(error))

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        return refused(request, errors.BadInputError(*map(_located, error.errors())))

    @app.exception_handler(HTTPException)
    def unrouted(request: Request, error: HTTPException) -> Response:
        if error.status_code < 400:
            return Response(status_code=error.status_code, headers=error.headers)
        return _as_asked(request, problem(error.status_code, error.detail, headers=error.headers))

    def unavailable(request: Request, error: Exception) -> Response:
        log.warning(describe_outage(error))
        return _as_asked(request, problem(507, describe_outage(error)) if is_full_disk(error) else outage())

    for kind in OUTAGES:
        app.add_exception_handler(kind, unavailable)

    @app.exception_handler(Exception)
    def crashed(request: Request, error: Exception) -> Response:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return _as_asked(request, problem(507, "the API's temporary folder is full; nothing was stored"))
        return _as_asked(request, problem(500, "an unexpected error; the API's log has the details"))


def _as_asked(request: Request, answer: Response) -> Response:
    """A browser outside the REST routes gets the problem as a page."""
    if request.scope["path"].startswith("/v1/") or "text/html" not in request.headers.get("accept", ""):
        return answer
    page = error_page(request, answer.status_code, load_json(bytes(answer.body))["detail"])
    page.headers.update({name: value for name, value in answer.headers.items() if name not in page.headers})
    return page


def _located(item: errors.Complaint) -> Problem:
    if item["type"] == "json_invalid":
        return Problem(message=f"the body is not JSON: {item['ctx']['error']} at character {item['loc'][1]}")
    if isinstance(item.get("input"), bytes):
        return Problem(message="the body must be sent as application/json", field="Content-Type")
    return errors.problem_of(item, item["loc"][1:] or item["loc"])
