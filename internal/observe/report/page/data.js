// The run, as package report encodes it.

const idleName = 0, mergedChare = -1, unrecorded = -2;
const palette = ["#3b78d8", "#e8883a", "#2fa37c", "#d1548a", "#8a68d1", "#c9a725", "#31a6c4", "#d65745", "#74a53a"];
const spanPalette = ["#27508f", "#9c5519", "#1b6a50", "#8c3259", "#573d91", "#7a6512"];

// A Lane is segments of time that are in order and do not overlap.
class Lane {
  constructor(next) {
    const n = (this.length = next());
    this.start = new Float64Array(n);
    this.end = new Float64Array(n);
    this.name = new Uint32Array(n);
    this.chare = new Int32Array(n);
    for (let i = 0, at = 0; i < n; i++) {
      this.start[i] = at += next();
      this.end[i] = at += next();
      this.name[i] = next();
      this.chare[i] = next() + unrecorded;
    }
  }

  // after returns the first segment that ends after a time.
  after(time) {
    let lo = 0, hi = this.length;
    while (lo < hi) {
      const mid = (lo + hi) >> 1;
      if (this.end[mid] > time) hi = mid;
      else lo = mid + 1;
    }
    return lo;
  }

  // busy returns the share of a range that is in methods.
  busy(from, to) {
    let sum = 0;
    for (let i = this.after(from); i < this.length && this.start[i] < to; i++) {
      if (this.name[i] !== idleName) sum += Math.min(this.end[i], to) - Math.max(this.start[i], from);
    }
    return to > from ? sum / (to - from) : 0;
  }

  // spread adds the share of each column that each colour covers to a Stack.
  spread(scale, stack) {
    const { from, to, columns, perColumn } = scale, { shares, colourOf } = stack;
    for (let i = this.after(from); i < this.length && this.start[i] < to; i++) {
      const left = Math.max((this.start[i] - from) / perColumn, 0);
      const right = Math.min((this.end[i] - from) / perColumn, columns);
      const row = colourOf[this.name[i]] * columns;
      for (let x = Math.floor(left); x < right; x++) {
        shares[row + x] += Math.min(right, x + 1) - Math.max(left, x);
      }
    }
  }
}

// A Stack draws lanes as one bar for each column, split by colour. That stays
// true to the time spent, however many segments share a column.
class Stack {
  constructor(run, scale, picked, lanes) {
    this.columns = scale.columns;
    this.colours = run.colours;
    this.colourOf = run.colourOf;
    if (picked !== null) {
      this.colours = ["--idle", run.colour(picked), "--other"];
      this.colourOf = run.colourOf.map((_, name) => (name === idleName ? 0 : name === picked ? 1 : 2));
    }
    this.picking = picked !== null;
    this.lanes = lanes.length;
    this.shares = new Float64Array(this.colours.length * this.columns);
    for (const lane of lanes) lane.spread(scale, this);
  }

  share(colour, x) { return this.shares[colour * this.columns + x] / this.lanes; }

  // draw fills what is neither a method nor idle with rest, if that is given.
  draw(g, top, height, rest) {
    const filled = new Float64Array(this.columns);
    const layer = (colour, shareAt) => {
      g.fillStyle = themed(colour);
      for (let x = 0, end; x < this.columns; x = end) {
        const base = filled[x], share = shareAt(x);
        for (end = x + 1; end < this.columns && filled[end] === base && shareAt(end) === share; ) end++;
        if (share * height > 0.02) g.fillRect(Scale.left + x, top + height * (1 - base - share), end - x, height * share);
        filled.fill(base + share, x, end);
      }
    };
    for (let c = 1; c < this.colours.length; c++) {
      g.globalAlpha = this.picking && c === 2 ? 0.3 : 1;
      layer(this.colours[c], (x) => this.share(c, x));
    }
    g.globalAlpha = 1;
    if (rest) layer(rest, (x) => 1 - filled[x] - this.share(0, x));
  }
}

async function unpack(base64) {
  const text = atob(base64), packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function loadRun() {
  const run = { notes: [], moves: [], steps: [], ...JSON.parse($("summary").textContent) };
  run.end = Math.max(run.end, 1);
  const data = await unpack($("lanes").textContent);
  let at = 0;
  const next = () => {
    for (let value = 0, weight = 1; ; weight *= 128) {
      const byte = data[at++];
      value += (byte & 127) * weight;
      if (!(byte & 128)) return value;
    }
  };
  run.rows = Array.from({ length: next() }, () => ({ pe: next(), work: new Lane(next), spans: new Lane(next), moves: [] }));
  const byPE = new Map(run.rows.map((row) => [row.pe, row]));
  for (const move of run.moves) byPE.get(move.from).moves.push(move);

  // The entries with the most time get colours of their own.
  const byTime = [...run.names.keys()].slice(1).sort((a, b) => run.names[b].time - run.names[a].time);
  run.entries = byTime.filter((name) => !run.names[name].span);
  run.spans = byTime.filter((name) => run.names[name].span);
  run.colours = ["--idle", ...palette, "--other", ...spanPalette];
  run.colourOf = new Uint8Array(run.names.length);
  run.entries.forEach((name, i) => (run.colourOf[name] = 1 + Math.min(i, palette.length)));
  run.spans.forEach((name, i) => (run.colourOf[name] = 2 + palette.length + (i % spanPalette.length)));
  run.colour = (name) => run.colours[run.colourOf[name]];
  run.peTime = run.end * run.rows.length;
  run.busy = run.entries.reduce((sum, name) => sum + run.names[name].time, 0);
  return run;
}
