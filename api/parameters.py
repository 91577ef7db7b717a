"""The arguments that many routes take."""

from typing import Annotated

import sqlalchemy as sa
from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window

# The guard has already checked the token. This puts it in the OpenAPI document.
_BEARER = Depends(HTTPBearer(auto_error=False))


async def _engine(request: Request) -> sa.Engine:
    engine: sa.Engine = request.app.state.engine
    return engine


async def _caller(request: Request, _: Annotated[object, _BEARER]) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _token(bearer: Annotated[HTTPAuthorizationCredentials, _BEARER]) -> str:
    return bearer.credentials.strip()


async def _window(cursor: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Window:
    return Window(cursor or None, limit)


Database = Annotated[sa.Engine, Depends(_engine)]
Asker = Annotated[Caller, Depends(_caller)]
BearerToken = Annotated[str, Depends(_token)]
Paging = Annotated[Window, Depends(_window)]
