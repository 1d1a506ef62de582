// Keeps the page equal to the board, and shows one issue when the address names it.

/**
 * @typedef {object} Line
 * @property {string} key
 * @property {string} project
 * @property {string} title
 * @property {string} url
 * @property {string} state
 * @property {string?} host
 * @property {string} group
 * @property {string} headline
 * @property {string?} step
 * @property {string?} action
 * @property {string[]} blocked_by
 * @property {string?} pull_request
 * @property {string?} card
 * @property {string?} since
 * @property {number} tokens
 */
/** @typedef {{at: string, role: string, kind: string, text: string}} Entry */
/** @typedef {{at: string, from: string?, to: string, cause: string}} Change */

const GROUPS = {
  needs_you: "Needs you",
  running: "Running",
  waiting: "Waiting",
  blocked: "Blocked",
  resting: "Resting",
};
const MOST_IN_A_GROUP = 200;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const detail = /** @type {HTMLDialogElement} */ (byId("detail"));

// A cookie would also be sent to an agent's server on another port.
const given = new URLSearchParams(location.search).get("token");
if (given) localStorage.setItem("token", given);
history.replaceState(null, "", `/${location.hash}`);

/** @param {string} path */
async function load(path) {
  const response = await fetch(path, { headers: { authorization: `Bearer ${localStorage.getItem("token")}` } });
  const body = await response.json();
  if (response.status === 401) throw new RangeError("Open this page with `downbeat dashboard`, which has its token.");
  if (!response.ok) throw new RangeError(body.error.message);
  return body;
}

/**
 * Leaves alone what has not changed, so that a selection or a tap is not lost.
 * @param {string} id
 * @param {HTMLElement[]} children
 */
function show(id, children) {
  const [parent, old] = [byId(id), [...byId(id).children]];
  children.forEach((child, at) => {
    if (!old[at]) parent.append(child);
    else if (!old[at].isEqualNode(child)) old[at].replaceWith(child);
  });
  for (const gone of old.slice(children.length)) gone.remove();
}

/** @type {(url: string?, label: string) => HTMLElement | null} */
const link = (url, label) => (url?.match(/^https?:/) ? element("a", { href: url, target: "_blank" }, label) : null);
const clock = (/** @type {string} */ at) =>
  new Date(at).toLocaleString([], { weekday: "short", hour: "2-digit", minute: "2-digit", hour12: false });

/**
 * What an issue waits for, and what that waits for in turn.
 * @type {(line: Line, all: Map<string, Line>, seen: Set<string>) => HTMLElement | null}
 */
function chain(line, all, seen) {
  const items = line.blocked_by.map((key) => {
    const blocker = all.get(key);
    const further = blocker && !seen.has(key) && seen.size < 12 ? chain(blocker, all, seen.add(key)) : null;
    return element(
      "li",
      {},
      `${key}: ${blocker ? GROUPS[/** @type {"running"} */ (blocker.group)].toLowerCase() : "not taken on"}`,
      further,
    );
  });
  return items.length ? element("ul", { class: "chain" }, ...items) : null;
}

/** @type {(line: Line, all: Map<string, Line>, now: string) => HTMLElement} */
function issue(line, all, now) {
  const waited = line.since && (Date.parse(now) - Date.parse(line.since)) / 1000;
  const facts = [
    element("b", {}, line.project),
    line.host && element("span", {}, `on ${line.host}`),
    waited ? element("span", {}, waited < 60 ? "just now" : `for ${span(waited)}`) : null,
    line.tokens ? element("span", {}, `${amount(line.tokens)} tokens`) : null,
    link(line.card, "Slack"),
    link(line.url, "Linear"),
    link(line.pull_request, "Pull request"),
  ];
  return element(
    "div",
    { class: `issue ${line.group}` },
    element("span", { class: "state", "data-state": line.state.toLowerCase() }, line.state),
    element("a", { href: `#${encodeURIComponent(line.key)}` }, `${line.key} ${line.title}`),
    element("div", {}, line.headline, line.step && `: ${line.step}`),
    line.action && element("code", {}, line.action),
    chain(line, all, new Set([line.key])),
    element("div", { class: "faint" }, ...facts),
  );
}

