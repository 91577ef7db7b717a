"""The API process."""

import uvicorn

from api.app import create_app
from orchestrator import logs
from orchestrator.access import tokens
from orchestrator.access.settings import SignIn
from orchestrator.database.engine import connect
from orchestrator.database.migrate import require_current


def run(
    database_url: str,
    *,
    host: str,
    port: int,
    admin_token: str | None,
    scrape_token: str | None,
    sign_in: SignIn,
) -> None:
    logs.configure()
    engine = connect(database_url, pool_size=10)
    try:
        require_current(engine)
        if admin_token:
            tokens.install(engine, "admin", admin_token)
        if scrape_token:
            tokens.install(engine, "scraper", scrape_token, role="scraper", all_projects=True)
        app = create_app(engine)
        app.state.sign_in = sign_in
        uvicorn.run(
            app,
            host=host,
            port=port,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=10,
        )
    finally:
        engine.dispose()
