// The whole run, summed over the PEs, with the timeline's range marked.

class Utilisation {
  constructor(run, view) {
    Object.assign(this, { run, view, canvas: $("utilisation") });
    const item = (colour, text) => element("li", [swatch(colour), text]);
    const named = run.entries.slice(0, palette.length).filter((name) => run.names[name].time > run.busy / 500);
    $("legend").append(
      ...named.map((name) => item(run.colour(name), run.names[name].text)),
      ...(run.entries.length > palette.length ? [item("--other", "other entries")] : []),
      item("--runtime", "runtime"), item("--idle", "idle"),
      ...(run.steps.length ? [item("--alarm", "balancing step")] : []),
      ...(run.moves.length ? [element("li", ["▼ migration"])] : []),
    );
    explain(this.canvas, (x) => this.describe(x));
    draggable(this.canvas, (first) => (x) => {
      const time = (at) => clamp(this.scale.time(at), 0, run.end);
      if (Math.abs(x - first) > 2) view.show(time(Math.min(first, x)), time(Math.max(first, x)));
    });
  }

  draw() {
    const { run, view } = this, { g, width, height } = surface(this.canvas);
    const top = 6, tall = height - top - 20;
    if (this.width !== width || this.picked !== view.picked) {
      Object.assign(this, { width, picked: view.picked, scale: new Scale(0, run.end, width) });
      this.stack = new Stack(run, this.scale, view.picked, run.rows.map((row) => row.work));
    }
    const { scale } = this;
    for (const share of [0, 50, 100]) label(g, `${share}%`, Scale.left - 8, top + tall * (1 - share / 100), "right");
    scale.drawTicks(g, height - 8);
    g.translate(0, top);
    g.fillStyle = themed("--idle");
    g.fillRect(Scale.left, 0, scale.columns, tall);
    this.stack.draw(g, 0, tall, "--runtime");
    drawSteps(g, run, scale, tall);
    if (view.to - view.from >= run.end) return;
    const left = scale.x(view.from), right = scale.x(view.to);
    g.fillStyle = themed("--card");
    g.globalAlpha = 0.5;
    g.fillRect(Scale.left, 0, left - Scale.left, tall);
    g.fillRect(right, 0, scale.x(run.end) - right, tall);
    g.globalAlpha = 1;
    g.strokeStyle = themed("--ink");
    g.strokeRect(Math.floor(left) + 0.5, -0.5, Math.ceil(right - left), tall + 1);
  }

  describe(x) {
    const { scale, stack } = this, column = Math.floor(x - Scale.left);
    if (column < 0 || column >= scale.columns) return null;
    const busy = stack.colours.reduce((sum, _, c) => sum + (c ? stack.share(c, column) : 0), 0);
    return [`${percent(busy)} in methods`, `${percent(stack.share(0, column))} idle`, `at ${moment(scale.time(x), scale.perColumn)}`];
  }
}
