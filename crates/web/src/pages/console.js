// Keeps forms and progress current, by fetching the page again and taking the parts that have changed.

const WATCH_INTERVAL_MS = 500;
const TYPING_PAUSE_MS = 250;

/** @param {string} address @returns {Promise<Document>} */
async function fetchPage(address) {
  const response = await fetch(address);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** @param {Document} page @returns {boolean} Whether a part with a key was replaced. */
function takeFrom(page) {
  let hasNewKey = false;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const key = fresh?.getAttribute("data-key") ?? null;
    if (!fresh || (key === null ? fresh.innerHTML === part.innerHTML : key === part.getAttribute("data-key"))) continue;
    part.replaceChildren(...fresh.childNodes);
    if (key !== null) part.setAttribute("data-key", key);
    hasNewKey ||= key !== null;
  }
  for (const field of document.querySelectorAll(".field[id]")) {
    field.toggleAttribute("hidden", Boolean(page.getElementById(field.id)?.hidden));
  }
  if (document.querySelector("#more .error:not(:empty)")) document.getElementById("more")?.setAttribute("open", "");
  return hasNewKey;
}

/** @param {HTMLFormElement} form */
function preview(form) {
  let [latest, timer] = [0, 0];
  // Going back to this page then draws the form as it was left.
  const keepInAddress = () => {
    const query = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    history.replaceState(null, "", `${form.action}?${query}`);
  };
  const update = async () => {
    const own = ++latest;
    keepInAddress();
    const page = await fetchPage(location.href);
    // Another cluster has other nodes, so the ticks have changed too.
    if (own === latest && takeFrom(page)) await update();
  };
  form.addEventListener("input", (event) => {
    clearTimeout(timer);
    timer = window.setTimeout(update, event instanceof InputEvent ? TYPING_PAUSE_MS : 0);
  });
  form.addEventListener("submit", keepInAddress);
}

/** @param {string} address */
async function watch(address) {
  try {
    const page = await fetchPage(address);
    if (!page.querySelector("[data-watch]")) return location.replace(address);
    takeFrom(page);
  } catch {
    document.getElementById("stage")?.replaceChildren("The server does not answer. The results so far are in the history.");
  }
  setTimeout(watch, WATCH_INTERVAL_MS, address);
}

/** The ticks of the history go along to its other pages, tabs and searches. @param {HTMLFormElement} compare */
function keepTicks(compare) {
  document.addEventListener("change", () => {
    const ticked = new FormData(compare).getAll("run").join(",");
    /** @param {string} link */
    const withTicks = (link) => {
      const address = new URL(link);
      address.searchParams.set("run", ticked);
      return address.href;
    };
    history.replaceState(null, "", withTicks(location.href));
    for (const link of document.links) {
      if (link.closest("main") && link.pathname === location.pathname) link.href = withTicks(link.href);
    }
    document.querySelector(".filters [name=run]")?.setAttribute("value", ticked);
  });
}

/** The server's refusal would cost the user what they typed. @param {HTMLFormElement} form */
function refuseLarge(form) {
  form.addEventListener("submit", (event) => {
    const size = new Blob([...new FormData(form).values()]).size;
    if (size < Number(form.dataset.limit)) return;
    event.preventDefault();
    document.getElementById("text-error")?.replaceChildren(form.dataset.tooLarge ?? "");
  });
}

/** @param {HTMLFormElement} form */
function acceptDrops(form) {
  form.addEventListener("dragover", (event) => event.preventDefault());
  form.addEventListener("drop", (event) => {
    const input = form.querySelector("input[type=file]");
    if (!(input instanceof HTMLInputElement) || !event.dataTransfer?.files.length) return;
    event.preventDefault();
    input.files = event.dataTransfer.files;
  });
}

// The token is in a cookie by now, and should stay out of bookmarks and screenshots.
const address = new URL(location.href);
address.searchParams.delete("token");
history.replaceState(null, "", address);

for (const form of document.forms) {
  if (form.hasAttribute("data-preview")) preview(form);
  if (form.hasAttribute("data-drop")) acceptDrops(form);
  if (form.hasAttribute("data-limit")) refuseLarge(form);
  if (form.id === "compare" && location.pathname === "/history") keepTicks(form);
}
const watched = document.querySelector("[data-watch]")?.getAttribute("data-watch");
if (watched) setTimeout(watch, WATCH_INTERVAL_MS, watched);
