// Keeps the page current, and sends its actions. The server renders all the HTML.

const root = document.documentElement;
const main = document.querySelector("main");
const PULSE_PATIENCE = 10_000;
const PAGE_PATIENCE = 40_000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Morphing: only what differs is touched, so focus, selection, scrolling and typed text stay.

function morph(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep") && next.hasAttribute("data-keep")) return;
  if (node.dataset.load && node.dataset.load === next.dataset.load) return;
  // The comparison does not look into templates.
  if (node.isEqualNode(next) && next.localName !== "template" && !next.querySelector("template")) return;
  const isTheUsers = (name) => name === "open" && node.localName === "details";
  for (const { name } of [...node.attributes]) {
    if (!next.hasAttribute(name) && !isTheUsers(name)) node.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) !== value && !isTheUsers(name)) node.setAttribute(name, value);
  }
  if (node.localName === "template") node.content.replaceChildren(next.content);
  else morphChildren(node, next);
}

function morphChildren(parent, next) {
  const idOf = (node) => node.getAttribute?.("id") ?? "";
  const spare = Map.groupBy([...parent.childNodes], (node) => `${node.nodeName}#${idOf(node)}`);
  const pairs = [...next.childNodes].map((node) => [spare.get(`${node.nodeName}#${idOf(node)}`)?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const [old, node] of pairs) {
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? node, place);
    if (old) morph(old, node);
  }
}

