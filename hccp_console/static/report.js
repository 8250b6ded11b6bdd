// The report's panels. Their data is in the page, and the chart library too, packed.
const panels = JSON.parse(document.getElementById("panels").textContent);

async function unpackLibrary() {
  const bytes = Uint8Array.from(atob(document.getElementById("library").textContent), (each) => each.charCodeAt(0));
  const code = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(element("script", "", code));
}

function mount(root) {
  const data = panels[root.dataset.panel];
  new Panel(root, { ...data, limits: [data.start, data.end], load: () => data });
}

let library;
document.querySelectorAll("#timeline [data-panel]").forEach(mount);
for (const button of document.querySelectorAll("button[aria-controls]")) {
  button.onclick = async () => {
    const row = document.getElementById(button.getAttribute("aria-controls")), root = row.querySelector("[data-panel]");
    row.hidden = !row.hidden;
    button.ariaExpanded = !row.hidden;
    await (library ??= unpackLibrary());
    if (!root.children.length) mount(root);
  };
}
document.querySelector("button[aria-controls]")?.click();
