// Choosing a drug fills in its own unit, route and schedule. The server does the same for what is left blank.

const USUAL = { unit: "", route: "", every_hours: "usual" };
const optionFor = (name) => [...document.getElementById("drugs").options].find((each) => each.value === name.trim().toLowerCase());

/** A field that was set by hand is left alone. */
function fill(form, values) {
  for (const [name, value] of Object.entries(values)) {
    const field = form.elements[name];
    if (field && !field.dataset.chosen) field[field.type === "checkbox" ? "checked" : "value"] = value;
  }
}

document.addEventListener("input", ({ target }) => {
  const form = target.form;
  if (!form?.elements.drug?.list) return;
  if (!["drug", "replaces"].includes(target.name)) {
    target.dataset.chosen = "true";
    return;
  }
  const option = optionFor(form.elements.drug.value);
  const usual = JSON.parse(option?.dataset.usual ?? "null") ?? USUAL;
  const replaced = form.elements.replaces?.selectedOptions[0].dataset.drug;
  const continues = option && (form.elements.replaces ? replaced === option.value : "ordered" in option.dataset);
  fill(form, continues ? { ...usual, ...USUAL, unit: usual.unit } : usual);
});
