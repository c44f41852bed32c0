"use strict";
// The whole state is the list of answers so far. Users' text goes into the page only as text.
const chart = JSON.parse(document.getElementById("chart").textContent);
const [now, trail, back, again] = ["now", "trail", "back", "again"].map((id) => document.getElementById(id));
const NO_ANSWER = -1;
const NO_FIT = -2; // An answer that is none of the variable's.
let given = []; // Each is {name, at, shown}, where `at` is the position of the answer.

function add(parent, tag, text = "", properties = {}) {
  const element = Object.assign(document.createElement(tag), { textContent: text }, properties);
  parent.append(element);
  return element;
}

const titleOf = (name) => chart.variables[name].title ?? name;
const answerTo = (name) => given.find((each) => each.name === name);

// Where the answers lead: {ask}, {decide} or {rest}.
function position() {
  let lead = { go: 0 };
  while ("go" in lead) {
    const step = chart.steps[lead.go];
    const answer = answerTo(step.ask);
    if (!answer) return { ask: step.ask };
    lead = answer.at < 0 ? step.blank : step.answers[answer.at];
  }
  return lead.rest && chart.score ? finishTheScore() : lead;
}

// An item with no answer may have any of its points.
function finishTheScore() {
  const tests = chart.promise.costs.flatMap((each) => each.test);
  const items = Object.keys(chart.score.points);
  const open = [...tests, ...items].find((name) => items.includes(name) && !answerTo(name));
  if (open !== undefined) return { ask: open };
  if (items.some((name) => answerTo(name).at === NO_FIT)) return { rest: true };
  const bands = Object.entries(chart.score.bands).sort((a, b) => (b[1] ?? -1e308) - (a[1] ?? -1e308));
  const [least, most] = [Math.min, Math.max].map((pick) =>
    items.reduce((total, name) => {
      const points = chart.score.points[name];
      return total + (points[answerTo(name).at] ?? pick(...points));
    }, 0),
  );
  const bandOf = (total) => bands.find(([, bound]) => bound === null || total + chart.tie >= bound)[0];
  return bandOf(least) === bandOf(most) ? { decide: bandOf(least) } : { rest: true };
}

function give(name, at, shown) {
  given.push({ name, at, shown });
  draw();
}

// "1,500" could be 1.5 or 1500, so it is no number.
function numberIn(text) {
  const isNumber = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(text) && !/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text);
  return isNumber ? Number(text.replace(",", ".")) : NaN;
}

function askForNumber(name, answers) {
  const input = add(now, "input", "", { autocomplete: "off", placeholder: "A number" });
  input.inputMode = chart.signed.includes(name) ? "text" : "decimal";
  input.setAttribute("aria-label", titleOf(name));
  const complaint = add(now, "p");
  complaint.setAttribute("role", "alert");
  const take = () => {
    const text = input.value.trim().replace("−", "-");
    const number = numberIn(text);
    if (!Number.isFinite(number)) {
      complaint.textContent = "Type a number such as 1250 or 7.5, with no unit and no mark between the thousands.";
      return;
    }
    const holds = (each) => "low" in each && (each.low ?? -Infinity) <= number && number < (each.high ?? Infinity);
    const at = answers.findIndex(holds);
    if (chart.gaps[name].includes(number)) give(name, NO_ANSWER, `${text}, which stands for no answer`);
    else if (at < 0) give(name, NO_FIT, `${text}, which fits no answer`);
    else give(name, at, text);
  };
  input.addEventListener("keydown", (event) => event.key === "Enter" && (event.preventDefault(), take()));
  add(now, "button", "Next", { onclick: take });
  return input;
}

function ask(name) {
  const answers = chart.variables[name].answers;
  const input = answers.some((each) => "low" in each) ? askForNumber(name, answers) : null;
  answers.forEach((answer, at) => {
    const label = chart.labels[name][at];
    if (!("low" in answer)) add(now, "button", label, { onclick: () => give(name, at, label) });
  });
  const quiet = (label, at, shown) => add(now, "button", label, { onclick: () => give(name, at, shown), className: "quiet" });
  if (!input) quiet("None of these", NO_FIT, "none of the answers");
  quiet("Cannot be had", NO_ANSWER, "no answer");
  return input;
}

function sayWhatIsLeft() {
  const left = chart.promise.costs.map((each) => each.test).filter((test) => !test.every(answerTo));
  add(now, "p", left.length ? "Take all the remaining tests, and decide by the full rule." : "Decide by the full rule.");
  const list = add(now, "ul");
  for (const test of left) add(list, "li", test.map(titleOf).join(" + "));
}

function draw() {
  const lead = position();
  now.replaceChildren();
  trail.replaceChildren();
  const ending = "decide" in lead ? `Decision: ${lead.decide}` : "These answers do not settle it";
  const heading = add(now, "h2", "ask" in lead ? titleOf(lead.ask) : ending, { tabIndex: -1 });
  const input = "ask" in lead ? ask(lead.ask) : null;
  if (lead.rest) sayWhatIsLeft();
  back.disabled = again.disabled = !given.length;
  if (given.length) {
    add(trail, "p", "ask" in lead ? "The answers so far:" : "The answers that led to this:");
    const list = add(trail, "ol");
    for (const { name, shown } of given) add(list, "li", `${titleOf(name)}: ${shown}`);
  }
  (input ?? heading).focus();
}

back.onclick = () => (given.pop(), draw());
again.onclick = () => ((given = []), draw());
document.body.className = "asking";
document.getElementById("ask").hidden = false;
draw();
