// Draws a swimlane for each holder.

import { find, html, part, reconcile, svg } from "./dom.js";
import { summary } from "./tables.js";
import { clock, day, duration, ticking } from "./text.js";
import { FIRST_PAGES, link, pin } from "./view.js";

/** @import { Story } from "./story.js" */
/** @import { Period } from "./view.js" */
/** @typedef {{holder: string, tracks: Story[][], from: number}} Lane */
/** @typedef {{x: number, width: number}} Box */

const MOST = { lanes: 10, tracks: 4, stories: 80, marks: 40 };
// In pixels. LETTER is an upper bound on the width of a label's usual character.
const [AXIS, TRACK, PAD, BAR, INSET, LETTER] = [26, 34, 5, 18, 14, 7];
const STEPS = [0.1, 0.5, 1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 21_600, 86_400, 604_800].map(
  (s) => s * 1000,
);

const chart = find("chart", SVGSVGElement);
/** The period on the screen. @type {Period} */
let drawn = { from: 0, to: 1 };
/** Where a drag began. @type {number | null} */
let dragFrom = null;

/** @param {number} at */
const x = (at) => INSET + ((at - drawn.from) / (drawn.to - drawn.from)) * (chart.clientWidth - 2 * INSET);
/** @param {number} px */
const timeAt = (px) => drawn.from + ((px - INSET) / (chart.clientWidth - 2 * INSET)) * (drawn.to - drawn.from);

/** @param {Story} story */
const end = (story) => Math.max(story.last, story.holds.at(-1)?.to ?? 0, story.silences.at(-1)?.to ?? 0);

/** Ranks trouble first, so that it survives each cut. @param {Story} story */
function rank(story) {
  if (story.marks.some((mark) => mark.type === "fenced")) return 2;
  return story.silences.length > 0 || story.supersedes.length > 0 ? 1 : 0;
}

/** @param {Story[]} stories @returns {{lanes: Lane[], holders: number, cut: boolean}} */
function arrange(stories) {
  const ranked = stories.map((story) => ({ story, rank: rank(story) }));
  ranked.sort((a, b) => b.rank - a.rank || b.story.last - a.story.last);
  const byHolder = [
    ...Map.groupBy(
      ranked.map(({ story }) => story),
      (story) => story.holder,
    ),
  ];
  // Many holders share the height that a few would have to themselves.
  const mostTracks = Math.max(1, Math.min(MOST.tracks, Math.floor(MOST.lanes / byHolder.length)));
  let cut = false;
  const lanes = byHolder.slice(0, MOST.lanes).map(([holder, own]) => {
    /** @type {Story[][]} */
    const tracks = [];
    cut ||= own.length > MOST.stories;
    for (const story of own.slice(0, MOST.stories)) {
      const free = tracks.find((track) => track.every((other) => end(other) <= story.from || end(story) <= other.from));
      if (free) free.push(story);
      else if (tracks.length < mostTracks) tracks.push([story]);
      else cut = true;
    }
    const first = (/** @type {Story[]} */ track) => Math.min(...track.map((story) => story.from));
    tracks.sort((a, b) => first(a) - first(b));
    return { holder, tracks, from: first(tracks.flat()) };
  });
  return { lanes: lanes.sort((a, b) => a.from - b.from), holders: byHolder.length, cut };
}

/** @param {number} height */
function axis(height) {
  const step = STEPS.find((ms) => x(drawn.from + ms) - INSET >= (ms < 60_000 ? 80 : 56)) ?? (drawn.to - drawn.from) / 4;
  const offset = new Date(drawn.from).getTimezoneOffset() * 60_000;
  const parts = [];
  for (let at = Math.ceil((drawn.from - offset) / step) * step + offset; at <= drawn.to; at += step) {
    let label = step < 60_000 ? clock(at) : clock(at).slice(0, 5);
    if (step < 1000) label += `.${Math.floor((at % 1000) / 100)}`;
    if (label === "00:00") label = day(at);
    parts.push(svg("line", { class: "grid", x1: x(at), x2: x(at), y1: AXIS - 4, y2: height }));
    const half = (label.length * LETTER) / 2;
    if (x(at) > half && x(at) < chart.clientWidth - half)
      parts.push(svg("text", { class: "tick", x: x(at), y: 15 }, label));
  }
  return parts;
}

