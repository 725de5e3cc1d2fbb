// The page around JupyterLite: it opens one notebook, and says what is going on.

/**
 * The parts of JupyterLab's public interface that this page uses.
 * @typedef {{connect: (slot: () => void) => void}} Signal
 * @typedef {{ready: Promise<void>, statusChanged: Signal, restartKernel: () => Promise<void>, session?: {kernel?: {status: string, requestExecute: (request: object) => {done: Promise<unknown>}}}}} Session
 * @typedef {{ready: Promise<void>, path: string, pathChanged: Signal, save: () => Promise<void>, model: {dirty: boolean, toJSON: () => Notebook}}} Context
 * @typedef {{widgets: {node: HTMLElement, model: {sharedModel: {source: string}}}[], activeCellIndex: number, scrollToItem: (index: number, where: string) => Promise<void>}} Cells
 * @typedef {{context: Context, sessionContext: Session, content: Cells, revealed: Promise<void>}} Panel
 * @typedef {{commands: {execute: (command: string) => Promise<unknown>}, shell: {currentWidget?: Panel}}} App
 */

const SECONDS_UNTIL_LATE = 90, SECONDS_UNTIL_LONG = 10;
const notebookName = new URLSearchParams(location.search).get("notebook") ?? "index";
const frame = Object.assign(document.createElement("iframe"), { title: "The notebook" });
let isStored = true;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} text @param {string} href */
const linkTo = (text, href) => Object.assign(document.createElement("a"), { text, href });

/** @param {string} textContent @param {() => unknown} onclick */
const buttonFor = (textContent, onclick) =>
  Object.assign(document.createElement("button"), { textContent, onclick });

/** @param {string} name */
const addressOf = (name) => `run.html?notebook=${encodeURIComponent(name.replace(/\.ipynb$/, ""))}`;

/** @param {string} id @param {() => unknown} onclick */
const offer = (id, onclick) => Object.assign(part(id), { onclick, hidden: false });

/** @param {string} python */
function showStatus(python) {
  const kept = isStored ? "your edits are kept in this browser" : "this browser keeps no edits";
  part("status").textContent = `Change a parameter and press Run All; ${python}, and ${kept}.`;
}

/** Say what went wrong, and offer the notebook as a file instead. @param {string} words */
function giveUp(words) {
  const file = linkTo("download the notebook", `notebooks/${notebookName}.ipynb`);
  file.download = "";
  part("status").replaceChildren(`${words} You can also `, file, " and run it elsewhere.");
}

/** A copy that was only run gives way to the site's. An edited one is opened. @param {string} path */
async function chooseCopy(path) {
  const copy = await Copies.get(path).catch(() => void (isStored = false));
  if (copy && !Copies.isEdited(copy.content)) return Copies.remove(path).then(() => undefined);
  return copy;
}

/** @param {Copy} copy @param {() => unknown} startAfresh */
async function mentionANewEdition(copy, startAfresh) {
  const response = await fetch(`lite/files/${copy.path}`, { cache: "no-cache" });
  if (response.ok && Copies.stampOf(await response.json()) !== Copies.stampOf(copy.content)) {
    const words = "This is your edited copy, and the book now has a newer version of the chapter. ";
    part("notice").replaceChildren(words, buttonFor("Keep mine and open the new one", startAfresh));
  }
}

/** Resolves when JupyterLite is showing the notebook. @param {string} path @returns {Promise<[App, Panel]>} */
async function show(path) {
  frame.src = `lite/notebooks/index.html?path=${encodeURIComponent(path)}`;
  document.body.append(frame);
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, 50));
    /** @type {App | undefined} */
    const app = Reflect.get(frame.contentWindow ?? {}, "jupyterapp");
    const panel = app?.shell.currentWidget;
    if (app && panel?.context) return panel.context.ready.then(() => [app, panel]);
  }
}

/** Scroll to the first heading whose address starts with this page's fragment. @param {Panel} panel */
async function goToHeading({ content, revealed }) {
  const wanted = decodeURIComponent(location.hash.slice(1));
  const index = content.widgets.findIndex(({ model }) =>
    model.sharedModel.source.split("\n").some((line) =>
      /^#+ /.test(line) &&
      line.replace(/^#+ |[\\`]/g, "").replaceAll(" ", "-").startsWith(wanted)
    )
  );
  if (!wanted || index < 0) return;
  await revealed;
  content.activeCellIndex = index;
  await content.scrollToItem(index, "start");
  // The cells above still grow as they are drawn, so hold the place until the reader acts.
  const { node } = content.widgets[index];
  const holder = new ResizeObserver(() => node.scrollIntoView());
  for (const cell of content.widgets) holder.observe(cell.node);
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    for (const page of [document, node.ownerDocument]) {
      page.addEventListener(type, () => holder.disconnect(), true);
    }
  }
}

/**
 * A link to another notebook must come through this page, which checks its copy. JupyterLite gives
 * a stored copy a nameless address, so the name is read from the cell's source.
 * @param {MouseEvent} event @param {Cells} cells
 */
