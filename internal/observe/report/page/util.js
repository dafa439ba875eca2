"use strict";
// Formatting, elements and canvases. Text from the program reaches the page
// only through text nodes and fillText.

const $ = (id) => document.getElementById(id);
const clamp = (x, lo, hi) => Math.min(Math.max(x, lo), hi);
const themed = (colour) =>
  colour.startsWith("--") ? getComputedStyle(document.documentElement).getPropertyValue(colour) : colour;

function element(tag, children = [], className = "") {
  const e = document.createElement(tag);
  e.className = className;
  e.append(...children);
  return e;
}

function tinted(e, colour) {
  e.style.background = colour.startsWith("--") ? `var(${colour})` : colour;
  return e;
}

const swatch = (colour) => tinted(element("span", [], "swatch"), colour);

const timeUnits = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const byteUnits = [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];
const unitOf = (x, units) => units.find(([size]) => x >= size) ?? units.at(-1);

function scaled(x, units) {
  const [size, name] = unitOf(x, units);
  x /= size;
  return `${x.toFixed(size === 1 || x >= 100 ? 0 : x >= 10 ? 1 : 2)} ${name}`;
}

const duration = (ns) => scaled(ns, timeUnits);
const bytes = (n) => scaled(n, byteUnits);
const count = (n) => n.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const ratio = (r) => (r > 0 ? `${r.toFixed(2)}×` : "–");

// moment writes a time with the digits that tell steps of the given size apart.
function moment(ns, step, largest = ns) {
  const [size, name] = unitOf(largest, timeUnits);
  return `${(ns / size).toFixed(clamp(Math.ceil(Math.log10(size / step) - 1e-9), 0, 9))} ${name}`;
}

// surface clears a canvas, and returns its context in CSS pixels.
function surface(canvas) {
  const width = canvas.clientWidth, height = canvas.clientHeight;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const g = canvas.getContext("2d");
  g.scale(devicePixelRatio, devicePixelRatio);
  g.font = "11px system-ui, sans-serif";
  g.textBaseline = "middle";
  return { g, width, height };
}

function label(g, text, x, y, align = "center", colour = themed("--dim")) {
  g.fillStyle = colour;
  g.textAlign = align;
  g.fillText(text, x, y);
}

// A Scale maps a range of time to the columns between a chart's margins.
class Scale {
  static left = 62;
  static right = 52;

  constructor(from, to, width) {
    this.from = from;
    this.to = to;
    this.columns = Math.max(width - Scale.left - Scale.right, 1);
    this.perColumn = (to - from) / this.columns;
  }

  x(time) { return Scale.left + (time - this.from) / this.perColumn; }
  time(x) { return this.from + (x - Scale.left) * this.perColumn; }

  drawTicks(g, y) {
    const least = 120 * this.perColumn, power = 10 ** Math.floor(Math.log10(least));
    const step = Math.max([1, 2, 5, 10].find((m) => m * power >= least) * power, 1);
    for (let t = Math.ceil(this.from / step) * step; t <= this.to; t += step) {
      label(g, moment(t, step, this.to), this.x(t), y);
    }
  }
}

// explain shows the lines that describe(x, y) returns under the pointer.
function explain(canvas, describe) {
  const tip = $("tip");
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  canvas.addEventListener("pointermove", (e) => {
    const lines = e.buttons ? null : describe(e.offsetX, e.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.filter(Boolean).join("\n");
    tip.style.left = tip.style.top = 0;
    const place = (at, size, room) => `${at + 14 + size < room ? at + 14 : Math.max(at - 10 - size, 0)}px`;
    const { offsetWidth, offsetHeight } = tip;
    tip.style.left = place(e.clientX, offsetWidth, innerWidth - 16);
    tip.style.top = place(e.clientY, offsetHeight, innerHeight);
  });
}

// draggable calls start(x) when a drag begins, and then what that returns with each x.
function draggable(canvas, start) {
  canvas.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const move = start(down.offsetX);
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (e) => move(e.offsetX);
    canvas.onlostpointercapture = () => (canvas.onpointermove = null);
  });
}
