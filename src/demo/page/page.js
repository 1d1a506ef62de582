// Keeps the page equal to the stand-ins, and sends them what the person does.

import { clock, drawBlock, element, mrkdwn } from "./blocks.js";

/**
 * @typedef {import("./blocks.js").Block} Block
 * @typedef {{ts: string, thread_ts?: string, subtype?: string, user: string, text: string, blocks?: Block[],
 *   reactions?: string[], files?: {name: string, preview: string}[], whisper?: boolean, replies?: number}} Message
 * @typedef {{key: string, title: string, state: string}} Issue
 * @typedef {{number: number, repo: string, title: string, state: string, remarks: {author: string, body: string}[]}} Pull
 * @typedef {{people: Record<string, string>, messages: Message[], whispers: Message[], home?: {blocks: Block[]},
 *   issues: Issue[], pulls: Pull[]}} State
 */

/** @type {Record<string, string>} */
const EMOJI = { "+1": "👍", "-1": "👎", eyes: "👀", white_check_mark: "✅" };
/** @type {State} */
let state = { people: {}, messages: [], whispers: [], issues: [], pulls: [] };
/** The open thread. On a wide screen the first issue's opens by itself. @type {string | null | undefined} */
let thread;
let atHome = false;

/** @param {string} id @returns {HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {object} deed @returns {Promise<void>} */
async function act(deed) {
  await fetch("act", { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(deed) });
}

/**
 * Redraws only the items that changed, so that an open select or a half-typed review survives.
 * @template Item
 * @param {string} id @param {Item[]} items @param {(item: Item) => HTMLElement} draw
 */
function sync(id, items, draw) {
  const list = byId(id);
  const wasAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 60;
  items.forEach((item, place) => {
    const [source, old] = [JSON.stringify(item), list.children[place]];
    if (old?.getAttribute("data-source") === source) return;
    const node = draw(item);
    node.setAttribute("data-source", source);
    if (old) old.replaceWith(node);
    else list.append(node);
  });
  while (list.children.length > items.length) list.lastElementChild?.remove();
  if (wasAtEnd && !atHome) list.scrollTop = list.scrollHeight;
}

/** @param {string | undefined} ts @returns {import("./blocks.js").Context} */
const contextOf = (ts) => ({ people: state.people, click: (value) => act({ do: "click", ts, value }) });

/** @param {Message} message @returns {HTMLElement} */
function drawMessage(message) {
  const context = contextOf(message.ts);
  const name = message.whisper ? "Downbeat" : state.people[message.user];
  const isBot = name === "Downbeat";
  const byline = `${isBot ? "APP  " : ""}${clock(Number(message.ts))}${message.whisper ? " · only visible to you" : ""}`;
  const body = message.blocks?.map((block) => drawBlock(block, context)) ?? [mrkdwn(message.text, context)];
  const files = (message.files ?? []).map((file) =>
    element("pre", {}, element("b", {}, `📎 ${file.name}\n`), file.preview),
  );
  const foot = element("div", { className: "foot" });
  for (const name of message.reactions ?? [])
    foot.append(element("span", { className: "reaction" }, EMOJI[name] ?? name));
  if (message.replies) {
    const label = message.thread_ts
      ? "View thread"
      : `${message.replies} ${message.replies === 1 ? "reply" : "replies"}`;
    foot.append(
      element("button", { className: "replies", onclick: () => open(message.thread_ts ?? message.ts) }, label),
    );
  }
  const avatar = element("div", { className: isBot ? "avatar bot" : "avatar" }, name[0]);
  const head = element("div", { className: "byline" }, element("b", {}, name), byline);
  return element("article", { className: "message" }, avatar, element("div", {}, head, ...body, ...files, foot));
}

/** @param {string} name @param {string} title @param {string} status @returns {HTMLElement} */
function drawItem(name, title, status) {
  const badge = element("span", { className: "state" }, status);
  badge.dataset.state = status.toLowerCase();
  return element("div", { className: "item" }, badge, element("b", {}, name), ` ${title}`);
}

/** @param {Pull} pull @returns {HTMLElement} */
function drawPull({ number, repo, title, state: status, remarks }) {
  const item = drawItem(`${repo}#${number}`, title, status[0] + status.slice(1).toLowerCase());
  item.append(
    ...remarks.map(({ author, body }) =>
      element("p", {}, element("b", {}, author), ` ${body.replace(/\[(.*?)\]\(.*?\)/g, "$1")}`),
    ),
  );
  if (status !== "OPEN") return item;
  const text = element("input", { name: "text", placeholder: "A finding", ariaLabel: "Review", required: true });
  const merge = element("button", { type: "button", onclick: () => act({ do: "merge", number }) }, "Merge");
  const form = element("form", {}, text, element("button", {}, "Review"), merge);
  onSubmit(form, () => ({ do: "review", number }));
  item.append(form);
  return item;
}

function draw() {
  const whispers = state.whispers.map((whisper) => ({ ...whisper, whisper: true }));
  /** @type {Message[]} */
  const all = [...state.messages, ...whispers].sort((a, b) => a.ts.localeCompare(b.ts));
  const repliesTo = (/** @type {string} */ ts) => all.filter((message) => message.thread_ts === ts);
  const inChannel = all.filter((message) => !message.thread_ts || message.subtype === "thread_broadcast");
  if (thread === undefined && innerWidth > 1100) thread = inChannel.find((it) => it.text?.includes("] WEB-1 "))?.ts;
  if (atHome) {
    sync("messages", state.home?.blocks ?? [], (block) =>
      element("div", { className: "home" }, drawBlock(block, contextOf(undefined))),
    );
  } else {
    sync(
      "messages",
      inChannel.map((it) => ({ ...it, replies: repliesTo(it.thread_ts ?? it.ts).length })),
      drawMessage,
    );
  }
  byId("thread").hidden = !thread;
  sync("replies", thread ? all.filter((message) => message.ts === thread).concat(repliesTo(thread)) : [], drawMessage);
  sync("issues", state.issues, (issue) => drawItem(issue.key, issue.title, issue.state));
  sync("pulls", state.pulls, drawPull);
  byId("show-channel").classList.toggle("current", !atHome);
  byId("show-home").classList.toggle("current", atHome);
}

/** @param {string | null} ts */
function open(ts) {
  thread = ts;
  draw();
}

/** @param {HTMLElement} node @param {() => object} deed */
function onSubmit(node, deed) {
  const form = /** @type {HTMLFormElement} */ (node);
  form.onsubmit = (event) => {
    event.preventDefault();
    act({ ...deed(), ...Object.fromEntries(new FormData(form)) });
    form.reset();
  };
}

async function poll() {
  try {
    state = await (await fetch("state")).json();
  } catch {
    byId("about").textContent = "The demo has ended. Run it again with: downbeat demo";
    return;
  }
  draw();
  setTimeout(poll, 250);
}

onSubmit(byId("say"), () => ({ do: "say" }));
onSubmit(byId("reply"), () => ({ do: "say", thread }));
onSubmit(byId("add"), () => ({ do: "add" }));
byId("close").onclick = () => open(null);
byId("show-channel").onclick = () => {
  atHome = false;
};
byId("show-home").onclick = () => {
  atHome = true;
  act({ do: "home" });
};
poll();