function followLink(event, { widgets }) {
  const local = "a[href^='blob:'], a[href*='/lite/files/']";
  const link = /** @type {Element} */ (event.target).closest(local);
  const cell = widgets.find(({ node }) => node.contains(link));
  if (!link || !cell) return;
  const paths = [...cell.model.sharedModel.source.matchAll(/\]\(([^:#()\s]+)[#)]/g)];
  const path = paths[[...cell.node.querySelectorAll(local)].indexOf(link)]?.[1];
  if (!path?.endsWith(".ipynb")) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  open(addressOf(path) + /** @type {HTMLAnchorElement} */ (link).hash);
}

/** Python would wait for ever if one of these were missing or cut short. */
function checkTheRuntime() {
  /** @param {string} name */
  const fetched = async (name) => {
    const response = await fetch(`${facts.pyodide}/${name}`);
    if (!response.ok) throw new Error(name);
    return response;
  };
  return Promise.all([
    WebAssembly.compileStreaming(fetched("pyodide.asm.wasm")),
    fetched("python_stdlib.zip").then((response) => response.arrayBuffer()),
  ]);
}

/** Follow one start of the kernel. @param {Session} session */
async function waitForPython(session) {
  const advice = "Check your network and reload this page, which keeps your edits.";
  document.body.dataset.python = "loading";
  showStatus("Python is still loading");
  const late = setTimeout(
    () => giveUp(`Python has not loaded yet. ${advice}`),
    1000 * SECONDS_UNTIL_LATE,
  );
  try {
    const started = session.ready.then(() =>
      session.session?.kernel?.requestExecute({ code: "", silent: true }).done
    );
    await Promise.all([started, checkTheRuntime()]);
    document.body.dataset.python = "ready";
    showStatus("Python is ready");
  } catch {
    giveUp(`Python could not be fetched. ${advice}`);
  } finally {
    clearTimeout(late);
  }
}

/** @param {Session} session */
function mentionStopWhileBusy(session) {
  let timer = 0;
  session.statusChanged.connect(() => {
    if (document.body.dataset.python !== "ready") return;
    clearTimeout(timer);
    showStatus("Python is ready");
    if (session.session?.kernel?.status !== "busy") return;
    showStatus("Python is running");
    timer = setTimeout(() => {
      part("status").textContent =
        "Still running. If a loop never ends, press Stop; your edits stay.";
    }, 1000 * SECONDS_UNTIL_LONG);
  });
}

async function listCopies() {
  const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
  const rows = (await Copies.edited()).map(({ path, content }) => {
    const row = document.createElement("li");
    row.append(
      linkTo(path, addressOf(path)),
      buttonFor("Download", () => Work.download(path, content)),
    );
    return row;
  });
  const none = Object.assign(document.createElement("li"), {
    textContent: "You have edited none.",
  });
  dialog.querySelector("ul")?.replaceChildren(...rows.length ? rows : [none]);
  dialog.showModal();
}

async function start() {
  const path = `${notebookName}.ipynb`, [title, page] = facts.pages[notebookName] ?? [notebookName];
  document.title = `${title} (notebook)`;
  if (page) part("back").setAttribute("href", page);
  if (location.protocol === "file:") {
    return giveUp(
      "A notebook cannot run in a page that was opened from disk. In the book's folder, run " +
        "`make serve`, and open the address that it prints.",
    );
  }
  const copy = await chooseCopy(path);
  if (!copy && !page && notebookName !== "solutions") {
    part("status").textContent = `Neither the book nor this browser has a notebook named ${path}.`;
    return offer("list", listCopies);
  }
  showStatus("Python is still loading");
  const late = setTimeout(
    () => giveUp("The notebook has not loaded yet. Check your network and reload this page."),
    1000 * SECONDS_UNTIL_LATE / 3,
  );
  const [app, panel] = await show(path), { context, sessionContext } = panel;
  clearTimeout(late);
  const hasEdits = () => context.model.dirty && Copies.isEdited(context.model.toJSON());
  const save = () => hasEdits() ? context.save() : Promise.resolve();
  const startAfresh = async () => {
    await save();
    frame.remove(); // Or it might save again.
    await Copies.setAside(path);
    location.reload();
  };
  const confirmed = "Start this chapter afresh? Any edits stay under “My copies”.";
  offer("run", () => app.commands.execute("notebook:run-all-cells"));
  offer("restart", () => sessionContext.restartKernel().then(() => waitForPython(sessionContext)));
  if (isStored) {
    if (page) offer("afresh", () => confirm(confirmed) && startAfresh());
    offer("list", () => save().then(listCopies));
  } else {
    const download = buttonFor(
      "Download my copy",
      () => Work.download(path, context.model.toJSON()),
    );
    part("notice").append(
      "This browser stores nothing, so download your work before you leave. ",
      download,
    );
  }
  frame.contentWindow?.addEventListener("click", (event) => followLink(event, panel.content), true);
  context.pathChanged.connect(() => history.replaceState(null, "", addressOf(context.path)));
  mentionStopWhileBusy(sessionContext);
  goToHeading(panel);
  if (copy) mentionANewEdition(copy, startAfresh);
  await waitForPython(sessionContext);
}

part("forget").onclick = () => Work.forgetAll(() => frame.remove());
start();
