// Make a plain text box fit for Python: indentation, and a Tab key that never traps.

/** @param {HTMLTextAreaElement} box @param {() => void} run */
function editAsPython(box, run) {
  const INDENT = "    ";
  const plain = { autocapitalize: "off", autocorrect: "off", autocomplete: "off" };
  for (const [name, value] of Object.entries(plain)) box.setAttribute(name, value);
  box.spellcheck = false; // On iOS this also turns smart quotes off.

  /** Unlike setting the value, this can be undone. @param {string} text */
  const type = (text) => document.execCommand(text ? "insertText" : "delete", false, text);
  const lineStart = () => box.value.slice(0, box.selectionStart).lastIndexOf("\n") + 1;

  /** @param {boolean} outwards */
  function shiftLines(outwards) {
    const start = lineStart(), end = box.selectionEnd, wasSelection = box.selectionStart < end;
    const lines = box.value.slice(start, end);
    const shifted = outwards ? lines.replace(/^ {1,4}/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
    if (shifted === lines) return;
    box.setSelectionRange(start, end);
    type(shifted);
    if (wasSelection) box.setSelectionRange(start, start + shifted.length);
  }

  // Tab indents only once the reader has begun to edit, and not after Escape.
  let editing = false;
  box.addEventListener("blur", () => editing = false);
  box.addEventListener("pointerdown", () => editing = true);
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      run();
    } else if (event.key !== "Tab") {
      if (event.key !== "Shift") editing = event.key !== "Escape";
    } else if (editing) {
      event.preventDefault();
      if (event.shiftKey || box.selectionStart < box.selectionEnd) shiftLines(event.shiftKey);
      else type(INDENT);
    }
  });

  // All boxes share one history, so one Undo too many would edit a box that is out of sight.
  box.addEventListener("beforeinput", (event) => {
    if (event.inputType.startsWith("history") && document.activeElement !== box) {
      event.preventDefault();
    }
  });

  // A phone's keyboard has no Tab, and does not always say which key was pressed.
  box.addEventListener("beforeinput", (event) => {
    if (event.inputType !== "insertLineBreak") return;
    event.preventDefault();
    const line = box.value.slice(lineStart(), box.selectionStart);
    type(`\n${line.match(/^ */)?.[0]}${/:\s*$/.test(line) ? INDENT : ""}`);
  });
}