function keepingFocus(change) {
  const focused = document.activeElement;
  change();
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

// Times.

function span(seconds) {
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

function clock(seconds) {
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  if (seconds >= 172_800) return span(seconds);
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two((seconds / 60) % 60)}`;
  return `${minutes}:${two(seconds % 60)}`;
}

function showTimes(within = document) {
  for (const time of all("time[data-ago], time[data-countdown]", within)) {
    const past = Math.floor((Date.now() - Date.parse(time.dateTime)) / 1000);
    let text = past < 60 ? "just now" : `${span(past)} ago`;
    if (past <= -60) text = `in ${span(-past)}`;
    if (time.hasAttribute("data-countdown")) text = clock(Math.max(0, -past));
    if (time.textContent !== text) time.textContent = text;
  }
}

// Parts that load once they are in sight.

const asked = new WeakMap();

function problem(text) {
  return Object.assign(document.createElement("p"), { className: "problem", textContent: text });
}

async function loadPart(part) {
  const state = { path: part.dataset.load, isBusy: true, isLoaded: false };
  asked.set(part, state);
  let next = document.createElement("div");
  try {
    const signal = AbortSignal.timeout(PAGE_PATIENCE);
    const response = await fetch(state.path, { headers: { "Davit-Part": "1" }, signal });
    const text = await response.text();
    if (response.ok) next = parse(`<body>${text}`).body;
    else next.append(problem(text));
    state.isLoaded = response.ok;
  } catch {
    next.append(problem("davit ui does not answer."));
  }
  state.isBusy = false;
  if (part.dataset.load !== state.path) return;
  showTimes(next);
  part.removeAttribute("data-stale");
  keepingFocus(() => morphChildren(part, next));
  loadParts(false);
}

function loadParts(again) {
  for (const part of all("[data-load]").filter((part) => part.checkVisibility())) {
    const state = asked.get(part);
    const isFinal = state?.isLoaded && part.hasAttribute("data-once");
    const isDue = again || (part.hasAttribute("data-stale") && root.dataset.link === "live");
    if (state?.path !== part.dataset.load || (isDue && !state.isBusy && !isFinal)) loadPart(part);
  }
}

// The page itself.

let refreshing = new AbortController();
let refreshedAt = Date.now();
let heardAt = Date.now();

async function refresh() {
  refreshing.abort();
  refreshing = new AbortController();
  const { signal } = refreshing;
  try {
    await loadPage(AbortSignal.any([signal, AbortSignal.timeout(PAGE_PATIENCE)]));
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

async function loadPage(signal) {
  const response = await fetch(location.href, { signal });
  const page = parse(await response.text());
  signal.throwIfAborted();
  const next = page.querySelector("main");
  if (!next) throw new Error("not a page");
  // A passing error must not take away a form that is being filled in.
  if (!response.ok && main.querySelector("form[data-preview]")) return;
  showTimes(next);
  keepingFocus(() => morph(main, next));
  morph(document.querySelector(".top nav"), page.querySelector(".top nav"));
  document.title = page.title;
  refreshedAt = Date.now();
  loadParts(true);
}

function showLink(link, cause = "") {
  root.dataset.link = link;
  // A part loads after its page, and stays grey until then.
  if (link !== "live") {
    for (const part of all("[data-load]:not([data-once])")) part.setAttribute("data-stale", "");
  }
  for (const line of all("#banner .cause")) {
    if (line.textContent !== cause) line.textContent = cause;
  }
}

const refreshNow = () => refresh().catch(() => showLink("stopped"));

async function pulse(link) {
  const query = new URLSearchParams({ watch: main.dataset.watch, since: main.dataset.revision, link });
  const response = await fetch(`pulse?${query}`, { signal: AbortSignal.timeout(PULSE_PATIENCE) });
  const answer = await response.json();
  heardAt = Date.now();
  document.getElementById("user").textContent = answer.user;
  return answer;
}

// A hidden tab asks for nothing, which leaves the browser's six connections to those in sight.
async function inSight() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

async function follow() {
  for (;;) {
    await inSight();
    try {
      const answer = await pulse(root.dataset.link);
      const isDue = Date.now() - refreshedAt >= Number(main.dataset.every ?? Infinity) * 1000;
      if (answer.link === "live" && (answer.changed || isDue || root.dataset.link !== "live")) {
        const start = Date.now();
        await refresh();
        showLink("live");
        // A busy cluster, or a slow page, must not keep the browser and the API server at work.
        await sleep(Math.min(2000, 250 + 2 * (Date.now() - start)));
      } else {
        showLink(answer.link, answer.cause);
      }
    } catch {
      showLink("stopped");
      await sleep(1000);
    }
  }
}

// After a sleep, or a while out of sight, what is shown counts as old until the server has been heard.
function tick() {
  if (root.dataset.link === "live" && Date.now() - heardAt > PULSE_PATIENCE) showLink("connecting");
  showTimes();
}

// Actions.

function toast(text) {
  const note = Object.assign(document.createElement("p"), { className: "toast", textContent: text });
  document.getElementById("toasts").replaceChildren(note);
  setTimeout(() => note.remove(), 10_000);
}

// The dialog is a copy, so that no refresh changes what the user is about to confirm.
function confirmAction(button) {
  const dialog = document.importNode(button.nextElementSibling.content, true).firstElementChild;
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  showTimes(dialog);
  dialog.showModal();
  loadParts(false);
}

async function post(form, path) {
  const other = document.getElementById(form.dataset.with);
  const body = new URLSearchParams([...new FormData(form), ...(other ? new FormData(other) : [])]);
  form.setAttribute("aria-busy", "true");
  try {
    const response = await fetch(path, { method: "POST", body });
    return { ok: response.ok, text: await response.text() };
  } catch {
    return { ok: false, text: "davit ui does not answer, so the outcome is not known." };
  } finally {
    form.removeAttribute("aria-busy");
  }
}

async function act(form) {
  const [dialog, line] = [form.closest("dialog"), form.querySelector(":scope > .problem[role=alert]")];
  line.hidden = true;
  const offline = { ok: false, text: "There is no connection to the cluster. Nothing was sent." };
  const isOnline = ["live", "connecting"].includes(root.dataset.link);
  const { ok, text } = isOnline ? await post(form, form.getAttribute("action")) : offline;
  if (ok) {
    const { message, next } = JSON.parse(text);
    dialog.close();
    if (next !== null && new URL(next, document.baseURI).href !== location.href) {
      sessionStorage.setItem("toast", message);
      location.assign(next);
      return;
    }
    toast(message);
  } else if (dialog.open) {
    Object.assign(line, { textContent: text, hidden: false });
  } else {
    toast(text);
  }
  if (isOnline) refreshNow();
}

// An edit takes the preview away, so that nothing is installed that was not shown.
let edits = 0;

async function preview(form) {
  const [result, turn] = [document.getElementById(form.dataset.preview), edits];
  result.replaceChildren();
  const { ok, text } = await post(form, form.getAttribute("action"));
  if (turn !== edits) return;
  result.replaceChildren(...(ok ? parse(`<body>${text}`).body.childNodes : [problem(text)]));
  result.focus({ preventScroll: true });
  result.scrollIntoView({ block: "nearest" });
}

function filter(form) {
  const url = new URL(form.getAttribute("action"), document.baseURI);
  url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  history.replaceState(null, "", url);
  refreshNow();
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy) ?? button.previousElementSibling;
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source);
    button.textContent = "Selected";
  }
  await sleep(2000);
  button.textContent = button.dataset.label;
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("button, a[href^='#']");
  if (target?.matches("[data-confirm]")) confirmAction(target);
  else if (target?.matches("[data-close]")) target.closest("dialog").close();
  else if (target?.matches("[data-copy]")) copy(target);
  else if (target?.matches("a")) {
    // The base would send it to the overview.
    event.preventDefault();
    location.hash = target.hash;
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  const send = form.matches("[data-filter]") ? filter : form.matches("[data-preview]") ? preview : act;
  if (send === act && !form.closest("dialog")) return;
  event.preventDefault();
  if (!form.hasAttribute("aria-busy")) send(form);
});

let typing;

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-preview]")) {
    edits++;
    document.getElementById(target.form.dataset.preview).replaceChildren();
  } else if (target.form?.matches("[data-filter]") && !target.matches("[data-on-change]")) {
    clearTimeout(typing);
    typing = setTimeout(filter, 100, target.form);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-filter] [data-on-change]")) filter(target.form);
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("toggle", () => loadParts(false), true);
document.addEventListener("visibilitychange", tick);

if (sessionStorage.getItem("toast")) toast(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
setInterval(tick, 1000);
showTimes();
loadParts(false);
follow();
root.dataset.started = "";
