// The time that a model spends in its tuned layers.

const modelGroups = () => report.groups.filter((group) => group.modelLayers > 0);

/** Unless the address names a group that has some of the model's layers, the one that has most. */
function modelView(address) {
  const named = address.op ? modelGroups().filter((group) => isAt(group, address)) : [];
  const group = named[0] ?? sortedBy(modelGroups(), (each) => each.modelLayers, -1)[0];
  const winnerTable = chosenWinners(group, address.layout);
  return el(
    "article",
    null,
    viewHeading(
      groupHeading(group, report.model.name),
      groupMenus(group, address, modelGroups()),
      layoutMenu(group, winnerTable),
    ),
    winnerTable.steps.map((step) => stepSection(group, winnerTable, step)),
    note(report.model.notes),
  );
}

function stepSection(group, winnerTable, step) {
  const [total, baseline, floor] = step.times;
  const tuned = step.lines.filter((line) => line.shape >= 0);
  const peerTile = (peer, time, format, label) =>
    time > 0 && total > 0
      ? tile(peer, format(time / total), label, `which takes ${formatSum(time)} µs`)
      : tile(peer, "–", label, `needs a ${peer} for every tuned layer`);
  const title = `${step.prefill ? "A prefill" : "A decode step"} of ${countOf(step.tokens, "token")}`;
  return section(
    step.prefill ? "prefill" : "decode",
    title,
    el(
      "div.tiles",
      null,
      tile(
        "time",
        total > 0 ? `${formatSum(total)} µs` : "–",
        "in the tuned layers",
        `${tuned.length} of ${step.lines.length} are tuned`,
      ),
      peerTile("baseline", baseline, formatTimes, "speed-up over the baseline"),
      peerTile("floor", floor, formatShare, "of the floor's speed"),
    ),
    step.advice.length > 0 && el("p.notice.good", null, prose(step.advice)),
    table({ label: title, columns: layerColumns(group, winnerTable, step), rows: step.lines }),
  );
}

const formatSum = (us) => (us >= 1000 ? formatCount(Math.round(us)) : formatTime(us));

function layerColumns(group, winnerTable, step) {
  const sum = (id, title, index) =>
    figureColumn(id, title, (line) => line.times[index] || undefined, formatSum);
  const layerCell = (line) => {
    const winner = group.shapes[line.shape]?.line(winnerTable).winner;
    return [
      el("b", null, line.name),
      line.most && mark("most to gain", "good"),
      winner ? caveatMarks(winner) : mark("not tuned", "warning"),
    ];
  };
  const shapeCell = (line) => {
    const [name, shape] = [`${line.tokens}x${line.n}x${line.k}`, group.shapes[line.shape]];
    return shape?.name === name
      ? shapeLink(shape)
      : [name, shape && el("small", null, "timed at ", shapeLink(shape))];
  };
  const shareCell = (share, { times: [time, , floor] }) => [
    el(
      "span.bar",
      { "aria-hidden": "true" },
      el(
        "span",
        { style: `width: ${100 * share}%` },
        el("span", { style: `width: ${Math.min((100 * floor) / time, 100)}%` }),
      ),
    ),
    el("span.share", null, formatShare(share)),
  ];
  return [
    { id: "layer", title: "layer", wide: true, cell: layerCell },
    { id: "shape", title: "M×N×K", cell: shapeCell },
    figureColumn("calls", "calls", (line) => line.calls, formatCount),
    sum("time", "µs", 0),
    sum("baseline", "baseline µs", 1),
    sum("floor", "floor µs", 2),
    figureColumn(
      "share",
      "share",
      (line) => line.times[0] / step.times[0] || undefined,
      shareCell,
      "Its share of the time; the strong part of the bar is its floor",
    ),
  ];
}
