// What a reader has typed: kept in the browser, and handed back as a notebook.

/** This script's own address and settings, which only its first run can see. */
const Runnable = {
  site: new URL("../../", /** @type {HTMLScriptElement} */ (document.currentScript).src),
  pyodide: document.currentScript?.dataset.pyodide ?? "",
  page: location.pathname.replace(/^.*\/|\.html$/g, ""),

  /** Data comes as a script, because a page on disk cannot fetch. @param {string} name */
  async data(name) {
    const script = document.createElement("script");
    script.src = new URL(`notebooks/${name}.js`, Runnable.site).href;
    await new Promise((resolve, reject) => {
      Object.assign(script, { onload: resolve, onerror: reject });
      document.head.append(script);
    }).finally(() => script.remove());
    return Reflect.get(globalThis, "siteData")[name];
  },
};

/** @typedef {{cell_type: string, source: string | string[], outputs?: unknown[]}} NotebookCell */

const Answers = {
  /** Readers' browsers hold these keys, so their form must never change. @param {string} name */
  key(name) {
    return `${Work.ANSWERS}${Runnable.page}:${name}`;
  },

  /** @param {string} name */
  load(name) {
    try {
      return localStorage.getItem(Answers.key(name));
    } catch {
      return null;
    }
  },

  /** Null forgets an answer. Returns whether it worked. @param {string} name @param {string | null} code */
  keep(name, code) {
    try {
      if (code === null) localStorage.removeItem(Answers.key(name));
      else localStorage.setItem(Answers.key(name), code);
      return true;
    } catch {
      return false;
    }
  },

  /** The page's notebook, with each answer in its cell. @param {Map<string, string>} byOriginal */
  async download(byOriginal) {
    const notebook = await Runnable.data(Runnable.page);
    for (const cell of /** @type {NotebookCell[]} */ (notebook.cells)) {
      const answer = byOriginal.get([cell.source].flat().join("").trim());
      // With this tag, Run All goes on past a step that cannot be read, as the page does.
      const metadata = { tags: ["raises-exception"] };
      if (answer !== undefined) Object.assign(cell, { source: answer, outputs: [], metadata });
    }
    Work.download(`my-${Runnable.page}.ipynb`, notebook);
  },
};
