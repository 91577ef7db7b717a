"""Real Chromium, for tests marked heavy."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.beds.needs import need

KEEP_TO_LOOPBACK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    need("chromium")
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=KEEP_TO_LOOPBACK)
        try:
            yield running
        finally:
            running.close()


@contextmanager
def watched_page(running, **options):
    """A page with cookies of its own, in which a console error, a breach of policy or a dialog fails."""
    complaints = []

    def logged(message):
        # Chromium logs the status of an error page, which a test may well have asked for.
        own_status = "status of 4" in message.text and message.location["url"] in visited
        if message.type == "error" and not own_status:
            complaints.append(f"{message.text} ({message.location['url']})")

    def opened(dialog):
        complaints.append(f"a script opened a dialog: {dialog.message}")
        dialog.dismiss()

    visited = set()
    with running.new_context(**options) as context:
        page = context.new_page()
        page.on("request", lambda request: request.is_navigation_request() and visited.add(request.url))
        page.on("console", logged)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", opened)
        yield page
    assert not complaints, complaints
