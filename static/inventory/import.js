// An answer that was asked for before the latest change would undo that change. The next answer covers both.
const reader = document.getElementById("preview").parentElement;
let isChanged = false;

reader.addEventListener("input", () => (isChanged = true));
reader.addEventListener("htmx:beforeSend", () => (isChanged = false));
reader.addEventListener("htmx:beforeSwap", ({ detail }) => (detail.shouldSwap &&= !isChanged));
