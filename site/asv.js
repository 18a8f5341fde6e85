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

const shownName = () => decodeURIComponent(location.hash.replace(/^#\/?/, "").split("?")[0]);
const asked = () => new URLSearchParams(location.hash.split("?")[1]);
const linesOf = (name) =>
  index.graph_param_list.filter(({ branch, machine }) => published[`graphs/branch-${branch}/machine-${machine}/${name}.json`]);

// asv opens a graph on the first branch, and keeps the machines when the branch changes. Neither may have that case.
function chooseBranch() {
  const [name, query] = [shownName(), asked()];
  const lines = linesOf(name);
  if (!index.benchmarks[name] || !lines.length) return;
  if (!lines.some(({ branch }) => query.getAll("branch").includes(branch))) {
    query.set("branch", index.params.branch.find((branch) => lines.some((line) => line.branch === branch)));
  }
  for (const branch of query.has("machine") ? query.getAll("branch") : []) {
    const machines = lines.filter((line) => line.branch === branch).map((line) => line.machine);
    if (!machines.some((machine) => query.getAll("machine").includes(machine))) {
      machines.forEach((machine) => query.append("machine", machine));
    }
  }
  history.replaceState(null, "", `#${name}?${String(query).replaceAll("+", "%20")}`);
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

const { changes, pages, labels, failing } = JSON.parse(published["layerlab.json"]);

// A click on a point opens that case on that stack. asv's own handler knows no machine, and ignores a second click.
const openWindow = window.open;
window.open = () => null;
function openPoint(_event, _position, point) {
  if (!point || $(".popover:visible").length) return; // that click picks a reference point
  const [name, x, query] = [shownName(), point.datapoint[0], asked()];
  const byDate = query.get("x-axis-scale") === "date";
  const revisions = byDate ? Object.keys(index.revision_to_date).filter((key) => index.revision_to_date[key] === x) : [x];
  const machines = linesOf(name)
    .map(({ machine }) => machine)
    .filter((machine) => !query.has("machine") || query.getAll("machine").includes(machine));
  const places = revisions.flatMap((revision) => pages[index.revision_to_hash[revision]] ?? []);
  const having = places.filter(({ machine }) => machines.includes(machine));
  const found = having.find(({ machine }) => point.series.label?.includes(machine)) ?? having[0];
  if (found) openWindow(`../site/${found.page.replace("/ID.", `/${name.split("_").at(-1)}.`)}`, "_blank");
}
addEventListener("DOMContentLoaded", () => $("#main-graph").on("plotclick", openPoint));

const FAILING = { 0: "passes", 1: "fails" };
const isPassFail = (name) => /\.track_(build_)?failing_/.test(name ?? "");

const plot = $.plot;
$.plot = Object.assign((place, graphs, options) => {
  const [isMain, isThumbnail] = [$(place).is("#main-graph"), $(place).hasClass("benchmark-plot")];
  if (options.xaxis?.axisLabel === "commits") options.xaxis.axisLabel = asked().get("branch") === "over time" ? "runs" : "stacks";
  if (options.xaxis?.axisLabel === "commit date") options.xaxis.axisLabel = "date of the run";
  if (isThumbnail) options.series.points = { show: true, radius: 2 }; // a lone point has no line
  if (isMain) addMargins(options.xaxis, graphs);
  const name = isThumbnail ? $(place).closest("a").attr("href") : $(place).is("#main-graph, #overview") ? shownName() : "";
  if (isPassFail(name) && !options.yaxis.transform) {
    // Scaled to its own values, a case that always fails would look like one that always passes.
    Object.assign(options.yaxis, { min: -0.15, max: 1.15 });
    if (isMain) Object.assign(options.yaxis, { ticks: Object.entries(FAILING), axisLabel: "" });
  }
  if (isMain) setTimeout(tidyGraph);
  return plot(place, graphs, options);
}, plot);

// flot ignores the pointer beyond the ends of the axis, where half of the first and the last point would lie.
function addMargins(axis, graphs) {
  const places = graphs.flatMap(({ data }) => data.map(([x]) => x));
  if (axis.mode === "time") axis.autoscaleMargin = 0.04;
  else if (!axis.transform && axis.min === undefined && places.length) {
    Object.assign(axis, { min: Math.min(...places) - 0.45, max: Math.max(...places) + 0.45 });
  }
}

function tidyGraph() {
  const name = shownName();
  if (!index.benchmarks[name]) return;
  $("#title").html(index.benchmarks[name].pretty_name); // index.json holds it escaped
  $("#graph-display").attr("data-name", $("#title").text()); // a phone's bar has no room for the title
  const offered = linesOf(name).flatMap(({ branch, machine }) => (asked().getAll("branch").includes(branch) ? [branch, machine] : [branch]));
  for (const button of $("#graphdisplay-state-params .btn")) button.style.display = offered.includes(button.textContent) ? "" : "none";
  thinLabels();
}

function thinLabels() {
  const labels = [...document.querySelectorAll("#main-graph > div:not([class])")];
  let free = -Infinity;
  for (const label of labels.sort((a, b) => parseFloat(a.style.left) - parseFloat(b.style.left))) {
    label.textContent = label.textContent.replace(`${asked().get("branch")}/`, ""); // a stack that two series share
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

// The list of benchmarks gives the latest confirmed change by the report's ratio and versions, and no outdated value.
function correctList() {
  const chosen = (key) => $(`#summarylist-navigation .active`).toArray().some((button) => button.textContent === key);
  const isShown = ({ branch, machine }) => chosen(machine) && (index.params.branch.length < 2 || chosen(branch));
  for (const row of document.querySelectorAll("#summarylist-body table:not([style*=none]) tbody tr")) {
    const [name] = row.querySelector("a").hash.replace(/^#\/?/, "").split("?");
    const ofRow = (listed) => listed.filter((one) => one.name === name && isShown(one));
    const latest = ofRow(changes).sort((a, b) => a.at - b.at).at(-1);
    if (latest) {
      $(row).find("td.change a").text(latest.change);
      $(row).find("td.change").toggleClass("positive-change", latest.is_worse).toggleClass("negative-change", !latest.is_worse);
      $(row).find("td.change-date").text(latest.versions);
    }
    for (const { state } of ofRow(failing)) $(row).find("td.value").text(state);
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
    .replace(/^([\d.]+) failing \(1\) or passing \(0\)/, (_, value) => FAILING[Number(value)] ?? "fails, less badly than later")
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
