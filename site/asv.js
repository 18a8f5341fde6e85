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

addEventListener("DOMContentLoaded", () => $("#range").attr("aria-label", "The range that is shown"));

const names = new Map(
  Object.entries(index.tags).map(([label, place]) => [index.revision_to_hash[place].slice(0, index.hash_length), label]),
);
const renamed = (text) =>
  text
    .replace(/\b[0-9a-f]{8}\b/g, (hash) => names.get(hash) ?? hash)
    .replace(/^Infinityx$/, "broke")
    .replace(/^([01])\.00 failing \(1\).*/, (_, fails) => (fails === "1" ? "fails" : "passes"))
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
