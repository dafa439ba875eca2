// View is the range of time and the entry that the user looks at.
class View {
  static shortest = 100; // nanoseconds

  constructor(end, draw) {
    Object.assign(this, { end, draw, from: 0, to: end, picked: null, frame: 0 });
  }

  show(from, to) {
    const span = clamp(to - from, View.shortest, this.end);
    this.from = clamp(from, 0, this.end - span);
    this.to = this.from + span;
    this.changed();
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    const span = this.to - this.from, wanted = clamp(span * factor, View.shortest, this.end);
    const from = around - ((around - this.from) * wanted) / span;
    this.show(from, from + wanted);
  }

  pan(by) { this.show(this.from + by, this.to + by); }

  pick(name) {
    this.picked = name;
    this.changed();
  }

  changed() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }
}

async function main() {
  const run = await loadRun();
  document.querySelector("main").hidden = false;
  const view = new View(run.end, () => moving.forEach((chart) => chart.draw()));
  showFacts(run);
  showEntries(run, view);
  const moving = [new Utilisation(run, view), new Timeline(run, view)];
  const drawAll = () => charts.forEach((chart) => chart.draw());
  const charts = [...moving, new Matrix(run), new Loads(run, view)];
  $("status").hidden = true;
  drawAll();
  addEventListener("resize", drawAll);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
}

main().catch((error) => {
  $("status").hidden = false;
  $("status").textContent = `This page cannot be shown: ${error}`;
  throw error;
});
