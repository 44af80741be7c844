const main = document.querySelector("main");
const byId = id => document.getElementById(id);
const controls = block => [...block?.querySelectorAll("a, summary") ?? []];
const selected = block => !getSelection().isCollapsed && getSelection().containsNode(block, true);

// Each child of main has an id. One that is unchanged or holds the selection is left alone.
function swap(page) {
  for (const details of page.querySelectorAll("details")) details.open = byId(details.id)?.open;
  const inView = scrollY > 0 && [...main.children].find(b => b.getBoundingClientRect().bottom > 0 && page.getElementById(b.id));
  const top = inView && inView.getBoundingClientRect().top;
  const focused = document.activeElement.closest("main > *");
  const focus = focused && controls(focused).indexOf(document.activeElement);
  const blocks = [...page.querySelector("main").children].map(fresh => {
    const old = byId(fresh.id);
    return old && (selected(old) || old.isEqualNode(fresh)) ? old : fresh;
  });
  for (const old of [...main.children]) if (!blocks.includes(old) && !selected(old)) old.remove();
  let next = main.firstElementChild;
  for (const block of blocks) {
    if (block === next) next = next.nextElementSibling;
    else if (!selected(block)) main.insertBefore(block, next);
  }
  if (inView) scrollBy(0, byId(inView.id).getBoundingClientRect().top - top);
  if (focused && !focused.isConnected) controls(byId(focused.id))[focus]?.focus({preventScroll: true});
  byId("held").hidden = !selected(main);
  document.title = page.title;
}

async function update() {
  try {
    const response = await fetch(location.origin + location.pathname + location.search, {signal: AbortSignal.timeout(5000)});
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok || !page.getElementById("verdict")) throw new Error(response.statusText);
    swap(page);
    byId("lost").hidden = true;
  } catch {
    byId("lost").hidden = false;
    document.title = "Cannot be reached · drover";
  }
  setTimeout(update, 2000);
}
setTimeout(update, 2000);
