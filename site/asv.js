// Runs in asv's pages. It feeds them from data.js, so that they need no server, and gives stacks for hashes.
"use strict";

const index = JSON.parse(published["index.json"]);

// asv asks for a graph on every machine and branch, whether or not there is one.
$.ajaxTransport("json", ({ url }) => ({
  send(_headers, complete) {
    const text = published[decodeURIComponent(url.split("?")[0])];
    setTimeout(() => (text ? complete(200, "success", { text }) : complete(404, "not found")));
  },
  abort() {},
}));

// asv opens a graph on the first branch, which may not have that case.
function chooseBranch() {
  const [name, query] = location.hash.replace(/^#\/?/, "").split("?");
  const asked = new URLSearchParams(query);
  if (!index.benchmarks[name] || asked.has("branch")) return;
  const having = index.graph_param_list.filter(
    ({ branch, machine }) => published[`graphs/branch-${branch}/machine-${machine}/${name}.json`],
  );
  asked.set("branch", index.params.branch.find((branch) => having.some((params) => params.branch === branch)));
  history.replaceState(null, "", `#${name}?${asked}`);
}
addEventListener("hashchange", chooseBranch);
chooseBranch();

// asv writes the range that is shown into an input, as hashes.
addEventListener("DOMContentLoaded", () => {
  const box = Object.assign(document.createElement("div"), { id: "range" });
  Object.defineProperty(box, "value", { set: (text) => (box.textContent = renamed(text.replace("..", " to "))) });
  document.getElementById("range").replaceWith(box);
  for (const panel of document.querySelectorAll(".asv-navigation")) panel.tabIndex = 0; // so that keys can scroll it
});

const { changes, pages, labels } = JSON.parse(published["layerlab.json"]);
const asked = () => new URLSearchParams(location.hash.split("?")[1]);

// A click on a point opens that case on that stack.
const openWindow = window.open;
window.open = (address, target) => {
  const name = location.hash.replace(/^#\/?/, "").split("?")[0];
  const hash = Object.keys(pages).find((key) => key.startsWith(address.split("commit=")[1]));
  const having = (pages[hash] ?? []).filter(({ machine }) => Object.keys(published).some((path) => path.endsWith(`/machine-${machine}/${name}.json`)));
  const found = having.find(({ machine }) => asked().getAll("machine").includes(machine)) ?? having[0];
  return openWindow(found ? `../site/${found.page.replace("/ID.", `/${name.split("_").at(-1)}.`)}` : address, target);
};

const plot = $.plot;
$.plot = Object.assign((place, graphs, options) => {
  if (options.xaxis?.axisLabel === "commits") options.xaxis.axisLabel = asked().get("branch") === "over time" ? "runs" : "stacks";
  if (options.xaxis?.axisLabel === "commit date") options.xaxis.axisLabel = "date of the run";
  if ($(place).hasClass("benchmark-plot")) options.series.points = { show: true, radius: 2 }; // a lone point has no line
  setTimeout(thinLabels);
  return plot(place, graphs, options);
}, plot);

function thinLabels() {
  const labels = [...document.querySelectorAll("#main-graph > div:not([class])")];
  let free = -Infinity;
  for (const label of labels.sort((a, b) => parseFloat(a.style.left) - parseFloat(b.style.left))) {
    label.hidden = parseFloat(label.style.left) < free;
    if (!label.hidden) free = parseFloat(label.style.left) + 16;
  }
}

// asv would work out ratios of its own, and knows no fix. So this page is the report's.
function showRegressions() {
  const body = $("#regressions-body").empty();
  const worse = changes.filter((change) => change.is_worse);
  [...new Set(worse.map((change) => change.branch))].forEach((branch, number) => {
    const heads = ["Benchmark", "Stacks", "Change", "Before", "After", "Current"].map((text) => $("<th>").text(text));
    const rows = worse
      .filter((change) => change.branch === branch)
      .map(({ title, address, machine, versions, change, values }) =>
        $("<tr>").append(
          $("<td>").append($("<a>").attr("href", address).text(title), $("<small>").text(machine)),
          [versions, change, ...values].map((text) => $("<td>").text(text)),
        ),
      );
    const table = $('<table class="table">').append($("<thead>").append($("<tr>").append(heads)), $("<tbody>").append(rows));
    body.append($("<h2>").text(branch), $('<div class="table-responsive" tabindex="0">').attr("id", `regression-div-${number}`).append(table));
  });
  body.append(worse.length ? '<p><a href="regressions.xml">Feed</a></p>' : "<p>No regression is confirmed.</p>");
  $("#title").text("Regressions");
  $("#regressions-display").show();
}
$(() => $.asv.register_page("regressions", showRegressions));

// The list of benchmarks gives the latest confirmed change, by the report's ratio.
function correctList() {
  const chosen = (key) => $(`#summarylist-navigation .active`).toArray().some((button) => button.textContent === key);
  for (const row of document.querySelectorAll("#summarylist-body table:not([style*=none]) tbody tr")) {
    const [name] = row.querySelector("a").hash.replace(/^#\/?/, "").split("?");
    const own = changes.filter((one) => one.name === name && chosen(one.branch) && chosen(one.machine));
    const link = row.querySelector("td.change a");
    const text = own.sort((a, b) => a.at - b.at).at(-1)?.change;
    if (link && text && link.textContent !== text) link.textContent = text;
  }
}
addEventListener("DOMContentLoaded", () =>
  new MutationObserver(correctList).observe(document.getElementById("summarylist-body"), { childList: true }),
);

// The labels are plain text, while the tags in index.json are escaped for asv.
const names = new Map(Object.entries(labels).map(([hash, label]) => [hash.slice(0, index.hash_length), label]));
const renamed = (text) =>
  text
    .replace(/\b[0-9a-f]{8}\b/g, (hash) => names.get(hash) ?? hash)
    .replace(/^([01])\.00 failing \(1\) or passing \(0\)/, (_, fails) => (fails === "1" ? "fails" : "passes"))
    .replace(/^\s*commits\s*$/, "stacks")
    .replace(/^Commit$/, "Stacks");

function rename(node) {
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  for (let text = node; text; text = walker.nextNode()) {
    if (text.nodeType === Node.TEXT_NODE && renamed(text.data) !== text.data) text.data = renamed(text.data);
  }
}
new MutationObserver((changes) => changes.forEach((change) => change.addedNodes.forEach(rename))).observe(
  document.documentElement,
  { childList: true, subtree: true },
);