/** @param {Story} story @param {number} y the middle of its track @param {number} now */
function drawStory(story, y, now) {
  /** @param {Period} period */
  const span = ({ from, to }) => {
    const [left, right] = [Math.max(x(from), 0), Math.min(x(Math.min(to, now)), chart.clientWidth)];
    return right >= left ? [{ x: left, y: y - BAR / 2, width: Math.max(right - left, 3), height: BAR, rx: 3 }] : [];
  };
  const name = story.resources.slice(0, 3).join(", ");
  const about = `${name}, token ${story.token}, granted ${clock(story.from)}${story.purpose && `: ${story.purpose}`}`;
  const group = svg("g", { "data-token": story.token }, svg("title", {}, about));
  const holds = story.holds.flatMap(span);
  for (const box of holds) group.append(svg("rect", { class: "hold", ...box }));
  for (const silence of story.silences) {
    const text = `silent ${silence.to === Infinity ? ticking(now - silence.from) : duration(silence.to - silence.from)}`;
    for (const box of span(silence)) {
      group.append(svg("rect", { class: "silence", ...box }, svg("title", {}, `${text}, from ${clock(silence.from)}`)));
      group.append(...silenceLabel(text, box, holds, y));
    }
  }
  const [first] = holds;
  const room = first ? Math.floor((Math.min(x(Math.min(end(story), now)), chart.clientWidth) - first.x - 7) / 6) : 0;
  if (first && room >= 6) {
    group.append(
      svg(
        "text",
        { class: "name", x: first.x + 7, y: y - BAR / 2 - 3 },
        name.length > room ? `${name.slice(0, room - 1)}…` : name,
      ),
    );
  }
  group.append(...drawMarks(story, y));
  return group;
}

/**
 * Puts the label on the wider side of the lapse, so that the two never meet.
 * @param {string} text @param {Box} box @param {Box[]} holds @param {number} y
 */
function silenceLabel(text, box, holds, y) {
  const right = box.x + box.width;
  const lapse = holds.map((hold) => hold.x + hold.width).find((edge) => edge > box.x && edge < right) ?? right;
  const [from, to] = lapse - box.x > right - lapse ? [box.x, lapse] : [lapse, right];
  const label = [text, text.replace("silent ", "")].find((words) => words.length * LETTER + 20 <= to - from);
  if (!label) return [];
  const [middle, width] = [(from + to) / 2, label.length * LETTER + 8];
  return [
    svg("rect", { class: "plate", x: middle - width / 2, y: y - 7, width, height: 14, rx: 7 }),
    svg("text", { class: "silent", x: middle, y: y + 4 }, label),
  ];
}

/** @param {Story} story @param {number} y */
function drawMarks(story, y) {
  const marks = story.marks
    .filter(({ at }) => Date.parse(at) >= drawn.from && Date.parse(at) <= drawn.to)
    .slice(-MOST.marks);
  const firstRefusal = marks.find((mark) => mark.type === "fenced");
  return marks.map((mark) => {
    const at = x(Date.parse(mark.at));
    const title = svg(
      "title",
      {},
      `${clock(Date.parse(mark.at))} ${mark.type === "expire" ? "lapse" : mark.type}: ${summary(mark)}`,
    );
    if (mark.type === "write") return svg("circle", { class: "write", cx: at, cy: y, r: 4 }, title);
    if (mark.type !== "fenced") {
      return svg(
        "rect",
        { class: mark.type === "expire" ? "lapse" : "revoke", x: at - 1.5, y: y - 12, width: 3, height: 24 },
        title,
      );
    }
    return svg(
      "g",
      { class: "fenced", transform: `translate(${at} ${y})` },
      title,
      svg("circle", { r: 9 }),
      svg("path", { d: "M-3.5-3.5l7 7m0-7l-7 7" }),
      mark === firstRefusal && svg("text", { x: Math.min(0, chart.clientWidth - at - 28), y: -12 }, "FENCED"),
    );
  });
}

