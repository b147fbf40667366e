// What the charts share. They take their colours from the style sheet, so a change of theme redraws nothing.

const HAS_CHARTS = typeof Plot !== "undefined";
const SERIES_COLOURS = 7;
const seriesColour = (index) => `var(--series-${index % SERIES_COLOURS})`;

const drawings = new WeakMap();
const chartSizes = new ResizeObserver((entries) => {
  // Drawing changes the height, which an observer may not do within its own turn.
  requestAnimationFrame(() => {
    for (const { target } of entries) {
      if (target.isConnected) drawings.get(target)();
      else chartSizes.unobserve(target);
    }
  });
});

/** A chart that fills its width. `options(width)` gives those of Plot.plot(). */
function chart(label, height, options, click = undefined) {
  if (!HAS_CHARTS) {
    return el(
      "p.missing",
      null,
      "No chart: this tuner was built without the chart libraries. Run ",
      code("scripts/setup"),
      " and build again.",
    );
  }
  const frame = el("div.chart", { style: `height: ${height}px`, role: "img", "aria-label": label });
  let width = 0;
  drawings.set(frame, () => {
    if (frame.clientWidth === width) return;
    width = frame.clientWidth;
    const plot = Plot.plot({
      width,
      height,
      marginLeft: 48,
      marginBottom: 40,
      marginTop: 26,
      marginRight: 24,
      ...withEveryLabel(options(width)),
    });
    if (click) plot.addEventListener("click", () => plot.value && click(plot.value));
    fill(frame, plot);
  });
  chartSizes.observe(frame);
  return frame;
}

/** On a logarithmic scale Plot leaves some of the given ticks bare, unless the axis is a mark with its own text. */
function withEveryLabel({ x, y, marks, ...rest }) {
  const axis = (make, scale) =>
    scale.type === "log" ? make(scale.ticks, { label: scale.label, text: scale.tickFormat }) : null;
  return { ...rest, x, y, marks: [axis(Plot.axisX, x), axis(Plot.axisY, y), ...marks] };
}

const formatTick = (value) => (value >= 10000 ? d3.format("~s")(value) : `${+value.toPrecision(4)}`);

/** A logarithmic scale with a margin round the values, and round ticks however narrow their range is. */
function logScale(label, values, pixels, margin = 1.3) {
  const domain = [d3.min(values) / margin, d3.max(values) * margin];
  const room = Math.max(3, pixels / 55);
  const decades = d3.range(Math.floor(Math.log10(domain[0])), Math.log10(domain[1]));
  const ticksAt = (steps) =>
    decades
      .flatMap((decade) => steps.map((step) => step * 10 ** decade))
      .filter((tick) => tick >= domain[0] && tick <= domain[1]);
  const choices = [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]].map(ticksAt);
  const ticks =
    domain[1] / domain[0] < 3
      ? d3.ticks(...domain, room / 1.5)
      : (choices.find((list) => list.length <= room) ?? choices.at(-1));
  return { type: "log", label, domain, ticks, tickFormat: formatTick, grid: true };
}

/** Entries are [colour, text, symbol]; the symbol is what tells them apart without the colour. */
function legend(entries) {
  const items = entries.map(([colour, text, symbol]) =>
    el("li", null, el("span.key", { style: `color: ${colour}` }, symbol), text),
  );
  return el("ul.legend", null, items);
}

/** Five steps of one hue, from as fast as the best to twice as slow. */
function heatStep(ratio) {
  return [1.03, 1.1, 1.3, 2].filter((limit) => ratio > limit).length;
}
