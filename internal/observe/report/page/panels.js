// The tables, the communication matrix and the loads.

const maxTableRows = 1000;

const cell = (text) => element("td", [text]);

function meterCells(text, fill, colour) {
  const bar = tinted(element("div"), colour);
  bar.style.width = `${100 * clamp(fill, 0, 1)}%`;
  return [element("td", [text], "number"), element("td", [bar], "meter")];
}

// fillTable adds a row for each item, as far as there is room. choose is told of
// the item that the user picks, or of null.
function fillTable(body, items, cells, choose) {
  for (const item of items.slice(0, maxTableRows)) {
    const row = element("tr", cells(item));
    row.tabIndex = 0;
    row.onkeydown = (e) => e.key === "Enter" && row.click();
    row.onclick = () => {
      const old = body.querySelector("[aria-current]");
      old?.removeAttribute("aria-current");
      if (old !== row) row.setAttribute("aria-current", "true");
      choose(old === row ? null : item);
    };
    body.append(row);
  }
  if (items.length > maxTableRows) body.append(element("tr", [cell(`and ${count(items.length - maxTableRows)} more`)]));
}

function showFacts(run) {
  const facts = {
    "Run time": duration(run.end), PEs: count(run.pes), Processes: count(Math.ceil(run.pes / run.ppn)),
    "In methods": percent(run.busy / run.peTime), Messages: count(run.messages),
    Migrations: count(run.migrations), Events: count(run.events),
  };
  for (const [name, value] of Object.entries(facts)) $("facts").append(element("div", [element("dt", [name]), element("dd", [value])]));
  $("notes").append(...run.notes.map((note) => element("pre", [note])));
}

function showEntries(run, view) {
  const idle = run.names[idleName].time, runtime = Math.max(run.peTime - run.busy - idle - run.unrecorded, 0);
  const most = Math.max(idle, runtime, run.unrecorded, run.names[run.entries[0]]?.time ?? 0);
  const totals = (text, colour, time) => {
    const name = element("td", [swatch(colour), text]);
    name.title = text;
    return [name, ...meterCells(percent(time / run.peTime), time / most, colour), cell(duration(time))];
  };
  fillTable($("entries"), [...run.entries, ...run.spans], (id) => {
    const { text, span, time, runs, longest } = run.names[id];
    return [...totals(span ? `span: ${text}` : text, run.colour(id), time), ...[count(runs), duration(time / runs), duration(longest)].map(cell)];
  }, (id) => view.pick(id));
  const rest = (text, colour, time) => $("entries").append(element("tr", [...totals(text, colour, time), ...["", "", ""].map(cell)]));
  rest("runtime", "--runtime", runtime);
  rest("idle", "--idle", idle);
  if (run.unrecorded > run.peTime / 200) rest("not recorded", "--idle", run.unrecorded);
}

class Matrix {
  static margin = 52;

  constructor(run) {
    Object.assign(this, { run, canvas: $("matrix"), measure: "bytes" });
    for (const measure of ["bytes", "messages"]) {
      $(`by-${measure}`).onclick = () => Object.assign(this, { measure }).draw();
    }
    explain(this.canvas, (x, y) => this.describe(x, y));
  }

  draw() {
    const { side, group } = this.run.matrix, values = this.run.matrix[this.measure], { margin } = Matrix;
    const { g, width, height } = surface(this.canvas), write = this.measure === "bytes" ? bytes : count;
    for (const measure of ["bytes", "messages"]) $(`by-${measure}`).setAttribute("aria-pressed", measure === this.measure);
    const size = (this.size = Math.min(width - margin - 100, height - 32) / side), whole = size * side;
    const left = (this.left = margin + Math.floor((width - margin - 100 - whole) / 2));
    const most = Math.max(...values, 1), gap = size > 8 ? 1 : 0, accent = themed("--accent"), blank = themed("--idle");
    // The square root keeps light traffic visible beside heavy.
    const shade = (share, x, y, w, h) => {
      for (const [colour, alpha] of [[blank, 1], [accent, share && 0.06 + 0.94 * Math.sqrt(share)]]) {
        Object.assign(g, { fillStyle: colour, globalAlpha: alpha });
        g.fillRect(x, y, w, h);
      }
      g.globalAlpha = 1;
    };
    const edge = (i) => Math.round(i * size), extent = (i) => edge(i + 1) - edge(i) - gap;
    values.forEach((value, i) => {
      const row = Math.floor(i / side), column = i % side;
      shade(value / most, left + edge(column), edge(row), extent(column), extent(row));
    });
    const room = 12 + g.measureText(String(this.run.pes)).width;
    for (let i = 0; i < side; i += 2 ** Math.max(Math.ceil(Math.log2(room / size)), 0)) {
      label(g, i * group, left - 5, Math.max((i + 0.5) * size, 5), "right");
      label(g, i * group, left + (i + 0.5) * size, whole + 9);
    }
    label(g, "to PE", left + whole / 2, whole + 24);
    const key = left + whole + 16;
    for (let y = 0; y < whole; y++) shade((1 - y / whole) ** 2, key, y, 10, 1);
    for (const [share, y] of [[1, 6], [0.25, whole / 2], [0, whole - 6]]) label(g, write(Math.round(most * share)), key + 15, y, "left");
    g.rotate(-Math.PI / 2);
    label(g, "from PE", -whole / 2, left - room - 4);
  }

