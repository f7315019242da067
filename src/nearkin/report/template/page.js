// Draws the figures, and answers clicks on the map. Text only ever goes into text nodes, never into markup.
"use strict";

const { figures, map } = JSON.parse(document.getElementById("data").textContent);
const CLEAR = "rgba(0,0,0,0)";
const colours = new Map(map.colours);
const section = document.getElementById("map");
const plot = section.querySelector("[data-figure]");
const picker = section.querySelector("select");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function painted(made, style) {
  Object.assign(made.style, style);
  return made;
}

function share([name, amount, colour]) {
  const bar = colour ? [element("div", "track", painted(element("div"), { width: amount, background: colour }))] : [];
  return element("div", "share", element("span", "", name), element("b", "", amount), ...bar);
}

function line(className, place, ...measures) {
  const cells = map.rows[place].map((text) => element("td", "", text));
  const colour = colours.get(map.rows[place][map.target]);
  if (colour) cells[map.target].prepend(painted(element("span", "swatch"), { background: colour }));
  if (className === "own") cells[0].replaceChildren("This row");
  cells.splice(map.target + 1, 0, ...measures.map((text) => element("td", "", text)));
  return element("tr", className, ...cells);
}

function showVote(place, card) {
  const dot = map.dots[place];
  const header = [...map.header];
  header.splice(map.target + 1, 0, "Vote", "Distance");
  const voters = dot.voters.map(([voter, distance, weight]) => line("voter", voter, weight, distance));
  const table = element(
    "table",
    "",
    element("thead", "", element("tr", "", ...header.map((name) => element("th", "", name)))),
    element("tbody", "", line("own", place, "", ""), ...voters),
  );
  card.querySelector(".tally").replaceChildren(element("h4", "", "Its neighbours' vote"), ...dot.tally.map(share));
  card.querySelector(".voters").replaceChildren(element("p", "aside", dot.caption), element("div", "scroll", table));
}

function markOnMap(place) {
  const own = map.spots[place];
  const voters = map.dots[place].voters.map(([voter]) => map.spots[voter]);
  const marks = {
    reach: map.outlines ? map.outlines[place] : [],
    links: voters.flatMap((spot) => [own, spot, [null, null]]),
    voters,
    chosen: [own],
  };
  const trace = (name) => plot.data.find((one) => one.meta === name);
  for (const [name, spots] of Object.entries(marks)) {
    Object.assign(trace(name), { x: spots.map(([x]) => x), y: spots.map(([, y]) => y) });
  }
  // A voter that the sample left out has no dot of its own to show its class.
  trace("voters").marker.color = map.dots[place].voters.map(([at]) => colours.get(map.rows[at][map.target]) ?? CLEAR);
  Plotly.redraw(plot); // Plotly.restyle would turn an axis of dates into one of numbers
}

function choose(place) {
  const [before, answer, after] = map.dots[place].says;
  picker.value = place;
  section.querySelector(".says").replaceChildren(before, element("strong", "", answer), after);
  showVote(place, section);
  markOnMap(place);
}

function fillPicker() {
  const option = (place) => new Option(`Row ${map.rows[place].slice(0, map.target).join(" · ")}`, place);
  const places = map.dots.map((_, place) => place);
  const known = places.slice(map.asked).sort((one, other) => map.rows[one][0] - map.rows[other][0]);
  for (const [label, group] of [[picker.dataset.asked, places.slice(0, map.asked)], ["Known rows", known]]) {
    if (group.length) picker.append(Object.assign(element("optgroup", "", ...group.map(option)), { label }));
  }
  picker.addEventListener("change", () => choose(Number(picker.value)));
}

async function start() {
  for (const card of document.querySelectorAll("[data-dot]")) showVote(Number(card.dataset.dot), card);
  fillPicker();
  // The buttons are listed, so that none of Plotly's can send a figure anywhere.
  const modeBarButtons = [["toImage", "pan2d", "zoom2d", "autoScale2d", "resetScale2d"]];
  const config = { responsive: true, displaylogo: false, showTips: false, modeBarButtons };
  for (const holder of document.querySelectorAll("[data-figure]")) {
    await Plotly.newPlot(holder, { ...figures[holder.dataset.figure], config });
  }
  plot.on("plotly_click", ({ points }) => choose(points[0].customdata));
  choose(0);
  document.body.dataset.ready = "true";
}

start();
