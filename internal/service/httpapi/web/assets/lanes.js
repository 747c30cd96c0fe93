// Draws a swimlane for each holder.

import { find, html, part, reconcile, svg } from "./dom.js";
import { clock, day, duration, label, shorten } from "./text.js";
import { FIRST_PAGES, link, pin } from "./view.js";

/** @import { Span, Stretch } from "./api.js" */
/** @import { Period } from "./view.js" */
/** @typedef {{holder: string, tracks: Span[][], from: number, atWork: boolean}} Lane */
/** @typedef {{x: number, width: number}} Box */

const MOST = { lanes: 10, tracks: 4, spans: 80 };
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

/** @param {Stretch} stretch */
const start = ({ from }) => Date.parse(from);
/** @param {Stretch} stretch */
const end = ({ to, ongoing }) => (ongoing ? Infinity : Date.parse(to));

/** @param {Span} span */
const held = (span) => span.holds.some((hold) => hold.ongoing);

/** Ranks work first and then trouble, so that they survive each cut. @param {Span} span */
function rank(span) {
  const work = held(span) ? 3 : 0;
  if (span.marks.some((mark) => mark.type === "fenced" || mark.work?.dropped)) return work + 2;
  return span.silences.length > 0 || span.supersedes ? work + 1 : work;
}

/** @param {Span[]} spans @returns {Lane[]} */
function arrange(spans) {
  const ranked = spans.toSorted((a, b) => rank(b) - rank(a) || b.token - a.token);
  const byHolder = [...Map.groupBy(ranked, (span) => span.holder)];
  // Many holders share the height that a few would have to themselves.
  const mostTracks = Math.max(1, Math.min(MOST.tracks, Math.floor(MOST.lanes / byHolder.length)));
  const lanes = byHolder.slice(0, MOST.lanes).map(([holder, own]) => {
    /** @type {Span[][]} */
    const tracks = [];
    for (const span of own.slice(0, MOST.spans)) {
      // What was done with no lease has only marks, which go on any track.
      const clear = (/** @type {Span} */ other) =>
        span.token === 0 || other.token === 0 || end(other) <= start(span) || end(span) <= start(other);
      const free = tracks.find((track) => track.every(clear));
      if (free) free.push(span);
      else if (tracks.length < mostTracks) tracks.push([span]);
    }
    const first = (/** @type {Span[]} */ track) => Math.min(...track.map(start));
    tracks.sort((a, b) => first(a) - first(b));
    return { holder, tracks, from: first(tracks.flat()), atWork: own.some(held) };
  });
  return lanes.sort((a, b) => Number(b.atWork) - Number(a.atWork) || a.from - b.from);
}

/** @param {number} height */
function axis(height) {
  const step = STEPS.find((ms) => x(drawn.from + ms) - INSET >= (ms < 60_000 ? 80 : 56)) ?? (drawn.to - drawn.from) / 4;
  const offset = new Date(drawn.from).getTimezoneOffset() * 60_000;
  const parts = [];
  for (let at = Math.ceil((drawn.from - offset) / step) * step + offset; at <= drawn.to; at += step) {
    let text = step < 60_000 ? clock(at) : clock(at).slice(0, 5);
    if (step < 1000) text += `.${Math.floor((at % 1000) / 100)}`;
    if (text === "00:00") text = day(at);
    parts.push(svg("line", { class: "grid", x1: x(at), x2: x(at), y1: AXIS - 4, y2: height }));
    const half = (text.length * LETTER) / 2;
    if (x(at) > half && x(at) < chart.clientWidth - half)
      parts.push(svg("text", { class: "tick", x: x(at), y: 15 }, text));
  }
  return parts;
}

