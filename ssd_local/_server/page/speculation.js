// The panel beside the chat: who proposed each token, and the figures as they move.

const MOST_POINTS = 100;
const percent = (share) => `${Math.round(100 * share)}%`;

class Meter {
  #values = [];

  // Without a `top`, the line is scaled to its highest value.
  constructor(id, format, top) {
    [this.number, this.line] = document.getElementById(id).querySelectorAll("b, polyline");
    Object.assign(this, { format, top });
  }

  clear() {
    this.#values = [];
  }

  add(value) {
    if (Number.isFinite(value)) this.#values = [...this.#values.slice(1 - MOST_POINTS), value];
  }

  draw() {
    const values = this.#values;
    const top = this.top ?? Math.max(...values);
    const point = (value, index) =>
      `${(100 * index) / Math.max(1, values.length - 1)},${24 * (1 - value / top)}`;
    this.number.textContent = values.length ? this.format(values.at(-1)) : "–";
    this.line.setAttribute("points", values.map(point).join(" "));
  }
}

const speed = new Meter("speed", (value) => value.toFixed(1));
const acceptance = new Meter("acceptance", percent, 1);
const hits = new Meter("hits", percent, 1);
const tokens = document.querySelector("#tokens");
const legend = document.querySelectorAll("#legend li");
let counts = new Map();
let total = 0;
let undrawn = [];

if (matchMedia("(width < 48rem)").matches) document.querySelector("#origins").open = false;

export function clear() {
  [counts, total, undrawn] = [new Map(), 0, []];
  for (const meter of [speed, acceptance, hits]) meter.clear();
  tokens.replaceChildren();
  draw();
}

export function add(speculation) {
  for (const token of speculation.tokens) {
    counts.set(token.origin, (counts.get(token.origin) ?? 0) + 1);
    undrawn.push(token);
  }
  total += speculation.tokens.length;
  speed.add((total - 1) / speculation.seconds);
  addTotals(speculation);
}

// The round that ends a reply may add no token, so only the closing statistics count it.
export function addTotals(totals) {
  acceptance.add(totals.accepted_tokens / totals.drafted_tokens);
  hits.add(totals.cache_hits / (totals.cache_hits + totals.cache_misses));
}

export function draw() {
  for (const { text, origin } of undrawn.splice(0)) {
    tokens.append(
      Object.assign(document.createElement("span"), { textContent: text, className: origin }),
    );
  }
  for (const row of legend) {
    row.querySelector("b").textContent = total
      ? percent((counts.get(row.dataset.origin) ?? 0) / total)
      : "";
  }
  for (const meter of [speed, acceptance, hits]) meter.draw();
}
