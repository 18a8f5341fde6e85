// Every page can be read without this. It adds the copy buttons and the filters.
"use strict";
document.documentElement.classList.add("has-script");

function addCopyButton(box) {
  const text = box.querySelector("pre");
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  button.setAttribute("aria-live", "polite");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(text); // a page on plain HTTP has no clipboard
      button.textContent = "Selected";
    }
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  box.append(button);
}

// So that "float16" does not find bfloat16, while "pool" finds max_pool2d and MaxPool2d.
const atStartOfWord = (word) =>
  new RegExp((/^[a-z]/.test(word) ? "(?<![a-z])" : "") + word.replace(/[^\w]/g, "\\$&"));

// Only a page of rows is laid out at a time, since that is what takes long in a large table.
function filterMatrix(table, form) {
  const pageRows = Number(table.dataset.pageRows);
  const controls = [...form.elements];
  const [previous, next] = document.querySelectorAll(".pager button");
  const rows = [...table.tBodies[0].rows].map((element) => {
    const data = { ...element.dataset };
    const text = `${element.firstElementChild.textContent} ${data.unwritten ?? ""}`;
    return { element, data, text: `${text} ${text.replace(/([a-z])([A-Z])/g, "$1 $2")}`.toLowerCase() };
  });
  let shown = rows.slice(0, pageRows);
  let page = 1;

  function show() {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    const words = (query.get("q") ?? "").toLowerCase().split(/\s+/).map(atStartOfWord);
    const wanted = [...query].filter(([name]) => name !== "q" && name !== "most_severe");
    const field = (name) => (name === "verdict" && !query.has("most_severe") ? "verdicts" : name);
    const found = rows.filter(
      ({ data, text }) =>
        words.every((word) => word.test(text)) &&
        wanted.every(([name, value]) => data[field(name)]?.split(" ").includes(value)),
    );
    const pages = Math.max(1, Math.ceil(found.length / pageRows));
    page = Math.min(Math.max(1, page), pages);
    const start = (page - 1) * pageRows;
    for (const row of shown) row.element.classList.remove("shown");
    shown = found.slice(start, start + pageRows);
    for (const row of shown) row.element.classList.add("shown");

    const number = (count) => count.toLocaleString("en");
    const part = pages > 1 ? `; showing ${number(start + 1)} to ${number(start + shown.length)}` : "";
    const counted = found.filter(({ data }) => !query.has("verdict") || data.verdict === query.get("verdict")).length;
    const others = counted < found.length ? ` The overview counts ${number(found.length - counted)} of them under a more severe verdict.` : "";
    document.getElementById("found").textContent = found.length
      ? `${number(found.length)} of ${number(rows.length)} cases${part}.${others}`
      : `None of the ${number(rows.length)} cases matches these filters.`;
    [previous.disabled, next.disabled, next.parentElement.hidden] = [page === 1, page === pages, pages === 1];
    if (page > 1) query.set("page", page);
    history.replaceState(null, "", location.pathname + (String(query) && `?${query}`) + location.hash);
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    page = 1;
    show();
  });
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      page += Number(button.dataset.step);
      show();
      form.scrollIntoView();
    });
  }

  function followAddress() {
    const asked = new URLSearchParams(location.search);
    for (const control of controls) {
      const value = asked.get(control.name) ?? "";
      if (control.type === "checkbox") control.checked = value === control.value;
      else {
        // A link from before may ask for a verdict that no case has now; it must not show them all.
        if (control.options && ![...control.options].some((option) => option.value === value)) {
          control.add(new Option(value, value));
        }
        control.value = value;
      }
    }
    page = Number.parseInt(asked.get("page"), 10) || 1;
    show();
  }
  addEventListener("popstate", followAddress);
  followAddress();

  // The browser does not know that the sticky head covers the top of the window.
  table.tBodies[0].addEventListener("focusin", ({ target }) => {
    const covered = table.tHead.rows[0].cells[0].getBoundingClientRect().bottom - target.getBoundingClientRect().top;
    if (covered > 0) scrollBy(0, -covered - 8);
  });
}

function filterKnownBugs(select) {
  function show() {
    const release = select.value;
    for (const row of document.querySelectorAll("tr[data-releases]")) {
      row.hidden = Boolean(release) && !row.dataset.releases.split(",").includes(release);
    }
    for (const cell of document.querySelectorAll("[data-release]")) cell.hidden = Boolean(release) && cell.dataset.release !== release;
    for (const library of document.querySelectorAll(".library")) library.hidden = !library.querySelector("tbody tr:not([hidden])");
    document.getElementById("found").textContent = select.selectedOptions[0].dataset.answer ?? "";
    history.replaceState(null, "", location.pathname + (release && `?${new URLSearchParams({ release })}`));
  }
  const asked = new URLSearchParams(location.search).get("release") ?? "";
  if (![...select.options].some((option) => option.value === asked)) {
    select.add(new Option(asked, asked));
    select.lastElementChild.dataset.answer = `No stack of this report has ${asked}, so its bugs are not listed.`;
  }
  select.value = asked;
  select.addEventListener("change", show);
  show();
}

// Moving the focus adds no step to the history, so Back still leaves the page.
function skipToContent(event) {
  event.preventDefault();
  Object.assign(document.getElementById("main"), { tabIndex: -1 }).focus();
}

addEventListener("DOMContentLoaded", () => {
  document.querySelector(".skip").addEventListener("click", skipToContent);
  document.querySelectorAll(".copyable").forEach(addCopyButton);
  const table = document.querySelector("table.matrix");
  if (table) filterMatrix(table, document.querySelector("form.filters"));
  document.querySelectorAll("#release select").forEach(filterKnownBugs);
});
