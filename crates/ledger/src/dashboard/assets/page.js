// The pages work without this script. It only does what HTML and CSS cannot.
/* global window, document */

// After Back, a browser may show a form as it was left, above figures that it no longer describes.
window.addEventListener("pageshow", () => {
  for (const form of document.forms) form.reset();
});

// A touch elsewhere puts a chart's values away.
document.addEventListener("pointerdown", () => {
  for (const column of document.querySelectorAll(".slot input:checked")) column.checked = false;
});

const printButton = document.getElementById("print");
printButton.hidden = false;
printButton.addEventListener("click", () => window.print());