/** @param {Span} span @param {number} y the middle of its track @param {number} now */
function drawSpan(span, y, now) {
  /** @param {Stretch} stretch */
  const boxes = (stretch) => {
    const [left, right] = [Math.max(x(start(stretch)), 0), Math.min(x(Math.min(end(stretch), now)), chart.clientWidth)];
    return right >= left ? [{ x: left, y: y - BAR / 2, width: Math.max(right - left, 3), height: BAR, rx: 3 }] : [];
  };
  const kinds = [span.mode === "shared" && "shared", span.pool && "pool"].filter(Boolean).join(" ");
  const undrawn = span.more_marks ? `+${span.more_marks} marks: ` : "";
  const name = `${undrawn}${kinds && `${kinds}: `}${span.resources.slice(0, 3).join(", ")}`;
  const about = `${name}, token ${span.token}, from ${clock(start(span))}${span.purpose && `: ${span.purpose}`}`;
  const group = svg("g", { "data-token": span.token }, svg("title", {}, about));
  for (const box of span.wait ? boxes(span.wait) : []) {
    group.append(svg("rect", { class: "wait", ...box, y: y - 2, height: 4 }, svg("title", {}, "waiting")));
  }
  const holds = span.holds.flatMap(boxes);
  for (const box of holds) group.append(svg("rect", { class: `hold ${kinds}`, ...box }));
  for (const silence of span.silences) {
    const text = `silent ${duration(Date.parse(silence.to) - start(silence))}`;
    for (const box of boxes(silence)) {
      const title = svg("title", {}, `${text}, from ${clock(start(silence))}`);
      group.append(svg("rect", { class: "silence", ...box }, title), ...silenceLabel(text, box, holds, y));
    }
  }
  const [first] = holds;
  const refused = Date.parse(span.marks.find((mark) => mark.type === "fenced")?.at ?? "");
  const taken = Date.parse(span.taken_over?.at ?? "") || Infinity;
  const edge = Math.min(x(Math.min(end(span), now, taken)), chart.clientWidth, refused ? x(refused) - 34 : Infinity);
  const room = first ? Math.floor((edge - first.x - 7) / 6.1) : 0;
  if (first && room >= 8) {
    const text = name.length > room ? `${name.slice(0, room - 1)}…` : name;
    group.append(svg("text", { class: "name", x: first.x + 7, y: y - BAR / 2 - 3 }, text));
  }
  group.append(...drawMarks(span, y));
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
  const fits = [text, text.replace("silent ", "")].find((words) => words.length * LETTER + 20 <= to - from);
  if (!fits) return [];
  const [middle, width] = [(from + to) / 2, fits.length * LETTER + 8];
  return [
    svg("rect", { class: "plate", x: middle - width / 2, y: y - 7, width, height: 14, rx: 7 }),
    svg("text", { class: "silent", x: middle, y: y + 4 }, fits),
  ];
}

/** @param {Span} span @param {number} y */
function drawMarks({ marks }, y) {
  const firstRefusal = marks.find((mark) => mark.type === "fenced");
  return marks.map((mark) => {
    const at = x(Date.parse(mark.at));
    const title = svg("title", {}, `${clock(Date.parse(mark.at))} ${label(mark)}: ${mark.summary}`);
    if (mark.work?.dropped) return svg("path", { class: "dropped", d: `M${at} ${y - 9}l9 9l-9 9l-9-9z` }, title);
    if (mark.type === "write") return svg("circle", { class: "write", cx: at, cy: y, r: 4 }, title);
    // A read often follows its refusal at once, so it sits below it.
    if (mark.type === "read") return svg("path", { class: "read", d: `M${at} ${y + 5}l6 10h-12z` }, title);
    if (mark.type !== "fenced") {
      const kind = mark.type === "expire" ? "lapse" : "revoke";
      return svg("rect", { class: kind, x: at - 1.5, y: y - 12, width: 3, height: 24 }, title);
    }
    return svg(
      "g",
      { class: "fenced", transform: `translate(${at} ${y})` },
      title,
      svg("circle", { r: 9 }),
      svg("path", { d: "M-3.5-3.5l7 7m0-7l-7 7" }),
      mark === firstRefusal &&
        svg("text", { x: Math.max(28 - at, Math.min(0, chart.clientWidth - at - 28)), y: -12 }, "FENCED"),
    );
  });
}

