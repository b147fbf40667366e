// What outlasts a view: the pages that Back returns to, and the theme.

/** A browser may deny a local file its storage, and then nothing is kept. */
function stored(storage, name, value = undefined) {
  try {
    if (value !== undefined) window[storage].setItem(`tilebook ${name}`, value);
    return window[storage].getItem(`tilebook ${name}`);
  } catch {
    return null;
  }
}

const MOST_KEPT_PAGES = 20;
const keptPages = new Map();
let currentEntry;

/**
 * Keeps the page that is being left, with the rows that it has unfolded. Gives what is known of the history's
 * entry that is now current: its `nodes` if they were kept, and its `scroll` unless it is new.
 */
function changeEntry(container) {
  if (currentEntry) leaveEntry(container);
  currentEntry = history.state?.entry ?? `${Date.now()} ${Math.random()}`;
  history.replaceState({ entry: currentEntry }, "");
  const scroll = stored("sessionStorage", `scroll ${currentEntry}`);
  const page = keptPages.get(currentEntry) ?? { scroll: scroll === null ? undefined : Number(scroll) };
  keptPages.delete(currentEntry);
  return page;
}

function leaveEntry(container) {
  stored("sessionStorage", `scroll ${currentEntry}`, scrollY);
  keptPages.set(currentEntry, { nodes: [...container.childNodes], scroll: scrollY });
  if (keptPages.size > MOST_KEPT_PAGES) keptPages.delete(keptPages.keys().next().value);
}

/** The system's theme holds until the reader chooses one. */
function followTheme(button) {
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const apply = (theme) => {
    document.documentElement.dataset.theme = theme;
    button.textContent = theme === "dark" ? "Light theme" : "Dark theme";
  };
  const follow = () => apply(stored("localStorage", "theme") ?? (systemIsDark.matches ? "dark" : "light"));
  button.addEventListener("click", () => {
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    stored("localStorage", "theme", theme);
    apply(theme);
  });
  systemIsDark.addEventListener("change", follow);
  follow();
}
