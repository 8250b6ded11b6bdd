// Forms, dialogs, filters and keys.

async function ask(url, body) {
  const headers = { "X-Hccp": "new", Accept: "application/json" };
  const reply = await fetch(url, { method: body ? "POST" : "GET", body, headers }).catch(() => null);
  const answer = (await reply?.json().catch(() => null)) ?? { message: "The console does not answer." };
  if (!reply?.ok) throw new Error(answer.message);
  return answer;
}

function toast({ message, undo }, isBad) {
  const box = document.getElementById("toast");
  box.className = isBad ? "bad" : "";
  box.replaceChildren(message);
  if (undo) {
    const button = Object.assign(document.createElement("button"), { className: "small", textContent: "Undo" });
    button.onclick = () => ask(document.body.dataset.act, new URLSearchParams(undo)).then(done, (error) => toast(error, true));
    box.append(button);
  }
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => box.replaceChildren(), undo || isBad ? 15000 : 4000);
}

function done(answer) {
  if (answer.go) return location.assign(answer.go);
  toast(answer);
  Live.refresh();
  document.dispatchEvent(new Event("acted"));
}

/** The time in a field. One that a script filled in keeps its exact value, also in an hour that clocks repeat. */
function timeIn(field) {
  const exact = Number(field.dataset.exact);
  return exact && Date.parse(Times.field(exact)) === Date.parse(field.value) ? exact : Date.parse(field.value);
}

function filter(form) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of new FormData(form)) value ? query.set(name, value) : query.delete(name);
  query.delete("page");
  history.replaceState(null, "", `?${query}`);
  Live.refresh();
}

document.addEventListener("submit", async (event) => {
  const form = event.target, button = event.submitter;
  event.preventDefault();
  if (form.matches("[data-filter]")) return filter(form);
  if (form.isSending) return;
  const body = new URLSearchParams(new FormData(form, button));
  for (const field of form.querySelectorAll("[type=datetime-local]:enabled")) if (field.value) body.set(field.name, timeIn(field));
  const problem = form.querySelector(".problem");
  form.isSending = true;
  toast({ message: "Sending…" });
  try {
    const answer = await ask(form.getAttribute("action"), body);
    form.closest("dialog")?.close();
    form.reset();
    form.querySelectorAll("select").forEach(reveal);
    problem?.replaceChildren();
    done(answer);
  } catch (error) {
    if (problem) document.getElementById("toast").replaceChildren();
    problem ? problem.replaceChildren(error.message) : toast(error, true);
  }
  form.isSending = false;
});

/** An option may call for one more field, such as the name of a new class. */
function reveal(select) {
  const name = select.querySelector("[data-reveals]")?.dataset.reveals;
  if (!name) return;
  const field = select.form.elements[name];
  field.closest("label").hidden = field.disabled = !select.selectedOptions[0]?.dataset.reveals;
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-filter]")) filter(target.form);
  if (target.matches("select")) reveal(target);
});

document.addEventListener("click", ({ target }) => {
  const { opens, does } = target.closest("button")?.dataset ?? {};
  if (opens) document.getElementById(opens).showModal();
  if (does === "close") target.closest("dialog").close();
  if (does === "print") print();
  if (does === "theme") {
    const now = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    document.documentElement.dataset.theme = localStorage.theme = now === "dark" ? "light" : "dark";
    document.dispatchEvent(new Event("restyle"));
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target.closest("input, select, textarea, dialog") || event.ctrlKey || event.metaKey || event.altKey) return;
  const links = [...document.querySelectorAll("a[data-row]")], step = { j: 1, k: -1 }[event.key];
  const here = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  const next = event.key === "/" ? document.querySelector("[type=search]") : step && links[Math.max(here + step, 0)];
  if (next) {
    event.preventDefault();
    next.focus();
  }
});

document.getElementById("zone").textContent = Times.zone;