/** @param {Map<Span, number>} middles */
function drawTakeovers(middles) {
  const tracks = new Map([...middles].map(([span, y]) => [`${span.token} ${span.holder}`, y]));
  return [...middles].flatMap(([{ holder, taken_over: next }, from]) => {
    if (!next || next.holder === holder) return [];
    const [at, to] = [x(Date.parse(next.at)), tracks.get(`${next.token} ${next.holder}`)];
    // If the successor has no lane in this view, a short arrow names it.
    const way = Math.sign((to ?? Infinity) - from);
    const [tail, tip] = to ? [from + (way * BAR) / 2, to - (way * BAR) / 2] : [from - BAR - 3, from - BAR / 2];
    const d = `M${at} ${tail}V${tip}m-4 ${-5 * way}l4 ${5 * way}l4 ${-5 * way}`;
    const arrow = svg("path", { class: "takeover", d }, svg("title", {}, `${next.holder} takes over from ${holder}`));
    const name = shorten(next.holder, Math.max(12, Math.floor((chart.clientWidth - at) / LETTER)), [holder]);
    const left = Math.min(at + 7, chart.clientWidth - name.length * LETTER);
    return to ? [arrow] : [arrow, svg("text", { class: "successor", x: left, y: tip - 3 }, name)];
  });
}

/** Draws the spans that fit, and counts them and their holders. @param {Span[]} spans @param {Period} period @param {number} now */
export function drawLanes(spans, period, now) {
  const lanes = arrange(spans);
  const shown = lanes.flatMap((lane) => lane.tracks.flat());
  const undrawn = shown.reduce((sum, span) => sum + (span.more_marks ?? 0), 0);
  const result = { holders: lanes.length, spans: shown.length, undrawn };
  part("lanes").hidden = lanes.length === 0;
  if (dragFrom !== null) return result;
  drawn = period;
  // The names come first, since they decide how wide the chart is.
  reconcile(part("lane-names"), laneNames(lanes));
  const heights = lanes.map((lane) => `${lane.tracks.length * TRACK + 2 * PAD}px`);
  Object.assign(part("lane-names").style, { paddingTop: `${AXIS}px`, gridTemplateRows: heights.join(" ") });
  /** @type {Map<Span, number>} */
  const middles = new Map();
  const rules = [];
  let top = AXIS;
  for (const lane of lanes) {
    rules.push(svg("line", { class: "rule", x1: 0, x2: chart.clientWidth, y1: top + 0.5, y2: top + 0.5 }));
    lane.tracks.forEach((track, i) => {
      for (const span of track) middles.set(span, top + PAD + (i + 1) * TRACK - BAR / 2 - 2);
    });
    top += lane.tracks.length * TRACK + 2 * PAD;
  }
  const layers = {
    ground: [...axis(top), ...rules],
    now: now <= period.to ? [svg("line", { class: "now", x1: x(now), x2: x(now), y1: AXIS - 4, y2: top })] : [],
    takeovers: drawTakeovers(middles),
    spans: [...middles].map(([span, y]) => drawSpan(span, y, now)),
  };
  chart.setAttribute("height", `${top}`);
  reconcile(
    chart,
    Object.entries(layers).map(([key, parts]) => svg("g", { "data-key": key }, ...parts)),
  );
  thinLabels();
  return result;
}

/** Hides each label that would print over a more telling one. Its shape still has it as a title. */
function thinLabels() {
  const labels = [".fenced text", ".silent", ".successor", ".name", ".tick"].flatMap((kind) =>
    [...chart.querySelectorAll(kind)].map((text) => ({ text, box: text.getBoundingClientRect() })),
  );
  /** @type {DOMRect[]} */
  const kept = [];
  for (const { text, box } of labels) {
    const meets = (/** @type {DOMRect} */ other) =>
      box.left < other.right && other.left < box.right && Math.abs(box.y - other.y) < BAR / 2;
    if (kept.some(meets)) text.setAttribute("visibility", "hidden");
    else kept.push(box);
  }
}

/** Two long names that are cut to the same get a number each. @param {Lane[]} lanes */
function laneNames(lanes) {
  const holders = lanes.map((lane) => lane.holder);
  const short = holders.map((holder) => shorten(holder, innerWidth < 760 ? 20 : 48, holders));
  return lanes.map(({ holder }, i) => {
    const text = `${short[i]}${short.filter((other) => other === short[i]).length > 1 ? ` #${i + 1}` : ""}`;
    const name = holder
      ? html("a", { href: link({ holder, ...FIRST_PAGES }), title: holder }, text)
      : html("i", {}, "unknown");
    return html("div", { "data-key": holder }, name);
  });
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
    if (Math.abs(a - b) > 8) location.hash = pin({ from: timeAt(Math.min(a, b)), to: timeAt(Math.max(a, b)) + 1 });
  });
  chart.addEventListener("pointercancel", finish);
}
