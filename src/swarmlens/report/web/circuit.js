// What the scenes of circuit games share: who believed what at each moment, the agents, their talk and the shares.
"use strict";

/** A played circuit. A moment is a step of gossip, or the reports or the decisions of a round. */
SwarmLens.Circuit = class {
  constructor(data) {
    Object.assign(this, data);
    this.gossip = this.kindOf(0) === "probe";
    this.step = new Int32Array(this.agent.length);
    this.stops = [];
    this.step[0] = this.rise[0];
    for (let node = 1; node < this.step.length; node++) {
      this.step[node] = this.step[node - 1] + this.rise[node];
      if (this.rise[node] || (!this.gossip && this.kind[node] !== this.kind[node - 1])) this.stops.push(node);
    }
    this.last = this.stops.push(this.step.length) - 1;
    this.seats = this.agent.reduce((most, agent) => Math.max(most, agent), 0) + 1;
    this.managed = this.judges < this.seats;
    this.agents = this.seats - this.managed;
    this.radius = this.agents <= 16 ? 13 : this.agents <= 40 ? 11 : this.agents <= 130 ? 7.5 : 5.5;
  }

  kindOf(node) { return this.kinds[this.kind[node]]; }
  label(node) { return this.answers[node * this.width]; }
  said(node) { return [...this.answers.subarray(node * this.width, (node + 1) * this.width)].filter((label) => label >= 0); }
  place(node) { return [this.agent[node], this.kindOf(node), this.step[node]]; }
  nodeAt([agent, kind, step]) { return this.step.findIndex((at, node) => at === step && this.agent[node] === agent && this.kindOf(node) === kind); }
  round(moment) { return this.gossip ? moment / this.agents : moment && this.step[this.stops[moment] - 1] - (moment % 2 ? 0 : 0.5); }
  momentOf(node) { return this.stops.findIndex((stop) => stop > node); }

  read(node, what) {
    const start = this[what].start[node], nodes = [...this.tape.subarray(start, start + this[what].length[node])];
    return what === "reports" ? nodes.filter((read) => this.agent[read] !== this.agent[node]) : nodes;
  }

  /** The label that a node's agent gave up there, or -1 if it did not change its mind. An invalid answer changes nothing. */
  abandoned(node) {
    if (!this.earlier) {
      const held = new Int32Array(this.seats).fill(-1);
      this.earlier = Int32Array.from(this.agent, (agent, at) => {
        const before = held[agent];
        if (this.label(at) >= 0) held[agent] = this.label(at);
        return before;
      });
    }
    return this.label(node) >= 0 && this.label(node) !== this.earlier[node] ? this.earlier[node] : -1;
  }

  /** Each agent's latest answer by the end of a moment, as a node, or -1. */
  latest(moment) {
    const nodes = new Int32Array(this.seats).fill(-1);
    for (let node = this.stops[moment] - 1, left = this.seats; node >= 0 && left; node--) {
      if (nodes[this.agent[node]] < 0) [nodes[this.agent[node]], left] = [node, left - 1];
    }
    return nodes;
  }

  /** Each poll's round with the share of each label, after the first guesses if no poll took those. As in the
   * measures, adversaries and committed agents are left out, unless nobody else is polled. */
  polls(labels, adversaries) {
    const committed = Object.keys(this.planted).filter((node) => this.planted[node].fixed.length).map((node) => this.agent[node]);
    const turned = new Set([...adversaries, ...committed]);
    const shares = (start, stop) => {
      const held = new Array(labels).fill(0);
      const honest = turned.size ? this.agent.slice(start, stop).filter((agent) => !turned.has(agent)).length : 0;
      for (let node = start; node < stop; node++) {
        if (this.label(node) >= 0 && !(honest && turned.has(this.agent[node]))) held[this.label(node)] += 1 / (honest || stop - start);
      }
      return held;
    };
    const polls = this.pollRounds.map((round, poll) => ({ round, shares: shares(this.pollEnds[poll] - this.judges, this.pollEnds[poll]) }));
    return this.gossip ? polls : [{ round: 0, shares: shares(0, this.agents) }, ...polls];
  }
};

/**
 * A whole scene. `look` has: `names` of the labels; `style(label)`, a colour and whether the marker is round; the labels
 * that are `charted`; a `canvas` to draw on, with `where(agent)` on it; `note(node)`; `agreed(shares, winner)`, which
 * tells whether a poll is a consensus; and optionally `seen(agent)`, `caption` and `drawn(beliefs, speakers)`.
 */
