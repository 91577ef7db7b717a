"""The service on its own Postgres and Redis, against a loopback model that answers at once."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.model_server import ModelServer
from tests.service import Service, settings_for
from trialyard.embedded import programs
from trialyard.embedded.servers import Postgres, Redis


@contextmanager
def running(
    handler: Callable[[Any], Any], *, workers: int = 1, concurrency: int = 32, settings: str = ""
) -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with (
            Postgres(programs.ensure(), folder / "postgres") as postgres,
            Redis(programs.ensure(), folder / "redis") as redis,
            ModelServer(handler) as model,
            Service(
                postgres.create_database(),
                redis.url,
                folder,
                settings_for(model.url, settings),
                workers=workers,
                concurrency=concurrency,
            ) as service,
        ):
            try:
                yield service
            except BaseException:
                print(service.logs())
                raise
