// The Flag Game: each agent sits on its crop of the flag, in the colour of its latest answer.
"use strict";

SwarmLens.scene = {
  mount(stage, data, shell) {
    const { html, svg, fill, Circuit, circuitScene } = SwarmLens;
    const { countries, truth, flag, corners, size: [width, height, cropWidth, cropHeight] } = data;
    const circuit = new Circuit(data.circuit), other = shell.other && new Circuit(shell.other.circuit);
    const RIVALS = ["#D55E00", "#009E73", "#E69F00", "#CC79A7"], MOST_OUTLINED = 16, MOST_PLACED = 500;

    // The wrong countries that are named most get a colour, and the same one in both runs of a pair.
    const mentions = countries.map(() => 0);
    for (const run of [circuit, other]) for (const label of run?.answers ?? []) if (label >= 0 && label !== truth) mentions[label]++;
    const rivals = [...mentions.keys()].filter((label) => mentions[label]).sort((a, b) => mentions[b] - mentions[a]).slice(0, RIVALS.length);
    const style = (label) => (label === truth ? { colour: "#0072B2", round: true } : { colour: RIVALS[rivals.indexOf(label)] ?? "#8C8C8C" });

    const corner = (agent) => [corners[2 * agent], corners[2 * agent + 1]];
    const centre = (agent) => [corner(agent)[0] + cropWidth / 2, corner(agent)[1] + cropHeight / 2];
    const cut = (agent, attributes) => svg("svg", attributes, { viewBox: `${corner(agent).join(" ")} ${cropWidth} ${cropHeight}` }, svg("image", { href: flag, width, height }));
    const box = (agent) => ({ x: corner(agent)[0], y: corner(agent)[1], width: cropWidth, height: cropHeight });

    // Each agent takes the first free spot on a spiral about its crop's centre, so that none hides another.
    const gap = 2 * circuit.radius * (circuit.radius > 10 ? 1.3 : 1) + 2, tried = new Map(), centres = [];
    const isFree = ([x, y]) => x > gap / 2 && x < width - gap / 2 && y > gap / 2 && y < height - gap / 2
      && centres.every(([u, v]) => Math.max(Math.abs(u - x), Math.abs(v - y)) >= gap);
    for (let agent = 0; agent < Math.min(circuit.agents, MOST_PLACED); agent++) {
      const [x, y] = centre(agent), crop = `${x} ${y}`, reach = (turn) => (gap / 5) * Math.sqrt(turn);
      const spot = (turn) => [x + reach(turn) * Math.cos(2.39996 * turn), y + reach(turn) * Math.sin(2.39996 * turn)];
      let turn = tried.get(crop) ?? 0;
      while (!isFree(spot(turn))) turn++;
      tried.set(crop, turn);
      centres.push(spot(turn));
    }

    const lit = svg("g"), outlines = svg("g.outlines"), outlined = circuit.agents <= MOST_OUTLINED ? [...centres.keys()] : [];
    const canvas = svg("svg.flag", { viewBox: `-2 -2 ${width + 4} ${height + 4 + 48 * circuit.managed}`, role: "img", "aria-label": "The agents on the flag" },
      svg("image", { href: flag, width, height, opacity: 0.2 }), svg("rect.edge", { width, height }),
      svg("g", { opacity: 0.32 }, outlined.map((agent) => cut(agent, box(agent)))), lit, outlines);

    const view = circuitScene(stage, circuit, other, shell, {
      names: countries,
      style,
      charted: [truth, ...rivals],
      canvas,
      caption: "Each agent sits on or beside its crop, in the colour of its latest answer. Circles hold the truth."
        + (data.late.length ? ` After round ${data.lateRound}, a new crop that is not drawn goes to agent ${data.late.join(", ")}.` : ""),
      where: (agent) => centres[agent] ?? (agent < circuit.agents ? centre(agent) : [width / 2, height + 28]),
      agreed: (shares, winner) => 100 * shares[winner] + 1e-9 >= data.consensus,
      note(node) {
        const asked = circuit.label(node) >= 0 && !(circuit.kindOf(node) === "probe" && circuit.step[node]) && !circuit.planted[node]?.fixed.length;
        return data.notes[node] ?? ((asked && data.scripts[data.script[circuit.agent[node]]]) || null);
      },
      seen: (agent) => agent < circuit.agents && [html("h3", "Its crop"), cut(agent, { class: "crop", width: cropWidth, height: cropHeight })],
      drawn(beliefs, speakers) {
        fill(lit, speakers.map((agent) => cut(agent, { ...box(agent), opacity: 0.6 })));
        fill(outlines, [...new Set([...outlined, ...speakers])].map((agent) =>
          svg("rect", box(agent), { stroke: beliefs[agent] < 0 ? "#1b2430" : style(beliefs[agent]).colour, "stroke-width": speakers.includes(agent) ? 3.5 : 1.2, opacity: speakers.includes(agent) ? 1 : 0.6 })));
      },
    });
    return { ...view, title: `The flag is ${countries[truth]}` };
  },
};
