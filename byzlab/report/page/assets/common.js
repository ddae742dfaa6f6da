const byId = (id) => document.getElementById(id);

/** Strings become text nodes, so a user's name is never read as markup. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat());
  return node;
}

function fillSelect(select, texts, chosen = 0) {
  select.replaceChildren(...texts.map((text, at) => new Option(text, at, false, at === chosen)));
}

function once(compute) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
}

function unpackText(name) {
  const binary = atob(byId(`data-${name}`).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

const unpack = once(async (name) => JSON.parse(await unpackText(name)));
const area = byId("copy");
const index = await unpack("index");

async function copy(text, button) {
  area.value = text;
  try {
    await navigator.clipboard.writeText(text);
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), 2000);
  } catch {
    button.parentNode.after(area);
    area.hidden = false; // Some browsers give a local file no clipboard.
    area.focus();
    area.select();
  }
}

for (const button of document.querySelectorAll("[data-copy]")) button.onclick = () => copy(button.dataset.copy, button);