async function drawBoard() {
  const [board, days] = await Promise.all([load("/board"), load("/days")]);
  /** @type {Line[]} */
  const lines = board.issues;
  const all = new Map(lines.map((line) => [line.key, line]));
  const calls = lines.filter((line) => line.group === "needs_you").length;
  document.title = calls ? `(${calls}) Downbeat` : "Downbeat";
  byId("summary").textContent =
    `${board.agents} of ${board.max_agents} agents at work  ·  ${board.projects.length} project${board.projects.length === 1 ? "" : "s"}`;
  const paused = board.paused.length ? [`Paused: ${board.paused.join(", ")}`] : [];
  show(
    "problems",
    [...board.problems, ...paused].map((text) => element("p", {}, `⚠️ ${text}`)),
  );
  const groups = Object.entries(GROUPS).flatMap(([group, title]) => {
    const own = lines.filter((line) => line.group === group);
    const more =
      own.length > MOST_IN_A_GROUP
        ? [element("p", { class: "faint" }, `and ${own.length - MOST_IN_A_GROUP} more`)]
        : [];
    const shown = own.slice(0, MOST_IN_A_GROUP).map((line) => issue(line, all, board.now));
    return own.length ? [element("h2", {}, `${title} (${own.length})`), ...shown, ...more] : [];
  });
  show(
    "groups",
    lines.length ? groups : [element("p", {}, "Nothing is under way. Move an issue to Todo to start an agent.")],
  );
  const quotas = Object.entries(board.quota_left).map(([service, left]) =>
    element(
      "label",
      { class: "quota" },
      service,
      element("meter", { max: "100", low: "25", optimum: "100", value: left }),
      `${left}%`,
    ),
  );
  show("figures", [...charts(days), ...(quotas.length ? [element("h2", {}, "Quota left"), ...quotas] : [])]);
}

/** @param {Entry} it */
function entry(it) {
  const body = element(["ran", "saw", "called", "edited"].includes(it.kind) ? "pre" : "div", {}, it.text);
  const isLong = it.text.length > 500 || it.text.split("\n").length > 8;
  const folded = isLong
    ? element("details", {}, element("summary", {}, it.text.slice(0, 200).replace(/\s+/g, " ")), body)
    : body;
  return element(
    "div",
    { class: "entry" },
    element("span", { class: "faint" }, `${clock(it.at)} ${it.role} ${it.kind}`),
    folded,
  );
}

/** The issue that is open, and where its transcript goes on. */
let opened = { key: "", next: "" };

async function drawDetail() {
  const key = location.hash.slice(1);
  if (key !== opened.key) opened = { key, next: "" };
  if (!key) return detail.close();
  const asked = opened;
  const found = await load(`/issues/${key}${asked.next}`);
  if (asked !== opened) return;
  opened = { key, next: `?from=${found.next}` };
  byId("heading").textContent = `${found.key} ${found.title}`;
  const change = (/** @type {Change} */ it) => {
    const move = it.from || !it.cause ? `${it.from ? `${it.from} → ` : ""}${it.to}  ` : "";
    return element("div", { class: "entry" }, element("span", { class: "faint" }, clock(it.at)), move + it.cause);
  };
  const evidence = found.evidence.map((/** @type {string} */ row) => element("div", {}, row));
  show("facts", [
    element("p", {}, found.why),
    ...(evidence.length ? [element("h2", {}, "Evidence"), ...evidence] : []),
    element("h2", {}, "Timeline"),
    ...found.timeline.map(change),
  ]);
  const scroll = byId("scroll");
  const follows = asked.next && scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 40;
  if (!asked.next) byId("transcript").replaceChildren();
  byId("transcript").append(...found.transcript.map(entry));
  if (!detail.open) detail.showModal();
  if (follows && found.transcript.length) scroll.scrollTop = scroll.scrollHeight;
}

async function draw() {
  try {
    await drawBoard();
    await drawDetail();
  } catch (error) {
    const text = error instanceof RangeError ? error.message : "Downbeat is not answering, so this may be out of date.";
    show("problems", [element("p", {}, `⚠️ ${text}`)]);
  }
}

async function keepDrawing() {
  if (!document.hidden) await draw();
  setTimeout(keepDrawing, 2000);
}

byId("close").onclick = () => detail.close();
detail.onclose = () => history.replaceState(null, "", "/");
window.onhashchange = draw;
keepDrawing();
