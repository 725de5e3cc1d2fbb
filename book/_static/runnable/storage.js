// What the boxes and the notebooks share about a reader's work.

const Work = {
  /** Readers' browsers hold their work under these names, so they must never change. */
  ANSWERS: "attnlib-answer:",
  NOTEBOOKS: "attnlib-notebooks",

  /** @param {string} name @param {unknown} notebook */
  download(name, notebook) {
    const type = "application/x-ipynb+json";
    const href = URL.createObjectURL(new Blob([JSON.stringify(notebook, null, 1)], { type }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
  },

  /** For a shared computer. `before` lets go of anything that could save again. */
  async forgetAll(before = () => {}) {
    const question = "Delete all your answers and notebooks for this book from this browser?";
    if (!confirm(question)) return;
    before();
    for (const key of Object.keys(localStorage)) {
      if (key.startsWith(Work.ANSWERS)) localStorage.removeItem(key);
    }
    const request = indexedDB.deleteDatabase(Work.NOTEBOOKS);
    await new Promise((done) => request.onsuccess = request.onerror = request.onblocked = done);
    location.reload();
  },
};
