"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from orchestrator import errors
from orchestrator.database.engine import OUTAGES, describe_outage
from orchestrator.errors import Problem
from orchestrator.shapes import Value
from orchestrator.text import dump_json

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"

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


def refusal(error: errors.RefusalError) -> Response:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return problem(status, str(error), getattr(error, "problems", ()), headers)


def outage() -> Response:
    return problem(503, "the database is unavailable", headers={"Retry-After": "1"})


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(errors.RefusalError)
    def refused(_: Request, error: errors.RefusalError) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> Response:
        return refusal(errors.BadInputError(*map(_located, error.errors())))

    @app.exception_handler(HTTPException)
    def unrouted(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, headers=error.headers)

    def unavailable(_: Request, error: Exception) -> Response:
        log.warning(describe_outage(error))
        return outage()

    for kind in OUTAGES:
        app.add_exception_handler(kind, unavailable)

    @app.exception_handler(Exception)
    def crashed(_: Request, __: Exception) -> Response:
        return problem(500, "an unexpected error; the API's log has the details")


def _located(item: errors.Complaint) -> Problem:
    if item["type"] == "json_invalid":
        return Problem(message=f"the body is not JSON: {item['ctx']['error']} at character {item['loc'][1]}")
    if isinstance(item.get("input"), bytes):
        return Problem(message="the body must be sent as application/json", field="Content-Type")
    return errors.problem_of(item, item["loc"][1:] or item["loc"])
