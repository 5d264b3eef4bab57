// On the Nodes page a click on a chart narrows the form's own filter, so the charts change in place.
const form = document.getElementById("node-filter");

form.addEventListener("chart:narrow", (event) => {
  event.preventDefault();
  for (const [name] of event.detail) {
    for (const tick of form.querySelectorAll(`#node-facets [name="${name}"]`)) tick.disabled = true;
  }
  for (const [name, value] of event.detail) {
    const box = form.querySelector(`.range [name="${name}"]`);
    if (box) {
      box.value = value;
      continue;
    }
    // A long facet may not list this value. The answer replaces the facets, and this with them.
    form.querySelector("#node-facets").append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  form.requestSubmit();
});

// A live update would undo a tick that has not been sent yet, so ticks do not wait as typing does.
form.addEventListener("input", (event) => {
  if (!event.target.matches('[type="checkbox"], select')) return;
  event.stopPropagation();
  form.requestSubmit();
}, { capture: true });
