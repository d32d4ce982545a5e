"use strict";

const byId = (id) => document.getElementById(id);
const runs = JSON.parse(byId("runs").textContent);
const COLOURS = ["#e8590c", "#1c7ed6", "#2f9e44", "#9c36b5", "#f2b705", "#0c8599", "#c2255c", "#868e96", "#5c3d2e"];

const distinct = (values) => [...new Set(values)];
const configurations = distinct(runs.flatMap((run) => run.results.map((result) => result.configuration)));
const colourOf = (configuration) => COLOURS[configurations.indexOf(configuration) % COLOURS.length];
const figure = (value) => (value === null ? "–" : String(Number(value.toPrecision(value < 1000 ? 3 : 4))));
const percent = (share) => `${Math.round(100 * share)}%`;
// Plotly reads tags in its labels.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function element(tag, content, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[content].flat());
  return made;
}

function fillTable(id, headings, rows) {
  const row = (tag, cells) => element("tr", cells.map((cell) => (cell instanceof Node ? cell : element(tag, cell))));
  byId(id).replaceChildren(row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function draw(id, traces, layout, whenEmpty) {
  Plotly.purge(id);
  byId(id).replaceChildren();
  if (traces.length === 0) return byId(id).append(element("p", whenEmpty, { className: "note" }));
  const common = { height: 260, margin: { l: 10, r: 10, t: 10, b: 10 }, font: { family: "system-ui, sans-serif" } };
  for (const axis of ["xaxis", "yaxis"]) layout[axis] = { automargin: true, ...layout[axis] };
  const legend = { orientation: "h", y: 1, yanchor: "bottom" };
  Plotly.newPlot(id, traces, { ...common, legend, showlegend: true, ...layout }, { responsive: true, displayModeBar: false });
}

function barsByModel(name, colour, rows, value, more = {}) {
  const x = rows.map((row) => literal(row.model));
  return { type: "bar", name: literal(name), x, y: rows.map(value), marker: { color: colour }, ...more };
}

function showMachine(run) {
  const facts = [run.machine_kind, ...Object.entries(run.versions).map((pair) => pair.join(" "))];
  if (run.git_commit) facts.push(`commit ${run.git_commit.slice(0, 12)}`);
  if (run.branch) facts.push(`branch ${run.branch}`);
  if (!run.finished) facts.push("cut short");
  byId("machine").replaceChildren(facts.join(" · "));
  if (/^https?:\/\//.test(run.build_url)) byId("machine").append(" · ", element("a", "build", { href: run.build_url }));
}

function showStatus({ results }) {
  const columns = distinct(results.map((result) => result.configuration));
  const cell = (model, configuration) => {
    const result = results.find((each) => each.model === model && each.configuration === configuration);
    if (!result) return "";
    if (result.failure) return element("td", "failed", { className: "failed", title: result.failure });
    const latency = result.p50_ms === null ? `${figure(result.device_ms)} ms on the device` : `${figure(result.p50_ms)} ms`;
    return element("td", latency, { className: "passed" });
  };
  const models = distinct(results.map((result) => result.model));
  fillTable("status", ["", ...columns], models.map((model) => [model, ...columns.map((each) => cell(model, each))]));

  const failed = results.filter((result) => result.failure).sort((a, b) => b.is_new_failure - a.is_new_failure);
  const fresh = failed.filter((result) => result.is_new_failure).length;
  byId("totals").textContent = `${results.length - failed.length} passed, ${failed.length} failed, ${fresh} new`;
  const item = (result) => {
    const mark = result.is_new_failure ? element("span", "New: ", { className: "new" }) : "";
    return element("li", [mark, `${result.model}, ${result.configuration}: ${result.failure}`]);
  };
  byId("failures").replaceChildren(...failed.map(item));
}

function showSpeedUps({ speed_ups: pairs }) {
  const nameOf = (pair) => `${pair.ours} over ${pair.peer}`;
  const traces = distinct(pairs.map(nameOf)).map((name, index) =>
    barsByModel(name, COLOURS[index % COLOURS.length], pairs.filter((pair) => nameOf(pair) === name), (pair) => pair.ratio, {
      texttemplate: "%{y:.2f}×",
      textposition: "outside",
      cliponaxis: false,
    }),
  );
  const parity = { type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { dash: "dot", width: 1 } };
  const layout = { shapes: [parity], xaxis: { type: "category" }, yaxis: { ticksuffix: "×" } };
  draw("speed-ups", traces, layout, "No peer ran on the same device in the same precision.");
}

function showMemory({ results }) {
  const traces = configurations.flatMap((configuration) =>
    ["host", "device"].flatMap((place) => {
      const rows = results.filter((result) => result.configuration === configuration && result[`${place}_mib`] !== null);
      const marker = { color: colourOf(configuration), pattern: { shape: place === "device" ? "/" : "" } };
      return rows.length ? barsByModel(`${configuration}, ${place}`, null, rows, (row) => row[`${place}_mib`], { marker }) : [];
    }),
  );
  draw("memory", traces, { xaxis: { type: "category" }, yaxis: { ticksuffix: " MiB" } }, "No memory was measured.");
}

function showLatency(alike) {
  const traces = configurations.flatMap((configuration) => {
    const points = alike.flatMap((run) =>
      run.results
        .filter((result) => result.configuration === configuration)
        .map((result) => ({ run, result, ms: result.p50_ms ?? result.device_ms })),
    );
    if (points.every((point) => point.ms === null)) return [];
    return {
      name: literal(configuration) + (points.some((point) => point.result.p50_ms) ? "" : ", on the device"),
      mode: "lines+markers",
      x: points.map((point) => point.run.started.slice(0, 23)),
      y: points.map((point) => point.ms),
      text: points.map(({ run }) => literal(run.git_commit?.slice(0, 12) ?? run.id)),
      line: { color: colourOf(configuration) },
    };
  });
  const xaxis = { type: "date", tickformat: "%H:%M\n%e %b %Y", nticks: 6 };
  draw("latency", traces, { xaxis, yaxis: { rangemode: "tozero", ticksuffix: " ms" } }, "It has not passed yet.");
}

function showTimeline(alike) {
  const results = alike.flatMap((run) => run.results);
  const kernels = results.flatMap((result) => {
    let end = 0;
    return result.kernels.map((kernel) => {
      const start = end;
      end += kernel.microseconds / 1e3;
      return { ...kernel, start, kind: kernel.name.split("+")[0], lane: result.configuration };
    });
  });
  const timeOf = (kind) => kernels.reduce((sum, kernel) => sum + (kernel.kind === kind ? kernel.microseconds : 0), 0);
  const kinds = distinct(kernels.map((kernel) => kernel.kind)).sort((a, b) => timeOf(b) - timeOf(a));
  const named = kinds.slice(0, COLOURS.length - 1);
  const traces = distinct(kinds.map((kind) => (named.includes(kind) ? kind : "others"))).map((kind, index) => {
    const own = kernels.filter((kernel) => (named.includes(kernel.kind) ? kernel.kind : "others") === kind);
    const describe = (kernel) => [kernel.name, `${figure(kernel.microseconds)} µs on ${kernel.provider}`, ...kernel.nodes.slice(0, 6)];
    return {
      type: "bar",
      orientation: "h",
      name: literal(kind),
      y: own.map((kernel) => literal(kernel.lane)),
      base: own.map((kernel) => kernel.start),
      x: own.map((kernel) => kernel.microseconds / 1e3),
      hovertext: own.map((kernel) => describe(kernel).map(literal).join("<br>")),
      hoverinfo: "text",
      marker: { color: COLOURS[index], line: { color: "white", width: 0.5 } },
    };
  });
  const lanes = distinct(kernels.map((kernel) => literal(kernel.lane)));
  const yaxis = { type: "category", categoryarray: lanes, autorange: "reversed" };
  const layout = { barmode: "overlay", height: 80 + 36 * lanes.length, xaxis: { ticksuffix: " ms" }, yaxis };
  draw("timeline", traces, layout, "No kernel was profiled.");
}

function showDetails({ results }) {
  const columns = {
    "p50 ms": "p50_ms", "p90 ms": "p90_ms", "p99 ms": "p99_ms", "device ms": "device_ms", "calls/s": "calls_per_second",
    "cold load s": "cold_load_s", "warm load s": "warm_load_s", "host MiB": "host_mib", "device MiB": "device_mib",
  };
  const share = ([provider, { nodes, time }]) => `${provider.replace("ExecutionProvider", "")} ${percent(nodes)}, ${percent(time)}`;
  const row = (result) => [
    element("td", result.model, { title: result.inputs ?? "" }),
    result.model_group,
    result.configuration,
    result.error?.toExponential(1) ?? "–",
    ...Object.values(columns).map((key) => figure(result[key])),
    Object.entries(result.providers).map(share).join("; "),
  ];
  const headings = ["model", "group", "configuration", "error", ...Object.keys(columns), "share of nodes, time"];
  fillTable("details", headings, results.map(row));
}

function showModel() {
  const [model, device] = [byId("model").value, byId("device").value];
  const alike = runs
    .filter((run) => run.machine_kind === runs[byId("run").value].machine_kind)
    .map((run) => ({ ...run, results: run.results.filter((each) => each.model === model && each.device === device) }));
  byId("timeline-title").textContent = `Latest kernels of ${model} on the ${device.toUpperCase()}`;
  showLatency(alike);
  showTimeline(alike);
}

function offer(id, values) {
  const chosen = byId(id).value;
  byId(id).replaceChildren(...distinct(values).map((value) => new Option(value, value, false, value === chosen)));
}

function showRun() {
  const run = runs[byId("run").value];
  offer("model", run.results.map((result) => result.model));
  offer("device", run.results.map((result) => result.device).sort().reverse());
  for (const show of [showMachine, showStatus, showSpeedUps, showMemory, showDetails, showModel]) show(run);
}

const label = (run) => `${run.started.slice(0, 16).replace("T", " ")} UTC · ${run.machine_kind}`;
byId("run").append(...runs.map((run, index) => new Option(label(run), index)).reverse());
byId("run").onchange = showRun;
byId("model").onchange = byId("device").onchange = showModel;
showRun();
