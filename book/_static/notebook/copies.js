// A reader's copies of the notebooks, as JupyterLite keeps them. docs/contributing.md has the format.

/** @typedef {{metadata?: Record<string, unknown>}} Described */
/** @typedef {Described & {cell_type: string, source: string | string[], attachments?: object}} Cell */
/** @typedef {Described & {cells: Cell[]}} Notebook */
/** @typedef {{name: string, path: string, type: string, content: Notebook}} Copy */

/** @type {{pages: Record<string, string[]>, pyodide: string, incidental: string[], defaults: unknown[]}} */
const facts = JSON.parse(document.body.dataset.facts ?? "");

const Copies = {
  /**
   * One transaction on the store of files. It gives undefined if nothing was ever stored, and
   * rejects if the browser stores nothing.
   * @template T @param {(files: IDBObjectStore) => IDBRequest<T>} work @returns {Promise<T | undefined>}
   */
  use: (work) =>
    new Promise((resolve, reject) => {
      const opening = indexedDB.open(Work.NOTEBOOKS);
      opening.onerror = () => reject(opening.error);
      opening.onsuccess = () => {
        const store = opening.result;
        if (store.objectStoreNames.contains("files")) {
          const transaction = store.transaction("files", "readwrite");
          const request = work(transaction.objectStore("files"));
          transaction.oncomplete = () => resolve(request.result);
          transaction.onabort = () => reject(transaction.error);
        } else resolve(undefined);
        store.close(); // It waits for the transaction.
      };
    }),

  /** @param {string} path @returns {Promise<Copy | undefined>} */
  get: (path) => Copies.use((files) => files.get(path)),

  /** @param {string} path */
  remove: (path) => Copies.use((files) => files.delete(path)),

  /** Those that hold a reader's work. @returns {Promise<Copy[]>} */
  async edited() {
    const all = await Copies.use((files) => files.getAll()) ?? [];
    return all.filter((copy) => copy.type === "notebook" && Copies.isEdited(copy.content));
  },

  /** Keep an edited copy under a new name, so that the site's own shows again. @param {string} path */
  async setAside(path) {
    const copy = await Copies.get(path);
    if (!copy) return;
    const when = new Date().toLocaleString("sv").replaceAll(":", ".");
    const name = path.replace(/\.ipynb$/, ` (mine, ${when}).ipynb`);
    await Copies.use((files) => {
      if (Copies.isEdited(copy.content)) files.add({ ...copy, name, path: name }, name);
      return files.delete(path);
    });
  },

  /** The checksum of the text that the build gave it. @param {Notebook} notebook */
  stampOf: (notebook) => Reflect.get(Object(notebook.metadata?.attnlib), "text"),

  /** Opening, folding, running and saving are not edits. @param {Notebook} notebook */
  isEdited(notebook) {
    const defaults = facts.defaults.map((pair) => JSON.stringify(pair));
    /** @param {Described} owner */
    const hasChoices = ({ metadata = {} }) =>
      Object.entries(metadata).some((pair) =>
        !facts.incidental.includes(pair[0]) && !defaults.includes(JSON.stringify(pair))
      );
    if (!Array.isArray(notebook?.cells)) return true;
    const text = notebook.cells
      .map((cell) => [cell.cell_type, [cell.source].flat().join("")])
      .map(([kind, source]) => source && `${kind}\0${source}\0`).join("");
    return Copies.crc32(text) !== Copies.stampOf(notebook) || hasChoices(notebook) ||
      notebook.cells.some((cell) => hasChoices(cell) || Object.keys(cell.attachments ?? {}).length);
  },

  /** The browser's own hashes need HTTPS, which a school's server may lack. @param {string} text */
  crc32(text) {
    let crc = ~0;
    for (const byte of new TextEncoder().encode(text)) {
      crc ^= byte;
      for (let bit = 0; bit < 8; bit++) crc = crc >>> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc >>> 0;
  },
};
