// Keeps a page current. The server draws everything: this fetches the page again, and swaps each [data-region].

const REFRESH_MS = 60_000;
const RETRY_MS = 10_000;
const TIMEOUT_MS = 20_000;
const STALE_MS = REFRESH_MS + TIMEOUT_MS + RETRY_MS;

let address = document.body.dataset.live;
let loadedAt = Date.now();
let triedAt = loadedAt;
let failed = false;
let loading = false;
let waiting = null;

const tokenOf = (page) => page.querySelector("[name=token]")?.value;

function showStaleness() {
  const stale = failed || (Boolean(document.body.dataset.live) && Date.now() - loadedAt > STALE_MS);
  document.body.classList.toggle("is-stale", stale);
  document.getElementById("stale").hidden = !stale;
}

function isBeingAnswered(form) {
  const typed = [...form.querySelectorAll("input:not([type=hidden])")].some((each) => each.value !== each.defaultValue);
  const chosen = [...form.querySelectorAll("select[name=action]")].some((each) => each.value);
  return typed || chosen || form.contains(document.activeElement);
}

function swap(region, fresh) {
  // A date field starts at today, and keeps up with it until its form is in use.
  if (region.type === "date" && (region.form.dataset.refused || isBeingAnswered(region.form))) return;
  // Controls stay under the hand that is on them, until what they offer changes.
  if (region.dataset.offers && region.dataset.offers === fresh.dataset.offers) return;
  // A choice that is no longer offered falls back to the first, which the server questions.
  if (region.type === "select-one") fresh.selectedIndex = Math.max(0, [...fresh.options].findIndex((each) => each.value === region.value));
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const fold = focused?.closest("details[id]");
  for (const open of region.querySelectorAll("details[id][open]")) fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
  // A form in use is kept whole, so it still sends the sequence of the alert that its writer read.
  for (const form of [...region.querySelectorAll("form[id]")].filter(isBeingAnswered)) {
    fresh.querySelector(`#${form.id}`)?.replaceWith(form);
  }
  region.dispatchEvent(new Event("leaving"));
  const scrolled = region.scrollLeft;
  region.replaceWith(fresh);
  fresh.scrollLeft = scrolled;
  fresh.dispatchEvent(new Event("arrived", { bubbles: true }));
  if (!focused) return;
  const link = [...fresh.querySelectorAll("a")].find((each) => each.href === focused.href);
  const replacement = focused.isConnected ? focused : (link ?? (fold && fresh.querySelector(`#${fold.id} summary`)));
  replacement?.focus({ preventScroll: true });
}

/** One request at a time. While one is out, only the newest address waits, so that a dragged slider keeps up. */
async function load(url) {
  if (loading) {
    waiting = url;
    return;
  }
  loading = true;
  triedAt = Date.now();
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.redirected || [403, 404].includes(response.status)) {
      // The session has ended, or the record is gone or out of reach, and nothing of it should stay on the screen.
      location.replace(url);
      return;
    }
    failed = !response.ok;
    if (response.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      // Someone has signed in since, in another tab. This page would show one name, and act under another.
      if (tokenOf(page) !== tokenOf(document)) return location.replace(url);
      for (const fresh of page.querySelectorAll("[data-region]")) swap(document.getElementById(fresh.id), fresh);
      loadedAt = triedAt;
      // The address is always that of what is on the screen, so it can be shared.
      history.replaceState(null, "", url + location.hash);
    }
  } catch {
    failed = true;
  } finally {
    loading = false;
  }
  showStaleness();
  const next = waiting;
  waiting = null;
  if (next) load(next);
}

function tick() {
  showStaleness();
  const due = Date.now() - triedAt >= (failed ? RETRY_MS : REFRESH_MS);
  // A hidden page does not refresh, so it does not keep its session alive.
  if (due && !loading && !document.hidden && (failed || document.body.dataset.live)) load(address);
}

function ask(event) {
  const form = event.target.closest("form[data-instant]");
  if (!form) return;
  event.preventDefault();
  address = `${new URL(form.action).pathname}?${new URLSearchParams(new FormData(form))}`;
  load(address);
}

document.addEventListener("input", ask);
document.addEventListener("submit", ask);
document.querySelector("[data-print]")?.addEventListener("click", () => print());
if (address) history.replaceState(null, "", address + location.hash);
// Each page tells the other tabs whose it is. One of another session asks again, and so closes if that has ended.
const tabs = new BroadcastChannel("session");
tabs.onmessage = ({ data }) => tokenOf(document) && data !== tokenOf(document) && load(address ?? location.href);
tabs.postMessage(tokenOf(document) ?? "");
setInterval(tick, 1000);
document.addEventListener("visibilitychange", tick);
addEventListener("pageshow", (event) => event.persisted && location.reload());
