// Back and Reload never send a form again, nor return to a question that has been answered.

// A form without an action would follow the page to its new address.
function readdress(address) {
  for (const form of document.querySelectorAll('form[method="post"]:not([action])')) form.setAttribute("action", location.href);
  history.replaceState(history.state, "", address);
}

// The answer to a POST becomes an ordinary page. Its own path may take no GET, so it stands for the one that had the form.
if ("posted" in document.body.dataset && !document.querySelector("[data-shown-once]")) {
  const from = document.referrer.startsWith(`${location.origin}/`) ? new URL(document.referrer) : location;
  readdress(from.pathname === location.pathname ? location.href : from.href);
}

// A question gives its place to the page that it is about: the one in data-back-to, or for a solid red button the
// link beside it, which declines.
document.addEventListener("submit", ({ target: form, submitter, defaultPrevented }) => {
  if (defaultPrevented || form.getAttribute("method") !== "post") return;
  const declining = submitter?.matches(".danger.solid") && submitter.parentElement.querySelector("a");
  const address = form.closest("[data-back-to]")?.dataset.backTo ?? declining?.href;
  if (address) readdress(address);
});
