// Keeps a page current. While it has a [data-refresh], fetches that address (or the page's own) and replaces
// each [data-live] part that has changed with the part of the same id.

const LEAST_PAUSE_MS = 1500;
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

function replace(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const chosen = [...part.querySelectorAll("option")].some((one) => one.index && one.selected !== one.defaultSelected);
  if (part.dataset.live === "unless-used" && (focused || chosen)) return;
  const opened = [...part.querySelectorAll("details[id][open]")].map((details) => details.id);
  served.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (focused) {
    const again = [...part.querySelectorAll("a")].find((link) => link.href === focused.href);
    (document.getElementById(focused.id) ?? again)?.focus({ preventScroll: true });
  }
}

let pause = LEAST_PAUSE_MS;
let failed = false;
for (let wish; (wish = document.querySelector("[data-refresh]")); ) {
  if (failed || !("atOnce" in wish.dataset)) await sleep(pause);
  if (document.hidden) {
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
  const started = performance.now();
  try {
    const answer = await fetch(wish.dataset.refresh || location.href);
    // The session has ended, or the job is no longer ours to see.
    if (answer.redirected || [401, 403, 404].includes(answer.status)) {
      location.reload();
      break;
    }
    if (!answer.ok) throw new Error(answer.statusText);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    for (const fresh of page.querySelectorAll("[data-live]")) {
      const part = document.getElementById(fresh.id);
      if (part && served.get(fresh.id) !== fresh.innerHTML) replace(part, fresh);
    }
    // However slow the page, a reader takes at most a fifth of one of the API's threads.
    pause = Math.max(LEAST_PAUSE_MS, 4 * (performance.now() - started));
    failed = false;
  } catch {
    pause = Math.min(2 * pause, 60_000);
    failed = true;
  }
  document.body.classList.toggle("stale", failed);
}
