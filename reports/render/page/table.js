// A sortable table that shows a page of its rows at a time.

const PAGE_ROWS = 50;

/**
 * A column is { id, title, cell(row), key(row)?, numeric?, wide?, help? }; one with a key sorts.
 * `details(row)` gives what a row's button unfolds. The order is kept in the address under `sortField`.
 */
function table({ label, columns, rows, sortField, defaultSort, details, pageRows = PAGE_ROWS }) {
  let sort = (sortField && readAddress()[sortField]) || defaultSort;
  let sorted = rows;
  let shown = 0;
  const body = el("tbody");
  const footer = el("p.more");
  const cellTag = (tag, column) => `${tag}${column.numeric ? ".number" : ""}${column.wide ? ".wide" : ""}`;

  const headers = columns.map((column) => {
    const click = () => {
      sort = sort === column.id ? `-${column.id}` : column.id;
      if (sortField) remember({ [sortField]: sort });
      arrange();
    };
    const title = column.key ? el("button", { type: "button", click }, column.title) : column.title;
    return el(cellTag("th", column), { scope: "col", title: column.help, "data-column": column.id }, title);
  });

  function rowOf(row) {
    const cells = columns.map((column) =>
      el(cellTag("td", column), { "data-column": column.id, "data-label": column.title }, column.cell(row)),
    );
    const line = el("tr.row", null, cells);
    if (details)
      line.append(
        el(
          "td.unfold",
          null,
          unfoldButton(line, () => details(row)),
        ),
      );
    return line;
  }

  function showMore(count) {
    body.append(...sorted.slice(shown, shown + count).map(rowOf));
    shown = Math.min(shown + count, sorted.length);
    const next = Math.min(4 * PAGE_ROWS, sorted.length - shown);
    const click = () => {
      const first = shown;
      showMore(next);
      body.querySelectorAll("tr.row")[first].querySelector("a, button")?.focus();
    };
    const button = el("button", { type: "button", click }, `Show ${next} more`);
    fill(footer, next > 0 && [`${formatCount(shown)} of ${formatCount(sorted.length)} shown `, button]);
  }

  function arrange() {
    const column = columns.find(({ id, key }) => key && (sort === id || sort === `-${id}`));
    const direction = column && sort !== column.id ? -1 : 1;
    if (column) sorted = sortedBy(rows, column.key, direction);
    headers.forEach((header, i) => {
      if (columns[i] === column) header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      else header.removeAttribute("aria-sort");
    });
    shown = 0;
    fill(body);
    showMore(pageRows);
  }

  arrange();
  const head = el("thead", null, el("tr", null, headers, details && el("th", { "aria-label": "details" })));
  const frame = el(
    "div.frame",
    { role: "region", "aria-label": label, tabindex: 0 },
    el("table", null, head, body),
  );
  return el("div", null, frame, footer);
}

/** Rows with no key come last in either direction. */
function sortedBy(rows, keyOf, direction) {
  const keyed = rows.map((row) => ({ row, key: keyOf(row) }));
  const missing = ({ key }) => key === undefined || Number.isNaN(key);
  const present = keyed.filter((entry) => !missing(entry));
  const compare = typeof present[0]?.key === "string" ? naturalOrder : (a, b) => a - b;
  present.sort((a, b) => direction * compare(a.key, b.key));
  return present.concat(keyed.filter(missing)).map(({ row }) => row);
}

function unfoldButton(line, content) {
  let unfolded;
  const click = ({ currentTarget }) => {
    unfolded ??= el("tr.details", null, el("td", { colspan: line.children.length }, content()));
    if (unfolded.isConnected) unfolded.remove();
    else line.after(unfolded);
    currentTarget.setAttribute("aria-expanded", unfolded.isConnected);
  };
  return el("button", { type: "button", "aria-expanded": "false", click }, "details");
}

/** A sortable column of figures, empty where `key` gives none. */
function figureColumn(id, title, key, format, help = undefined) {
  return {
    id,
    title,
    key,
    help,
    numeric: true,
    cell: (row) => (key(row) === undefined ? null : format(key(row), row)),
  };
}

const textColumn = (id, title, key) => ({ id, title, key, cell: (row) => key(row) || null });
