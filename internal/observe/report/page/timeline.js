// The zoomable row of each PE. Only the rows in sight are drawn.

class Timeline {
  static tallest = 520;

  constructor(run, view) {
    Object.assign(this, { run, view, canvas: $("timeline") });
    this.pitch = clamp(Math.floor(Timeline.tallest / run.rows.length), 13, 40);
    this.gap = this.pitch > 20 ? 5 : 2;
    this.spanHeight = run.spans.length ? Math.floor((this.pitch - this.gap) * 0.38) : 0;
    this.workHeight = this.pitch - this.gap - this.spanHeight;
    $("rows").style.height = `${this.pitch * run.rows.length}px`;
    this.canvas.style.height = `${Math.min(this.pitch * run.rows.length, Timeline.tallest)}px`;
    if (run.grain) {
      $("grain").textContent = `This trace is long, so within each ${duration(run.grain)} the runs of an entry are drawn as one. The totals are exact, and Perfetto shows every event.`;
    }
    explain(this.canvas, (x, y) => this.describe(x, y));
    this.listen();
  }

  get scale() { return new Scale(this.view.from, this.view.to, this.canvas.clientWidth); }

  listen() {
    const { canvas, view } = this;
    $("scroller").onscroll = () => view.changed();
    $("zoom-in").onclick = () => view.zoom(0.5);
    $("zoom-out").onclick = () => view.zoom(2);
    $("zoom-all").onclick = () => view.zoom(Infinity);
    canvas.ondblclick = (e) => view.zoom(0.25, this.scale.time(e.offsetX));
    canvas.addEventListener("wheel", (e) => {
      const pixels = e.deltaMode ? 30 : 1;
      if (e.ctrlKey || e.metaKey) view.zoom(Math.exp(clamp(e.deltaY * pixels, -60, 60) / 100), this.scale.time(e.offsetX));
      else if (Math.abs(e.deltaX) > Math.abs(e.deltaY)) view.pan(e.deltaX * pixels * this.scale.perColumn);
      else return;
      e.preventDefault();
    }, { passive: false });
    canvas.onkeydown = (e) => {
      const step = (view.to - view.from) / 5;
      const act = {
        ArrowLeft: () => view.pan(-step), ArrowRight: () => view.pan(step),
        "+": () => view.zoom(0.5), "=": () => view.zoom(0.5), "-": () => view.zoom(2), 0: () => view.zoom(Infinity),
      }[e.key];
      if (!act || e.ctrlKey || e.metaKey || e.altKey) return;
      act();
      e.preventDefault();
    };
    draggable(canvas, (grabbed) => {
      const time = this.scale.time(grabbed);
      return (x) => view.pan(time - this.scale.time(x));
    });
  }

  draw() {
    const { run, view, scale, pitch } = this, { g, width, height } = surface(this.canvas);
    const span = view.to - view.from, scrolled = $("scroller").scrollTop;
    $("range").textContent = `${duration(span)} from ${moment(view.from, span / 100, view.to)}`;
    scale.drawTicks(surface($("axis")).g, 10);
    for (let i = Math.floor(scrolled / pitch); i < run.rows.length && i * pitch < scrolled + height; i++) {
      const row = run.rows[i], top = i * pitch - scrolled, middle = top + this.workHeight / 2 + 1;
      label(g, `PE ${row.pe}`, Scale.left - 8, middle, "right");
      label(g, percent(row.work.busy(view.from, view.to)), width - 2, middle, "right");
      g.fillStyle = themed("--idle");
      g.fillRect(Scale.left, top, scale.columns, this.workHeight);
      this.drawLane(g, scale, row.work, top, this.workHeight, "--runtime");
      if (this.spanHeight) this.drawLane(g, scale, row.spans, top + this.workHeight + 1, this.spanHeight - 1, null);
      this.drawMoves(g, scale, row.moves, top);
    }
    drawSteps(g, run, scale, height);
  }

  drawLane(g, scale, lane, top, height, rest) {
    new Stack(this.run, scale, this.view.picked, [lane]).draw(g, top, height, rest);
    const edge = themed("--card"), wide = 5 * scale.perColumn;
    for (let i = lane.after(scale.from); i < lane.length && lane.start[i] < scale.to; i++) {
      if (lane.end[i] - lane.start[i] < wide || lane.name[i] === idleName) continue;
      const left = scale.x(Math.max(lane.start[i], scale.from)), room = scale.x(Math.min(lane.end[i], scale.to)) - left;
      g.fillStyle = edge;
      if (lane.start[i] > scale.from) g.fillRect(Math.floor(left), top, 1, height);
      if (room < 30 || height < 11) continue;
      const name = this.run.names[lane.name[i]].text, chare = this.run.chares[lane.chare[i]] ?? "";
      const text = [`${name}  ${chare}`, name].find((t) => g.measureText(t).width < room - 10);
      if (text) label(g, text, left + 6, top + height / 2 + 1, "left", "#fff");
    }
  }

  drawMoves(g, scale, moves, top) {
    let last = -Infinity;
    g.beginPath();
    for (const { at } of moves) {
      const x = scale.x(at);
      if (at < scale.from || at > scale.to || x - last < 2) continue;
      g.moveTo(x - 4, top);
      g.lineTo(x + 4, top);
      g.lineTo(x, top + 7);
      last = x;
    }
    g.fillStyle = themed("--ink");
    g.fill();
  }

  describe(x, y) {
    const { run, scale } = this, down = y + $("scroller").scrollTop;
    const row = run.rows[Math.floor(down / this.pitch)], within = down % this.pitch, time = scale.time(x);
    if (!row || time < scale.from || time > scale.to) return null;
    const when = (t) => `on PE ${row.pe} at ${moment(t, scale.perColumn)}`;
    const moves = within < 8 ? row.moves.filter((m) => Math.abs(scale.x(m.at) - x) < 4) : [];
    if (moves.length) {
      const lines = moves.slice(0, 5).map((m) => `${run.chares[m.chare] || "A chare"} moves to PE ${m.to}`);
      return [...lines, moves.length > 5 && `and ${count(moves.length - 5)} more`, when(moves[0].at)];
    }
    const lane = within > this.workHeight && this.spanHeight ? row.spans : row.work, i = lane.after(time);
    if (i === lane.length || lane.start[i] > time) return lane === row.work ? ["the runtime", when(time)] : null;
    if (lane.chare[i] === unrecorded) return ["not recorded", when(time)];
    return [
      run.names[lane.name[i]].text,
      lane.chare[i] === mergedChare ? "may be several runs" : run.chares[lane.chare[i]],
      `${duration(lane.end[i] - lane.start[i])} ${when(lane.start[i])}`,
    ];
  }
}

// drawSteps marks the balancing steps, unless they are so dense that they would hide the rest.
function drawSteps(g, run, scale, height) {
  const shown = run.steps.filter((s) => s.end >= scale.from && s.start <= scale.to);
  if (shown.length > scale.columns / 8) return;
  g.fillStyle = themed("--alarm");
  for (const step of shown) {
    const left = Math.floor(scale.x(Math.max(step.start, scale.from)));
    g.globalAlpha = 0.15;
    g.fillRect(left, 0, scale.x(Math.min(step.end, scale.to)) - left, height);
    g.globalAlpha = 1;
    if (step.start >= scale.from) g.fillRect(left, 0, 1, height);
  }
}
