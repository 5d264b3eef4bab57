// What the user sees while a form or an htmx request is under way, and when it fails.

// <button data-busy-label="Starting…"> relabels and disables itself until the answer comes.
const idleContent = new Map();

function markBusy(button) {
  if (!button?.dataset.busyLabel || idleContent.has(button)) return;
  idleContent.set(button, [...button.childNodes]);
  button.textContent = button.dataset.busyLabel;
  button.ariaDisabled = "true"; // `disabled` would drop the focus, and leave the button out of its form's data
}

function markIdle(button) {
  if (!idleContent.has(button)) return;
  button.replaceChildren(...idleContent.get(button));
  button.ariaDisabled = null;
  idleContent.delete(button);
}

document.addEventListener(
  "click",
  (event) => {
    if (!idleContent.has(event.target)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

// <form data-confirm="Delete train? Its disk is erased."> asks first; so does a button with that attribute.
document.addEventListener(
  "submit",
  (event) => {
    const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
    if (question && !confirm(question)) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);

document.addEventListener("submit", (event) => event.defaultPrevented || markBusy(event.submitter));

// The Back button can restore a page exactly as it was left.
window.addEventListener("pageshow", (event) => event.persisted && [...idleContent.keys()].forEach(markIdle));

document.addEventListener("htmx:beforeSend", ({ detail }) => {
  const button = detail.requestConfig.triggeringEvent?.submitter ?? detail.elt;
  markBusy(button);
  detail.xhr.addEventListener("loadend", () => markIdle(button));
});

const alerts = document.getElementById("alerts");

function showFailure(text, { elt, verb }) {
  const notice = document.getElementById("alert-template").content.cloneNode(true);
  notice.querySelector("p").textContent = text;
  notice.querySelector("button").addEventListener("click", () => alerts.replaceChildren());
  alerts.replaceChildren(notice);
  // A later success of the same request makes the notice untrue.
  elt.addEventListener("htmx:afterOnLoad", function clear({ detail }) {
    if (detail.xhr.status >= 400 || detail.requestConfig.verb !== verb) return;
    alerts.replaceChildren();
    elt.removeEventListener("htmx:afterOnLoad", clear);
  });
}

document.addEventListener("htmx:sendError", ({ detail }) =>
  showFailure("Nodeyard did not answer, so this page may be out of date. Try again.", detail.requestConfig),
);

// A 4xx fragment is swapped in like any other. A whole error page would replace the user's input, so only its
// sentence is shown.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.xhr.status < 400) return;
  const sentence = new DOMParser().parseFromString(detail.xhr.responseText, "text/html").querySelector("[data-failure]");
  if (!sentence && detail.xhr.status < 500) return;
  detail.shouldSwap = false;
  showFailure(sentence?.textContent ?? "The server could not do that. Try again.", detail.requestConfig);
});
