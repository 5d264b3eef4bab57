// <query-builder> wraps a textarea that holds a query as JSON, and draws an and/or/not builder beside it.
// The textarea is the form's field. Each change in the builder rewrites it and fires `input` on it.

const GROUPS = { and: ["And", "all of these hold"], or: ["Or", "at least one holds"], not: ["Not", "none holds"] };
const DECIMAL = /^-?\d+(\.\d+|,\d{1,2})?$/;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function button(text, properties, onclick) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

function select(className, ariaLabel, options, value) {
  const made = element("select", { className, ariaLabel }, ...options.map(([key, text]) => new Option(text, key)));
  made.value = value;
  return made;
}

// Each group and row that is drawn has a `query()`, which gives its JSON, or undefined while it is unfinished.
class QueryBuilder extends HTMLElement {
  connectedCallback() {
    // A page restored from history brings the old markup back without its handlers.
    this.querySelector(".query-tree")?.remove();
    this.language = JSON.parse(this.dataset.language);
    this.text = this.querySelector("textarea");
    this.tree = element("fieldset", { className: "query-tree", ariaLabel: "Condition builder" });
    this.problem = element("p", { className: "note", role: "status" });
    this.root = this.group("and", [], true);
    this.tree.append(this.root, this.problem);
    this.prepend(this.tree);
    this.tree.oninput = (event) => {
      event.stopPropagation();
      this.write();
    };
    this.tree.onchange = (event) => event.stopPropagation();
    this.text.oninput = () => this.text.value !== this.written && this.read();
    this.read();
  }

  read() {
    this.written = undefined;
    try {
      const query = JSON.parse(this.text.value.trim() || "[]");
      if (!Array.isArray(query)) throw new TypeError("a query is a list");
      const isGroup = Object.hasOwn(GROUPS, query[0]);
      const root = isGroup ? this.part(query, true) : this.group("and", query.length ? [query] : [], true);
      this.root.replaceWith(root);
      this.root = root;
      this.tree.disabled = false;
    } catch {
      this.tree.disabled = true;
    }
    this.problem.textContent = this.tree.disabled ? "The JSON is not a whole query yet. Finish it or empty it." : "";
  }

  write() {
    let query = this.root.query();
    if (query?.[0] === "and" && query.length === 2 && !Object.hasOwn(GROUPS, query[1]?.[0])) query = query[1];
    const spaced = (term) => (Array.isArray(term) ? `[${term.map(spaced).join(", ")}]` : JSON.stringify(term));
    this.text.value = this.written = query === undefined ? "" : spaced(query);
    this.text.dispatchEvent(new Event("input", { bubbles: true }));
  }

  part(query, isRoot = false) {
    if (!Array.isArray(query)) return this.fixedRow(query);
    const [operator, ...terms] = query;
    if (operator === "not" && terms.length === 1 && terms[0]?.[0] === "or") {
      return this.group("not", terms[0].slice(1), isRoot);
    }
    if (Object.hasOwn(GROUPS, operator)) return this.group(operator, terms, isRoot);
    return this.fitsRow(query) ? this.row(query) : this.fixedRow(query);
  }

  group(operator, queries, isRoot = false) {
    const parts = element("div", { className: "nest" }, ...queries.map((query) => this.part(query)));
    const meaning = element("span", { className: "note" });
    const choices = Object.entries(GROUPS).map(([value, [text]]) =>
      button(text, { value }, () => {
        choose(value);
        this.write();
      }),
    );
    const choose = (chosen) => {
      operator = chosen;
      meaning.textContent = GROUPS[chosen][1];
      for (const choice of choices) choice.ariaPressed = choice.value === chosen;
    };
    const adder = (text, make) =>
      button(text, { className: "button plain" }, () => parts.appendChild(make()).querySelector("select, button").focus());
    const blank = [">=", Object.keys(this.language.variables)[0], ""];
    const actions = element(
      "div",
      { className: "cluster query-actions" },
      adder("+ Condition", () => this.row(blank)),
      adder("+ Group", () => this.group(operator === "or" ? "and" : "or", [blank])),
    );
    const head = element(
      "div",
      { className: "cluster" },
      element("div", { className: "segmented" }, ...choices),
      meaning,
      actions,
    );
    const group = element("div", { className: "query-group", role: "group", ariaLabel: "Conditions" }, head, parts);
    if (!isRoot) actions.append(this.remover(group, "Remove group"));
    choose(operator);
    group.query = () => {
      const finished = [...parts.children].map((part) => part.query()).filter((query) => query !== undefined);
      if (!finished.length) return undefined;
      return operator === "not" && finished.length > 1 ? ["not", ["or", ...finished]] : [operator, ...finished];
    };
    return group;
  }

  isLabel(variable) {
    return variable.startsWith(this.language.labelPrefix);
  }

  fitsRow([operator, variable, ...values]) {
    const { comparisons, variables } = this.language;
    const isPlain = (value) =>
      typeof value === "number" || (typeof value === "string" && !(operator === "in" && value.includes(",")));
    return (
      Object.hasOwn(comparisons, operator) &&
      typeof variable === "string" &&
      (Object.hasOwn(variables, variable) || this.isLabel(variable)) &&
      (operator === "in" || values.length === 1) &&
      values.every(isPlain)
    );
  }

  row(query) {
    const { comparisons, variables, labelPrefix } = this.language;
    const [operator, name, ...values] = query;
    const anyLabel = Object.keys(variables).find((known) => this.isLabel(known));
    const options = Object.entries(variables).map(([key, { label, unit }]) => [key, unit ? `${label} (${unit})` : label]);
    const variable = select("query-variable", "What to test", options, this.isLabel(name) ? anyLabel : name);
    const label = element("input", { className: "query-label", ariaLabel: "Label name", placeholder: "name" });
    label.hidden = !this.isLabel(name);
    label.value = label.hidden ? "" : name.slice(labelPrefix.length);
    const comparison = select("query-operator", "Comparison", Object.entries(comparisons), operator);
    const value = element("input", { ariaLabel: "Value", placeholder: "value", value: values.join(", ") });
    const row = element("div", { className: "query-row" }, variable, label, comparison, value);
    row.append(this.remover(row, "Remove condition"));
    variable.oninput = () => {
      label.hidden = variable.value !== anyLabel;
      if (variables[variable.value].kind === "text" && comparison.value !== "in") comparison.value = "=";
    };
    // An untouched row keeps its JSON exactly, such as a label compared with a number.
    row.oninput = () => {
      const texts = (comparison.value === "in" ? value.value.split(",") : [value.value]).map((text) => text.trim());
      const isNumeric = variables[variable.value].kind === "number";
      const terms = texts.map((text) => (isNumeric && DECIMAL.test(text) ? Number(text.replace(",", ".")) : text));
      const tested = label.hidden ? variable.value : labelPrefix + label.value.trim();
      query = [comparison.value, tested, ...terms.filter((term) => term !== "")];
    };
    row.query = () => (query.length > 2 && query[2] !== "" && query[1] !== labelPrefix ? query : undefined);
    return row;
  }

  // What a row cannot show, such as a comparison with several values, stays as it is and is edited in the JSON.
  fixedRow(query) {
    const row = element("div", { className: "query-row" }, element("code", {}, JSON.stringify(query)));
    row.append(this.remover(row, "Remove condition"));
    row.query = () => query;
    return row;
  }

  remover(part, ariaLabel) {
    return button("×", { className: "query-remove", ariaLabel }, () => {
      part.parentElement.closest(".query-group").querySelector(".button").focus();
      part.remove();
      this.write();
    });
  }
}

customElements.define("query-builder", QueryBuilder);
