// Keeps the parts of a page that are marked data-live in step with the server, without disturbing their user.
const Live = (() => {
  const EVERY = 600, PATIENCE = 8000;
  let version = document.body.dataset.version, timer, turn = 0;

  function localise(page) {
    for (const node of page.querySelectorAll("time[datetime]")) node.textContent = Times.text(Date.parse(node.dateTime));
  }

  /** Make `node` like `model`. Elements stay where they can, so that focus and a click in progress survive. */
  function patch(node, model) {
    if (node.isEqualNode(model)) return;
    if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = model.nodeValue);
    for (const { name } of [...node.attributes]) if (!model.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    const key = (each) => `${each.nodeName} ${each.dataset?.key ?? ""}`, spare = new Map();
    for (const child of node.childNodes) spare.set(key(child), [...(spare.get(key(child)) ?? []), child]);
    const pairs = [...model.childNodes].map((wanted) => [spare.get(key(wanted))?.shift(), wanted]);
    for (const child of [...spare.values()].flat()) child.remove();
    pairs.forEach(([child, wanted], index) => {
      if (child) patch(child, wanted);
      if (!child || node.childNodes[index] !== child) node.insertBefore(child ?? wanted, node.childNodes[index] ?? null);
    });
  }

  async function refresh(force) {
    clearTimeout(timer);
    const mine = ++turn;
    let problem = "";
    try {
      const reply = await fetch(location.href, { headers: { "X-Hccp": force ? "new" : version }, signal: AbortSignal.timeout(PATIENCE) });
      const page = reply.status === 204 ? null : new DOMParser().parseFromString(await reply.text(), "text/html");
      if (mine !== turn) return;
      if (reply.status === 401) problem = "You are signed out, so this page is out of date. Reload it to sign in.";
      else if (!reply.ok && reply.status !== 404) throw new Error(reply.statusText);
      else if (page && page.body.dataset.page !== document.body.dataset.page) return location.reload();
      else if (page) take(page);
    } catch {
      problem = "The console does not answer, so this page is out of date.";
    }
    if (mine !== turn) return;
    const lost = document.getElementById("lost");
    lost.hidden = !problem;
    if (lost.textContent !== problem) lost.textContent = problem;
    timer = setTimeout(refresh, document.hidden ? 5 * EVERY : EVERY);
  }

  function take(page) {
    const focused = document.activeElement;
    localise(page);
    version = page.body.dataset.version;
    document.title = page.title;
    for (const model of page.querySelectorAll("[data-live]")) {
      const node = document.getElementById(model.id);
      if (node) patch(node, model);
    }
    if (focused !== document.activeElement) (focused.isConnected ? focused : document.querySelector("main")).focus({ preventScroll: true });
    document.dispatchEvent(new Event("refreshed"));
  }

  localise(document);
  if (version) timer = setTimeout(refresh, EVERY);
  return { refresh: () => refresh(true) };
})();