  describe(x, y) {
    const { side, group, messages, bytes: sizes } = this.run.matrix;
    const column = Math.floor((x - this.left) / this.size), row = Math.floor(y / this.size);
    if (column < 0 || column >= side || row < 0 || row >= side) return null;
    const name = (i) => (group === 1 ? `PE ${i}` : `PEs ${i * group}–${Math.min((i + 1) * group, this.run.pes) - 1}`);
    return [`${name(row)} to ${name(column)}`, `messages: ${count(messages[row * side + column])}`, `size: ${bytes(sizes[row * side + column])}`];
  }
}

// Loads is the table of balancing steps, and each PE's load around the chosen one.
class Loads {
  constructor(run, view) {
    Object.assign(this, { run, canvas: $("loads") });
    const { steps } = run, worst = steps.reduce((most, s) => Math.max(most, s.before, s.after), 1);
    $(steps.length ? "no-steps" : "step-table").hidden = true;
    fillTable($("steps"), [...steps.keys()], (i) => {
      const s = steps[i];
      return [
        ...[`${i + 1}  ${s.strategy}`, duration(s.start), duration(s.end - s.start), count(s.moved)].map(cell),
        ...meterCells(ratio(s.before), s.before / worst, "--before"), ...meterCells(ratio(s.after), s.after / worst, "--accent"),
        cell(ratio(s.predicted)),
      ];
    }, (i) => {
      this.choose(i);
      this.draw();
      view.show(this.series[0].from, this.series.at(-1).to);
    });
    this.choose(steps.length ? 0 : null);
    explain(this.canvas, (x) => this.describe(x));
  }

  choose(i) {
    const { steps, rows, end } = this.run;
    const series = (name, colour, from, to) => ({ name, colour, from, to, loads: rows.map((row) => row.work.busy(from, to)) });
    this.series = i === null ? [series("whole run", "--accent", 0, end)] : [
      series("before", "--before", steps[i - 1]?.end ?? 0, steps[i].start),
      series("after", "--accent", steps[i].end, steps[i + 1]?.start ?? end),
    ];
    $("loads-title").textContent = i === null ? "Load per PE" : `Load per PE around step ${i + 1}`;
    $("loads-legend").replaceChildren(...this.series.map((s) => element("li", [swatch(s.colour), s.name])));
  }

  draw() {
    const { g, width, height } = surface(this.canvas), { rows } = this.run, top = 6, tall = height - top - 18;
    const pitch = (this.pitch = (width - Matrix.margin) / rows.length);
    for (const share of [0, 50, 100]) {
      const y = top + tall * (1 - share / 100);
      label(g, `${share}%`, Matrix.margin - 6, y, "right");
      g.fillStyle = themed("--line");
      g.fillRect(Matrix.margin, y, width, 1);
    }
    const bar = Math.min((0.75 * pitch) / this.series.length, 32);
    this.series.forEach(({ colour, loads }, s) => {
      g.fillStyle = themed(colour);
      loads.forEach((load, i) => {
        const middle = Matrix.margin + (i + 0.5) * pitch;
        if (bar < 2) g.fillRect(middle - 1, top + tall * (1 - load) - 1, 2, 2);
        else g.fillRect(middle + (s - this.series.length / 2) * bar, top + tall * (1 - load), bar, tall * load);
      });
    });
    for (let i = 0; i < rows.length; i += 2 ** Math.max(Math.ceil(Math.log2(30 / pitch)), 0)) {
      label(g, rows[i].pe, Matrix.margin + (i + 0.5) * pitch, height - 7);
    }
  }

  describe(x) {
    const i = Math.floor((x - Matrix.margin) / this.pitch), row = this.run.rows[i];
    return row && [`PE ${row.pe}`, ...this.series.map((s) => `${s.name}: ${percent(s.loads[i])} in methods`)];
  }
}
