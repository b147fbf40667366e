// Draws the view that the address names.

const VIEWS = new Map(
  report.changes
    ? [["diff", { title: "Changes", draw: diffView }]]
    : [
        ["overview", { title: "Overview", draw: overviewView }],
        ["shape", { title: "One shape", draw: shapeView }],
        ["across", { title: "Across shapes", draw: acrossView }],
        ...(report.model ? [["model", { title: "Model", draw: modelView }]] : []),
        ["sources", { title: "Sources", draw: sourcesView }],
      ],
);

const main = document.querySelector("main");
let drawnView;

function notInReport() {
  return el(
    "p.notice",
    null,
    "This report does not hold what the link names. ",
    el("a", { href: "#view=overview" }, "Go to the overview."),
  );
}

function content(view, address) {
  if (report.changes) return VIEWS.get(view).draw(address);
  if (!report.groups.length)
    return el("p.notice", null, "This book holds no measurements. ", code("tuner sweep"), " makes them.");
  const group = chosenGroup(address);
  return group ? VIEWS.get(view).draw({ ...address, view }, group) : notInReport();
}

function drawNavigation(view, address) {
  const { shape, layer, dim, layout } = address;
  const place =
    report.groups?.length && chosenGroup(address)
      ? { ...groupAddress(address), shape, layer, dim, layout }
      : {};
  const link = ([name, { title }]) =>
    el("a", { href: href({ view: name, ...place }), "aria-current": name === view && "page" }, title);
  fill(document.getElementById("views"), report.groups?.length > 0 && [...VIEWS].map(link));
}

function draw() {
  const { at, ...address } = readAddress();
  const view = VIEWS.has(address.view) ? address.view : report.model ? "model" : [...VIEWS.keys()][0];
  const control = document.activeElement?.name;
  const scrolled = scrollY;
  const visited = changeEntry(main);
  drawNavigation(view, address);
  fill(main, visited.nodes ?? content(view, address));
  for (const frame of main.querySelectorAll(".chart")) chartSizes.observe(frame);
  document.title = [view === "shape" && address.shape, VIEWS.get(view).title, report.book, "Tilebook"]
    .filter(Boolean)
    .join(" · ");

  // A keyboard goes on from the menu that it changed, or else from the top of what is new.
  const target = [...main.querySelectorAll("[data-section]")].find((node) => node.dataset.section === at);
  const stays =
    view === drawnView &&
    control &&
    [...main.querySelectorAll("[name]")].find(({ name }) => name === control);
  if (visited.scroll !== undefined) {
    (stays || main).focus({ preventScroll: true });
    scrollTo(0, visited.scroll);
  } else if (target) {
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView();
    remember({ at: "" });
  } else if (stays) {
    stays.focus({ preventScroll: true });
    scrollTo(0, scrolled);
  } else if (drawnView) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  drawnView = view;
}

history.scrollRestoration = "manual";
addEventListener("pagehide", () => leaveEntry(main));
followTheme(document.getElementById("theme"));
fill(document.getElementById("book"), report.changes ? `${report.oldBook} → ${report.book}` : report.book);
addEventListener("hashchange", draw);
addEventListener("keydown", (event) => {
  const filter = main.querySelector("input[type=search]");
  if (event.key !== "/" || !filter || event.target === filter) return;
  event.preventDefault();
  filter.focus();
});
draw();
