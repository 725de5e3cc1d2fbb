// What runs in the worker. It is sent there as text, so it can use nothing outside itself.

function pythonWorker() {
  /** @type {(request: string) => string} */
  let run;

  /** @param {string} address @param {Record<string, string>} sources */
  async function start(address, sources) {
    postMessage({ stage: 1 });
    const { loadPyodide } = await import(`${address}/pyodide.mjs`);
    // Pyodide would wait for ever if its largest file were missing or cut short.
    await WebAssembly.compileStreaming(fetch(`${address}/pyodide.asm.wasm`));
    const pyodide = await loadPyodide({ indexURL: `${address}/` });
    pyodide.setStdin({ error: true });
    postMessage({ stage: 2 });
    await pyodide.loadPackage("numpy");
    postMessage({ stage: 3 });
    for (const [path, text] of Object.entries(sources)) {
      pyodide.FS.mkdirTree(`/home/pyodide/${path.replace(/\/[^/]*$/, "")}`);
      pyodide.FS.writeFile(`/home/pyodide/${path}`, text);
    }
    /** @param {string} kind @param {string} text */
    const send = (kind, text) => postMessage({ kind, text });
    pyodide.globals.set("send", send);
    run = pyodide.runPython(
      "import json\nfrom attnlib._workshop import page\n" +
        "lambda request: page.run(**json.loads(request), send=send)",
    );
  }

  addEventListener("message", async ({ data }) => {
    try {
      if (data.address) postMessage({ done: await start(data.address, data.sources) ?? null });
      else postMessage({ done: JSON.parse(run(JSON.stringify(data))) });
    } catch (error) {
      postMessage({ failed: String(error) });
    }
  });
}
