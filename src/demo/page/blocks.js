// Draws Block Kit as Slack would. Text only ever becomes text nodes.

/**
 * @typedef {{text: string}} Text
 * @typedef {{text: Text, value: string}} Option
 * @typedef {{type: string, text: Text, value: string, style?: string, options?: Option[],
 *   initial_option?: Option, confirm?: {title: Text, text: Text}}} Control
 * @typedef {{type: string, text: Text, accessory?: Control, elements: (Control & Text)[]}} Block
 * @typedef {{people: Record<string, string>, click: (value: string) => void}} Context
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @param {number} seconds @returns {string} */
export function clock(seconds) {
  return new Date(seconds * 1000).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
}

/** @param {string} text @returns {string} */
function decode(text) {
  return text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

const MARKUP = /(```[\s\S]*?```|`[^`\n]+`|<[^>]+>|(?<!\w)\*[^*\n]+\*|(?<!\w)_[^_\n]+_(?!\w))/;

/** @param {string} text @param {Context} context @returns {(Node | string)[]} */
function inline(text, context) {
  return text.split(MARKUP).map((part, place) => {
    const inner = part.slice(1, -1);
    if (place % 2 === 0) return decode(part);
    if (part.startsWith("```")) return element("pre", {}, decode(part.slice(3, -3)));
    if (part.startsWith("`")) return element("code", {}, decode(inner));
    if (part.startsWith("*")) return element("b", {}, ...inline(inner, context));
    if (part.startsWith("_")) return element("i", {}, ...inline(inner, context));
    if (part.startsWith("<@")) return element("span", { className: "mention" }, `@${context.people[inner.slice(1)]}`);
    if (part.startsWith("<!date")) return clock(Number(inner.split("^")[1]));
    // The addresses are made up, so the links lead nowhere.
    const [url, ...label] = inner.split("|");
    return element("a", { title: decode(url) }, decode(label.join("|") || url));
  });
}

/** @param {string} text @param {Context} context @returns {HTMLElement} */
export function mrkdwn(text, context) {
  return element("div", { className: "text" }, ...inline(text, context));
}

/** @param {Control} control @param {Context} context @returns {HTMLElement} */
function drawControl(control, context) {
  const { options, confirm: question } = control;
  if (options) {
    const choices = options.map(
      ({ text, value }) => new Option(text.text, value, false, value === control.initial_option?.value),
    );
    const select = element("select", { ariaLabel: "Status", onchange: () => context.click(select.value) }, ...choices);
    return select;
  }
  const onclick = () => {
    if (!question || confirm(`${question.title.text}\n\n${question.text.text}`)) context.click(control.value);
  };
  return element("button", { className: control.style ?? "", onclick }, control.text.text);
}

/** @param {Block} block @param {Context} context @returns {HTMLElement} */
export function drawBlock(block, context) {
  const box = element("div", { className: block.type });
  if (block.type === "header") box.append(element("h3", {}, block.text.text));
  if (block.type === "section") box.append(mrkdwn(block.text.text, context));
  if (block.type === "context") box.append(...block.elements.map((text) => mrkdwn(text.text, context)));
  if (block.type === "actions") box.append(...block.elements.map((control) => drawControl(control, context)));
  if (block.accessory) box.append(drawControl(block.accessory, context));
  return box;
}
