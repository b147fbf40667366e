// Draws the view that the address names.

const VIEWS = new Map(
  report.changes
    ? [["diff", { title: "Changes", draw: diffView }]]
    : [
        ["overview", { title: "Overview", draw: overviewView }],
        ["shape", { title: "One shape", draw: shapeView }],
        ["across", { title: "Across shapes", draw: acrossView }],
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
  const { shape, layout } = address;
  const place = report.groups?.length && chosenGroup(address) ? { ...groupAddress(address), shape, layout } : {};
  const link = ([name, { title }]) =>
    el("a", { href: href({ view: name, ...place }), "aria-current": name === view && "page" }, title);
  fill(document.getElementById("views"), report.groups?.length > 0 && [...VIEWS].map(link));
}

function draw() {
  const { at, ...address } = readAddress();
  const view = VIEWS.has(address.view) ? address.view : [...VIEWS.keys()][0];
  const control = document.activeElement?.name;
  const scrolled = scrollY;
  drawNavigation(view, address);
  fill(main, content(view, address));
  document.title = [view === "shape" && address.shape, VIEWS.get(view).title, report.book, "Tilebook"]
    .filter(Boolean)
    .join(" · ");

  // A keyboard goes on from the menu that it changed, or else from the top of what is new.
  const target = [...main.querySelectorAll("[data-section]")].find((node) => node.dataset.section === at);
  const stays = view === drawnView && control && main.querySelector(`[name="${control}"]`);
  if (target) {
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

function followTheme() {
  const button = document.getElementById("theme");
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const apply = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light theme" : "Dark theme";
  };
  button.addEventListener("click", () => apply(document.documentElement.dataset.theme !== "dark"));
  systemIsDark.addEventListener("change", ({ matches }) => apply(matches));
  apply(systemIsDark.matches);
}

followTheme();
fill(document.getElementById("book"), report.changes ? `${report.oldBook} → ${report.book}` : report.book);
addEventListener("hashchange", draw);
addEventListener("keydown", (event) => {
  const filter = main.querySelector("input[type=search]");
  if (event.key !== "/" || !filter || event.target === filter) return;
  event.preventDefault();
  filter.focus();
});
draw();
