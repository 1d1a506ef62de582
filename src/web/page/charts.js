// Elements, figures in words, and the charts.

/** @typedef {"tokens" | "agent_seconds" | "waited_seconds"} Measure */
/** @typedef {{date: string} & Record<Measure, Record<string, number>>} Day */

const COLOURS = ["#6b4fbb", "#2f9e8f", "#d9822b", "#3f88c5", "#c4527a", "#8a9a3b", "#9a6b4f", "#8b8d92"];

/**
 * Text is only ever added as text.
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string | null | false)[]} children
 */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

/** @param {number} tokens */
const amount = (tokens) => Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format(tokens);

/** @param {number} seconds */
function span(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 1) return `${Math.max(0, Math.round(seconds))} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @type {[Measure, string, (figure: number) => string][]} */
const MEASURES = [
  ["tokens", "Tokens", amount],
  ["agent_seconds", "Agent time", span],
  ["waited_seconds", "Waiting on people", span],
];

/** @param {number[]} figures */
const sum = (figures) => figures.reduce((total, figure) => total + figure, 0);

/**
 * A chart for each measure, and each project's totals. The smallest projects share the last colour.
 * @param {Day[]} days
 */
// biome-ignore lint/correctness/noUnusedVariables: the page joins this file and the next
function charts(days) {
  /** @type {(measure: Measure, names: string[], some?: Day[]) => number} */
  const total = (measure, names, some = days) => sum(some.flatMap((day) => names.map((it) => day[measure][it] ?? 0)));
  const names = [...new Set(days.flatMap((day) => MEASURES.flatMap(([measure]) => Object.keys(day[measure]))))];
  names.sort((a, b) => total("tokens", [b]) - total("tokens", [a]) || a.localeCompare(b));
  const series = COLOURS.map((_, at) => names.slice(at, at + 1 < COLOURS.length ? at + 1 : undefined)).filter(
    (it) => it.length,
  );
  const label = (/** @type {string[]} */ own) => (own.length > 1 ? `${own.length} others` : own[0]);

  const drawn = MEASURES.flatMap(([measure, title, words]) => {
    const peak = Math.max(...days.map((day) => total(measure, names, [day])));
    const bars = days.map((day) => {
      const parts = series
        .map((own, at) => ({ own, at, figure: total(measure, own, [day]) }))
        .filter((it) => it.figure);
      const told = [day.date, ...parts.map((it) => `${label(it.own)}: ${words(it.figure)}`)].join("\n");
      const piece = (/** @type {(typeof parts)[0]} */ it) =>
        element("i", { style: `height: ${(90 * it.figure) / peak}%; background: ${COLOURS[it.at]}` });
      return element("div", { title: told }, ...parts.map(piece));
    });
    const ends = [days[0].date.slice(5), `most in a day: ${words(peak)}`, "today"].map((it) => element("span", {}, it));
    return [
      element("h2", {}, title),
      element("div", { class: "chart", role: "img", "aria-label": `${title} by day` }, ...bars),
      element("div", { class: "axis faint" }, ...ends),
    ];
  });
  const rows = series.flatMap((own, at) => [
    element("span", {}, element("i", { style: `background: ${COLOURS[at]}` }), label(own)),
    ...MEASURES.map(([measure, , words]) => element("span", {}, words(total(measure, own)))),
  ]);
  const heads = ["Project", "Tokens", "Agent", "Waiting"].map((it) => element("span", { class: "faint" }, it));
  return [
    ...drawn,
    element("h2", {}, `In ${days.length} days`),
    element("div", { class: "legend" }, ...heads, ...rows),
  ];
}