/** @param {Map<Story, number>} middles */
function drawTakeovers(middles) {
  return [...middles].flatMap(([story, to]) =>
    story.supersedes.flatMap((old) => {
      const from = middles.get(old);
      if (from === undefined || old.holder === story.holder || story.from < drawn.from) return [];
      const way = Math.sign(to - from);
      const d = `M${x(story.from)} ${from + (way * BAR) / 2}V${to - (way * BAR) / 2}m-4 ${-5 * way}l4 ${5 * way}l4 ${-5 * way}`;
      return svg("path", { class: "takeover", d }, svg("title", {}, `${story.holder} takes over from ${old.holder}`));
    }),
  );
}

/**
 * Draws the stories that touch a period, and says how many holders there are and how many it drew.
 * @param {Story[]} stories @param {Period} period @param {number} now
 */
export function drawLanes(stories, period, now) {
  const { lanes, holders, cut } = arrange(
    stories.filter((story) => story.from <= period.to && end(story) >= period.from),
  );
  const result = { holders, drawn: lanes.length, cut };
  part("lanes").hidden = lanes.length === 0;
  if (dragFrom !== null) return result;
  drawn = period;
  // The names come first, since they decide how wide the chart is.
  reconcile(part("lane-names"), lanes.map(laneName));
  /** @type {Map<Story, number>} */
  const middles = new Map();
  const rules = [];
  let top = AXIS;
  for (const lane of lanes) {
    rules.push(svg("line", { class: "rule", x1: 0, x2: chart.clientWidth, y1: top + 0.5, y2: top + 0.5 }));
    lane.tracks.forEach((track, i) => {
      for (const story of track) middles.set(story, top + PAD + (i + 1) * TRACK - BAR / 2 - 2);
    });
    top += lane.tracks.length * TRACK + 2 * PAD;
  }
  const stripes = svg(
    "pattern",
    { id: "stripes", width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    svg("rect", { width: 2, height: 6 }),
  );
  const layers = {
    ground: [stripes, ...axis(top), ...rules],
    now: now <= period.to ? [svg("line", { class: "now", x1: x(now), x2: x(now), y1: AXIS - 4, y2: top })] : [],
    takeovers: drawTakeovers(middles),
    stories: [...middles].map(([story, y]) => drawStory(story, y, now)),
  };
  chart.setAttribute("height", `${top}`);
  reconcile(
    chart,
    Object.entries(layers).map(([key, parts]) => svg("g", { "data-key": key }, ...parts)),
  );
  return result;
}

/** @param {Lane} lane */
function laneName({ holder, tracks }) {
  const name = holder
    ? html("a", { href: link({ holder, ...FIRST_PAGES }), title: holder }, holder)
    : html("i", {}, "unknown");
  return html("div", { "data-key": holder, class: `tracks-${tracks.length}` }, name);
}

/** Lets a drag across the chart pin the view to that period. */
export function enableZoom() {
  const brush = svg("rect", { class: "brush", y: 0, height: "100%" });
  const at = (/** @type {PointerEvent} */ event) => event.clientX - chart.getBoundingClientRect().left;
  const finish = () => {
    dragFrom = null;
    brush.remove();
  };
  chart.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    dragFrom = at(event);
    chart.setPointerCapture(event.pointerId);
  });
  chart.addEventListener("pointermove", (event) => {
    if (dragFrom === null) return;
    brush.setAttribute("x", `${Math.min(dragFrom, at(event))}`);
    brush.setAttribute("width", `${Math.abs(at(event) - dragFrom)}`);
    chart.append(brush);
  });
  chart.addEventListener("pointerup", (event) => {
    const [a, b] = [dragFrom ?? at(event), at(event)];
    finish();
    if (Math.abs(a - b) > 8) pin({ from: timeAt(Math.min(a, b)), to: timeAt(Math.max(a, b)) + 1 });
  });
  chart.addEventListener("pointercancel", finish);
}
