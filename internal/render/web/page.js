// The page is fetched again and again, and its blocks (the children of main) are renewed where they stand, at the height they have.
// So nothing moves. Blocks come, go and change places only when the reader asks for it, or when nobody is reading.
const updateEvery = 2000, unreadAfter = 120000;
const main = document.querySelector("main");
const byId = id => document.getElementById(id);
const partsOf = block => block.matches("article, header") ? [...block.children] : block.matches("form") ? [] : [block];
const selected = node => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const frozen = node => selected(node) && !(node.tagName ? node : node.parentElement).closest(".badge, .now, figure");
const inUse = node => selected(node) || node.contains(document.activeElement.closest("form"));

// served holds each part as drover sent it, before the reader opened anything.
const served = new WeakMap();
const remember = block => (partsOf(block).forEach(part => served.set(part, part.outerHTML)), block);
[...main.children].forEach(remember);
let latest, timer, asked = 0, touchedAt = performance.now();

// patch changes only what differs, and nothing that is selected. It returns whether node is now like fresh.
function patch(node, fresh) {
  if (fresh && node.isEqualNode(fresh)) return true;
  if (!node.tagName || node.tagName !== fresh?.tagName) {
    if (frozen(node)) return false;
    node.replaceWith(...fresh ? [fresh.cloneNode(true)] : []);
    return true;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "style") continue; // those are the reader's
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  const children = [...node.childNodes], more = [...fresh.childNodes].slice(children.length);
  if (more.length && frozen(node)) return false;
  node.append(...more.map(child => child.cloneNode(true)));
  return children.map((child, n) => patch(child, fresh.childNodes[n])).every(Boolean);
}

// renew returns whether the part now shows all that there is to show.
function renew(part, fresh) {
  if (served.get(part) !== fresh.outerHTML) {
    part.style.height = part.getBoundingClientRect().height + "px";
    served.delete(part);
    if (!patch(part, fresh)) return false;
    served.set(part, fresh.outerHTML);
  }
  return !part.style.height || [...part.children].every(child => child.getBoundingClientRect().bottom <= part.getBoundingClientRect().bottom + 2);
}

const release = node => [node, ...node.querySelectorAll("[style]")].forEach(part => part.removeAttribute("style"));

function arrange(blocks) {
  for (const block of [...main.children]) if (!blocks.includes(block)) block.remove();
  blocks.forEach((block, n) => block === main.children[n] || main.insertBefore(block, main.children[n] ?? null));
}

// show brings the page up to date, and returns the blocks that are news and had no place before.
function show(page, mayMove) {
  const blocks = [...main.children], fresh = [...page.querySelector("main").children];
  const news = fresh.filter(block => block.dataset.news && !byId(block.id));
  // The lists below the cards and the screen can move without harm.
  const held = mayMove ? [] : blocks.slice(0, blocks.findLastIndex(b => !b.matches(".list") || inUse(b) || b.getBoundingClientRect().top < innerHeight) + 1);
  for (const block of blocks) {
    const next = page.getElementById(block.id), parts = next && partsOf(next);
    const whole = next && partsOf(block).map((part, n) => renew(part, parts[n])).every(Boolean);
    if (next) block.className = next.className;
    if (!held.includes(block)) release(block);
    if (whole || !held.includes(block)) delete block.dataset.behind;
    else block.dataset.behind = !next ? "Out of date" : selected(block) ? "Changed since you selected it" : "There is more";
  }
  const free = fresh.filter(block => mayMove || block.matches(".list") && !held.includes(byId(block.id)));
  arrange([...held, ...free.map(block => byId(block.id) ?? remember(block.cloneNode(true)))]);

  const others = news.length > 1 ? ` (and ${news.length - 1} more)` : "", bar = byId("news");
  const words = mayMove ? "" : news.length ? "New: " + news[0].dataset.news + others : main.querySelector("[data-behind]") ? "Some of this page is out of date." : "";
  if (bar.firstChild.textContent !== words) bar.firstChild.textContent = words;
  bar.classList.toggle("critical", news.some(block => block.matches(".critical")));
  bar.classList.toggle("trouble", news.some(block => block.matches(".notice")));
  bar.hidden = !words;
  document.title = page.title;
  return news;
}

const unread = () => !inUse(main) && scrollY === 0 && (performance.now() - touchedAt > unreadAfter || !main.querySelector("article, #pattern"));

async function update() {
  clearTimeout(timer);
  const turn = ++asked, shown = [...main.querySelectorAll("article")].map(card => card.id.slice("i-".length)).join();
  const text = await fetch(location.origin + location.pathname + location.search, {headers: {"Drover-Shown": shown}, signal: AbortSignal.timeout(5000)})
    .then(response => response.text()).catch(() => "");
  if (turn !== asked) return;
  timer = setTimeout(update, updateEvery);
  const page = new DOMParser().parseFromString(text, "text/html");
  byId("lost").hidden = !!page.getElementById("lost"); // a proxy's error page has none
  if (byId("lost").hidden) show(latest = page, unread());
  else document.title = "Cannot be reached · drover";
}
timer = setTimeout(update, updateEvery);
addEventListener("visibilitychange", update);

// navigator.clipboard does not exist over plain HTTP.
function copyLink(button) {
  const field = Object.assign(document.createElement("input"), {className: "unseen", readOnly: true, value: new URL(button.dataset.link, location.href).href});
  document.body.append(field);
  field.select();
  if (document.execCommand("copy")) button.textContent = "Copied";
  else prompt("Copy this link:", field.value);
  field.remove();
  button.focus({preventScroll: true});
  setTimeout(() => button.textContent = "Copy link", updateEvery);
}

addEventListener("click", ({target}) => {
  if (target.matches("[data-link]")) copyLink(target);
  if (target.matches("article summary")) release(target.closest("article > *"));
  if (target.matches("#news button")) {
    getSelection().removeAllRanges();
    byId(show(latest, true)[0]?.id)?.scrollIntoView({block: "nearest"});
  }
});
// A phone also changes its height, as it scrolls.
let width = innerWidth;
addEventListener("resize", () => width === innerWidth || (width = innerWidth, release(main)));
for (const type of ["pointermove", "pointerdown", "keydown", "scroll"]) addEventListener(type, () => touchedAt = performance.now(), {passive: true});
