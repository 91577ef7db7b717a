"""Real Chromium, for tests marked slow. The fixtures are `chromium`, `browser` and `signed_in`."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.beds.needs import need
from tests.service import TOKEN

KEEP_TO_LOOPBACK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
WIDTHS = {"wide": 1280, "narrow": 390}
MARKUP = """</title></textarea>"'><script>alert(1)</script><img src=x onerror=alert(2) data-planted>"""
"""For a test to put wherever a person or a model writes, before `assert_stays_text`."""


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
        own_status = "status of 4" in message.text and message.location["url"].partition("#")[0] in visited
        if message.type == "error" and not own_status:
            complaints.append(f"{message.text} ({message.location['url']})")

    def opened(dialog):
        complaints.append(f"a script opened a dialog: {dialog.message}")
        dialog.dismiss()

    visited = set()
    with running.new_context(**options) as context:
        context.set_default_timeout(90_000)
        page = context.new_page()
        page.on("request", lambda request: request.is_navigation_request() and visited.add(request.url))
        page.on("console", logged)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", opened)
        yield page
    assert not complaints, complaints


@contextmanager
def signed_in_page(running, url, token=TOKEN, **options):
    """A watched page with a session of the service at `url`. Its `goto` takes paths."""
    with watched_page(running, base_url=url, **options) as page:
        entered = page.request.post("/sign-in", form={"token": token}, max_redirects=0)
        assert entered.status == 303, entered.text()
        yield page


def assert_stays_text(page):
    """The page shows `MARKUP`, and made no element of it."""
    assert "<script>alert(1)</script>" in page.locator("body").text_content(), page.url
    assert page.locator("script:not([src]), [data-planted], [onerror]").count() == 0, page.url


def overflows(page):
    """Whether the page as a whole scrolls sideways on a phone."""
    before = page.viewport_size
    page.set_viewport_size({"width": WIDTHS["narrow"], "height": 800})
    wider = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    page.set_viewport_size(before)
    return wider


def screenshots(page, folder, name, looks=("wide-light", "wide-dark", "narrow-light", "narrow-dark")):
    """Saves the whole page as `folder/name-wide-light.png`, and so on."""
    for look in looks:
        width, scheme = look.split("-")
        page.set_viewport_size({"width": WIDTHS[width], "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=Path(folder) / f"{name}-{look}.png", full_page=True)
