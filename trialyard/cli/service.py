"""The commands that run the service: all of it, or one role. They import what they need only when run."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn
from urllib.parse import unquote

import typer

from orchestrator.errors import BadInputError, UnavailableError
from trialyard.cli.exits import Exit
from trialyard.cli.target import Target
from trialyard.cli.terminal import tell
from trialyard.embedded.errors import StackError

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
Concurrency = Annotated[int, typer.Option(min=1, help="How many trials a worker runs at once.")]
Config = Annotated[
    Path | None, typer.Option(help="The settings file. Default: TRIALYARD_CONFIG, else ./trialyard.toml.")
]
HealthHost = Annotated[str, typer.Option(help="The address of --health-port.")]
HealthPort = Annotated[
    int | None, typer.Option(min=1, max=65535, help="Answer GET /healthz here, for a liveness probe.")
]
DataDir = Annotated[
    Path | None,
    typer.Option(help="The data folder. Default: TRIALYARD_DATA_DIR, else ~/.local/share/trialyard."),
]

_DATABASE_URL, _REDIS_URL = "TRIALYARD_DATABASE_URL", "TRIALYARD_REDIS_URL"
_ADMIN_TOKEN, _SCRAPE_TOKEN = "TRIALYARD_TOKEN", "TRIALYARD_SCRAPE_TOKEN"
_SCHEMES = {
    _DATABASE_URL: ("postgresql://", "postgres://", "postgresql+psycopg://"),
    _REDIS_URL: ("redis://", "rediss://", "unix://"),
}
_PASSWORD = re.compile(r"://[^:/@]*:(.+)@|[?&]password=([^&]+)")


def serve(
    port: Port = 8400,
    host: Host = "127.0.0.1",
    data_dir: DataDir = None,
    config: Config = None,
    workers: Annotated[int, typer.Option(min=1, help="How many worker processes to run.")] = 1,
    concurrency: Concurrency = 32,
) -> None:
    """Run the API, a worker and the scheduler on embedded Postgres and Redis."""
    from trialyard.embedded import serving
    from trialyard.embedded.address import Address
    from trialyard.embedded.control import Options
    from trialyard.embedded.folder import DataFolder

    address = Address(host=host, port=port)
    token = _token(_ADMIN_TOKEN)
    options = Options(address=address, workers=workers, concurrency=concurrency, admin_token=token)
    with _exit_codes():
        serving.serve(DataFolder.choose(data_dir), config, options)


def api(host: Host = "127.0.0.1", port: Port = 8400, config: Config = None) -> None:
    """Run the REST API and the web app alone, on TRIALYARD_DATABASE_URL."""
    database_url, admin_token, scrape_token = _url(_DATABASE_URL), _token(_ADMIN_TOKEN), _token(_SCRAPE_TOKEN)
    if scrape_token and scrape_token == admin_token:
        _exit(Exit.BAD_INPUT, f"{_SCRAPE_TOKEN} must differ from {_ADMIN_TOKEN}")
    from trialyard.embedded.address import Address

    with _exit_codes(), Address(host=host, port=port).reserve():
        from api.server import run
        from workers.settings import load_sign_in

        run(
            database_url,
            host=host,
            port=port,
            admin_token=admin_token,
            scrape_token=scrape_token,
            sign_in=load_sign_in(config),
        )


def worker(
    config: Config = None,
    concurrency: Concurrency = 32,
    grace_seconds: Annotated[
        int, typer.Option(min=0, help="How long calls in flight may take to finish after SIGTERM.")
    ] = 20,
    health_host: HealthHost = "127.0.0.1",
    health_port: HealthPort = None,
) -> None:
    """Run one worker, on TRIALYARD_DATABASE_URL and TRIALYARD_REDIS_URL."""
    database_url, redis_url = _url(_DATABASE_URL), _url(_REDIS_URL)
    from trialyard.embedded import programs
    from workers.pulse import serving
    from workers.sandbox.backend import IsolationError
    from workers.settings import load_settings

    with _exit_codes(IsolationError), serving(health_host, health_port) as pulse:
        settings = load_settings(config)
        from workers.worker import run

        run(
            database_url,
            redis_url,
            settings=settings,
            bwrap=programs.bwrap,
            concurrency=concurrency,
            grace_seconds=grace_seconds,
            pulse=pulse,
        )


def scheduler(
    config: Config = None, health_host: HealthHost = "127.0.0.1", health_port: HealthPort = None
) -> None:
    """Run the scheduler alone, on TRIALYARD_DATABASE_URL and TRIALYARD_REDIS_URL."""
    database_url, redis_url = _url(_DATABASE_URL), _url(_REDIS_URL)
    from workers.pulse import serving
    from workers.scheduler import run
    from workers.settings import load_alerting

    with _exit_codes(), serving(health_host, health_port) as pulse:
        run(database_url, redis_url, load_alerting(config), pulse)


def migrate() -> None:
    """Bring the tables at TRIALYARD_DATABASE_URL up to this version."""
    database_url = _url(_DATABASE_URL)
    from orchestrator.database.migrate import upgrade

    with _exit_codes():
        upgrade(database_url)
    print("The database is up to date.")


def doctor(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PROVIDER/MODEL", help="Check this model instead, with a few cents' worth of calls."
        ),
    ] = None,
    budget_usd: Annotated[
        str | None, typer.Option(help="The most that those calls cost. Default: 0.25.")
    ] = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Check that this machine can run Trialyard, or that a model works, and say how to fix what does not."""
    if model is not None:
        from trialyard.cli.model_doctor import check_model

        check_model(Target(data_dir, config), model, budget_usd)
        return
    if budget_usd is not None:
        raise BadInputError.at("applies only with --model", field="--budget-usd")
    from trialyard.embedded.doctor import examine
    from trialyard.embedded.folder import DataFolder

    findings = []
    for finding in examine(DataFolder.choose(data_dir), config):
        print(finding, flush=True)
        findings.append(finding)
    if faults := [finding for finding in findings if finding.verdict == "FAULT"]:
        raise typer.Exit(
            Exit.BAD_INPUT if all(fault.subject == "settings" for fault in faults) else Exit.NO_SERVICE
        )


def _url(variable: str) -> str:
    url = os.environ.get(variable, "").strip()
    if not url:
        _exit(
            Exit.BAD_INPUT,
            f"{variable} is not set. Set it, or use `trialyard serve`, which needs neither URL.",
        )
    if not url.startswith(_SCHEMES[variable]):
        _exit(Exit.BAD_INPUT, f"{variable} must start with {' or '.join(_SCHEMES[variable])}")
    return url


def _token(variable: str) -> str | None:
    token = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        _exit(Exit.BAD_INPUT, f"{variable} goes in a header, so it must be ASCII without spaces")
    return token or None


@contextlib.contextmanager
def _exit_codes(*also_no_service: type[Exception]) -> Iterator[None]:
    no_service: tuple[type[Exception], ...] = (UnavailableError, StackError, *also_no_service)
    try:
        yield
    except BadInputError as error:
        _exit(Exit.BAD_INPUT, str(error))
    except no_service as error:
        _exit(Exit.NO_SERVICE, str(error))


def _exit(code: Exit, message: str) -> NoReturn:
    for variable in _SCHEMES:
        for match in _PASSWORD.finditer(os.environ.get(variable, "")):
            password = match[1] or match[2]
            message = message.replace(password, "***").replace(unquote(password), "***")
    tell(f"Error: {message}", "red")
    raise typer.Exit(code)