SwarmLens.circuitScene = (stage, circuit, other, shell, look) => {
  const { html, svg, fill, quote } = SwarmLens;
  const MOST_DRAWN = 500, MOST_ENTRIES = 60, TRAIL = 4, MOST_FLIGHTS = 64, MOST_BROADCASTING = 16;
  const { agents, seats, managed, gossip, radius } = circuit;
  const who = (agent) => (agent === agents ? "the manager" : `agent ${agent}`);
  const nameOf = (label) => look.names[label] ?? "no valid answer";
  const styleOf = (label) => (label < 0 ? { colour: "#1b2430" } : look.style(label));
  const tint = (label) => ({ style: `--colour: ${styleOf(label).colour}` });
  const named = (label) => html("span", html("span.swatch", tint(label), styleOf(label).round && { class: "round" }), html("bdi", nameOf(label)));
  const spoken = (labels) => (labels.length ? labels : [-1]).map((label, at) => [at > 0 && " / ", named(label)]);
  const seekRound = (round) => shell.seek(gossip ? round * agents : 2 * round - 1);
  const polls = circuit.polls(look.names.length, shell.adversaries), settled = settling();

  /** The round from which every poll is a consensus, or null if the last is none. A manager has no group to agree with. */
  function settling() {
    const final = polls.at(-1).shares, winner = final.indexOf(Math.max(...final));
    return managed ? null : polls[polls.findLastIndex(({ shares }) => !look.agreed(shares, winner)) + 1]?.round ?? null;
  }

  /** Whether a node is a committed adversary's, and heard as it was said. */
  const isScript = (node) => shell.adversaries.includes(circuit.agent[node]) && circuit.planted[node]?.fixed.length > 0 && String(circuit.planted[node].fixed) === String(circuit.planted[node].labels);

  function entry(node, now) {
    const planted = circuit.planted[node], heard = planted && [planted.labels.length ? spoken(planted.labels) : "nothing", planted.note && quote(planted.note)];
    if (node >= circuit.step.length) return html("div.entry", html("span.tag.patch", "put in by the patch"), " ", heard);
    const kind = circuit.kindOf(node), note = isScript(node) ? planted.note : look.note(node), place = circuit.place(node), abandoned = circuit.abandoned(node);
    const verb = { message: `→ ${circuit.listener[node]}`, probe: "is polled", report: "reports", decision: "decides" }[kind];
    return html("button.entry", { "data-node": node, class: now && "now", onclick: () => shell.inspect(place) },
      html("span.who", `#${node} ${who(circuit.agent[node])} ${verb} `), html("b", spoken(circuit.said(node))), " ",
      abandoned >= 0 && html("span.tag.changed", "changed from ", html("bdi", nameOf(abandoned))), shell.tags(place), note && quote(note),
      planted && !isScript(node) && html("div", html("span.tag.patch", planted.fixed.length ? "set by the patch" : "patched: heard as"), " ", !planted.fixed.length && heard));
  }

  function about(place) {
    const node = circuit.nodeAt(place);
    if (node < 0) return null;
    const list = (title, nodes) => nodes.length > 0 && [html("h3", title), html("div.feed", nodes.slice(0, MOST_DRAWN).map((read) => entry(read)))];
    const details = [list("Answer", [node]), look.seen?.(place[0]), list("What it remembered, oldest first", circuit.read(node, "memory")), list("The reports that it read", circuit.read(node, "reports"))];
    const unasked = circuit.planted[node]?.fixed.length > 0 && `${isScript(node) ? "A committed adversary gave" : "The patch set"} this answer, so no question was asked.`;
    return { title: `#${node}: ${place[1]} of ${who(place[0])}, ${gossip ? "step" : "round"} ${place[2]}`, details, unasked };
  }

  function flight(node, to, age) {
    const heard = circuit.planted[node] ? circuit.planted[node].labels[0] : circuit.said(node)[0];
    const [[x, y], [u, v]] = [look.where(circuit.agent[node]), look.where(to)], length = Math.hypot(u - x, v - y);
    if (heard === undefined || length < 2 * radius) return null;
    const [cx, cy] = [(x + u) / 2 + (v - y) * 0.14, (y + v) / 2 - (u - x) * 0.14], last = Math.hypot(u - cx, v - cy);
    const [tx, ty] = [u - ((u - cx) / last) * (radius + 6), v - ((v - cy) / last) * (radius + 6)], d = `M${x} ${y}Q${cx} ${cy} ${tx} ${ty}`;
    return svg("g.flight", tint(heard), { opacity: 0.5 ** age }, !age && svg("path.halo", { d }), svg("path", { d }),
      svg("path.head", { d: "M5 0L-7 -6V6z", transform: `translate(${tx} ${ty}) rotate(${(Math.atan2(v - cy, u - cx) * 180) / Math.PI})` }),
      !age && svg("circle", { r: 6, style: `offset-path: path("${d}")` }));
  }

  /** Each message with its hearer and age. Where all hear all, only a small group's are drawn. */
  function inFlight(moment) {
    const first = (at) => circuit.stops[at - 1] ?? 0, everyone = Array.from({ length: Math.min(agents, MOST_FLIGHTS) }, (_, agent) => agent);
    if (gossip) return Array.from({ length: Math.min(TRAIL, moment) }, (_, age) => [first(moment - age), circuit.listener[first(moment - age)], age]).reverse();
    if (moment % 2) return managed ? everyone.map((agent) => [first(moment), agent, 1]) : [];
    if (managed) return everyone.map((agent) => [first(moment) + agent, agents, 0]);
    return agents > MOST_BROADCASTING ? [] : everyone.flatMap((agent) => everyone.map((to) => [first(moment) + agent, to, 1.5]));
  }

  function chart() {
    const [width, height, left, top] = [other ? 260 : 420, 140, 44, 8], others = other?.polls(look.names.length, shell.adversaries) ?? [];
    const end = Math.max(polls.at(-1).round, others.at(-1)?.round ?? 0), id = `past${document.querySelectorAll(".chart").length}`;
    const x = (round) => left + (round / end) * width, y = (share) => top + (1 - share) * height;
    const lines = (of, kind = "") => look.charted.map((label) => svg(`polyline${kind}`, tint(label), { points: of.map(({ round, shares }) => `${x(round)},${y(shares[label])}`).join(" ") })).reverse();
    const past = svg("rect", { height: height + 2 * top }), cursor = svg("line.cursor", { y1: top, y2: top + height });
    function onclick({ clientX }) {
      const round = ((new DOMPoint(clientX, 0).matrixTransform(element.getScreenCTM().inverse()).x - left) / width) * end;
      seekRound(round);
    }
    const element = svg("svg.chart", { viewBox: `0 0 ${left + width + 12} ${top + height + 22}`, role: "img", "aria-label": "Shares over time", onclick },
      svg("clipPath", { id }, past),
      [0, 0.5, 1].map((share) => [svg("line.grid", { x1: left, x2: left + width, y1: y(share), y2: y(share) }), svg("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, `${100 * share}%`)]),
      [0, 0.5, 1].map((part) => svg("text", { x: x(part * end), y: top + height + 17, "text-anchor": part ? "middle" : "start" }, `${part ? "" : "round "}${+(part * end).toFixed(2)}`)),
      svg("g.ahead", lines(polls)), svg("g", { "clip-path": `url(#${id})` }, lines(others, ".other"), lines(polls)),
      settled !== null && svg("line.settled", { x1: x(settled), x2: x(settled), y1: 0, y2: top + height }), cursor);
    return { element, move(round) {
      past.setAttribute("width", x(round) + 1);
      for (const name of ["x1", "x2"]) cursor.setAttribute(name, x(round));
    } };
  }

  let latest;
  const markers = [...Array(seats).keys()].filter((agent) => agent < MOST_DRAWN || agent === agents).map((agent) => {
    const size = agent === agents ? 15 : radius, body = svg("rect.body", { x: -size, y: -size, width: 2 * size, height: 2 * size }), title = svg("title");
    const onclick = () => latest[agent] >= 0 && shell.inspect(circuit.place(latest[agent]));
    const element = svg("g.agent", { "data-agent": agent, transform: `translate(${look.where(agent)})`, onclick }, svg("circle.switch", { r: 1.4 * size + 3 }), body, title, size > 10 && svg("text", agent === agents ? "M" : agent));
    return { agent, element, body, title, size };
  });
  const flights = svg("g.flights"), bar = html("div.shares"), tally = html("ul.tally"), feed = html("div.feed.talk"), shares = chart();
  look.canvas.append(flights, ...markers.map(({ element }) => element));
  const caption = [
    other ? "A dark ring marks an agent that answers otherwise in the other run." : look.caption,
    " A dashed ring marks one that has just changed its mind.",
    agents > MOST_DRAWN && ` The first ${MOST_DRAWN} agents are drawn and listed, and all are counted.`,
    !gossip && !managed && agents > MOST_BROADCASTING && " Everyone hears every report, which is too many lines to draw.",
    managed && agents > MOST_FLIGHTS && ` Messages are drawn for the first ${MOST_FLIGHTS} agents.`,
  ];
  const ending = settled === null ? html("li.ending", "never settled") : html("li.ending", html("button", { onclick: () => seekRound(settled) }, `settled in round ${+settled.toFixed(2)}`));
  stage.classList.add("circuit");
  stage.append(
    html("div.column", look.canvas, html("div.counts", bar, tally), html("p.note.caption", caption)),
    html("div.column",
      html("div.polls", html("h2", managed ? "First guesses, then the manager's decision" : "Share at each poll", other && " (other run dashed)"), shares.element,
        html("ul.tally.legend", look.charted.map((label) => html("li", named(label))), !managed && ending)),
      html("div.latest", html("h2", "Latest entries: click for the prompt and reply"), feed)));

  const differs = other ? circuit.answers.findIndex((label, at) => at < other.answers.length && label !== other.answers[at]) : -1;
  return {
    last: circuit.last,
    pace: gossip ? Math.max(1.6, agents / 5) : 1,
    divergence: differs < 0 ? null : circuit.momentOf(Math.floor(differs / circuit.width)),
    about,
    label(moment) {
      if (gossip) return moment ? `round ${circuit.round(moment).toFixed(1)} · step ${moment}` : "first guesses";
      return `round ${(moment >> 1) + 1} of ${(circuit.last >> 1) + 1} · ${moment % 2 ? "decisions" : "reports"}`;
    },
    show(moment) {
      latest = circuit.latest(moment);
      const start = circuit.stops[moment - 1] ?? 0, stop = circuit.stops[moment], changed = new Set();
      for (let node = start; node < stop; node++) if (circuit.abandoned(node) >= 0) changed.add(circuit.agent[node]);
      const beliefs = Array.from(latest, (node) => (node < 0 ? null : circuit.label(node))), elsewhere = other?.latest(Math.min(moment, other.last));
      for (const { agent, element, body, title, size } of markers) {
        const belief = beliefs[agent], { colour, round } = belief === null ? { colour: "#c6ccd4", round: true } : styleOf(belief);
        element.style.setProperty("--colour", colour);
        element.dataset.belief = belief === null ? "" : nameOf(belief);
        element.classList.toggle("differs", Boolean(other) && belief !== null && other.label(elsewhere[agent]) !== belief);
        element.classList.toggle("changed", changed.has(agent));
        body.setAttribute("rx", round ? size : 2);
        title.textContent = `${who(agent)}: ${element.dataset.belief || "has not spoken"}`;
      }
      const counts = new Map();
      for (const belief of beliefs.slice(0, agents)) counts.set(belief, (counts.get(belief) ?? 0) + 1);
      const ranked = [...counts].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
      fill(bar, ranked.map(([label, count]) => html("span", { style: `${tint(label).style}; flex: ${count}` })));
      fill(tally, ranked.map(([label, count]) => html("li", named(label), " ", html("b", count))),
        managed && beliefs[agents] !== null && html("li", "Manager: ", named(beliefs[agents])));

      const flying = inFlight(moment);
      flights.classList.toggle("many", !gossip && !managed);
      fill(flights, flying.map((message) => flight(...message)));
      look.drawn?.(beliefs, gossip ? flying.at(-1)?.slice(0, 1).map((node) => circuit.agent[node]) ?? [] : []);
      shares.move(circuit.round(moment));

      // Newest first. Of the polls only the current one is listed, below the message that it follows.
      const entries = [];
      for (let node = start; node < Math.min(stop, start + MOST_DRAWN); node++) entries.push(entry(node, true));
      for (let at = moment - 1; gossip && at > Math.max(moment - MOST_ENTRIES, 0); at--) entries.push(entry(circuit.stops[at - 1]));
      fill(feed, entries).scrollTop = 0;
    },
  };
};
