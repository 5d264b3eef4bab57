// The next page can arrive between the two clicks of a double click, with Stop where Start was.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest('form[method="post"] button')) event.preventDefault();
});
