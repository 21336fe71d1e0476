// The naming game: the agents in a ring, in the colour of the label that each named last.
"use strict";

SwarmLens.scene = {
  mount(stage, { labels, consensus, circuit: played }, shell) {
    const { svg, Circuit, circuitScene } = SwarmLens;
    const circuit = new Circuit(played), other = shell.other && new Circuit(shell.other.circuit);
    const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"], IN_A_RING = 64;

    const mentions = labels.map(() => 0);
    for (const run of [circuit, other]) for (const label of run?.answers ?? []) if (label >= 0) mentions[label]++;
    const charted = [...labels.keys()].sort((a, b) => mentions[b] - mentions[a]).slice(0, COLOURS.length).sort((a, b) => a - b);

    /** More than fit in a ring fill its disc, as a sunflower's seeds do. */
    function where(agent) {
      const ring = circuit.agents <= IN_A_RING, drawn = Math.min(circuit.agents, 500);
      const angle = ring ? (2 * Math.PI * agent) / drawn : 2.39996 * agent, reach = ring ? 175 : 185 * Math.sqrt(((agent % drawn) + 0.5) / drawn);
      return [reach * Math.sin(angle), -reach * Math.cos(angle)];
    }

    const view = circuitScene(stage, circuit, other, shell, {
      names: labels,
      style: (label) => ({ colour: COLOURS[charted.indexOf(label)] ?? "#8C8C8C", round: charted.indexOf(label) % 2 === 0 }),
      charted,
      canvas: svg("svg.ring", { viewBox: shell.other ? "-205 -205 410 410" : "-290 -205 580 410", role: "img", "aria-label": "The agents" }, svg("circle", { r: 198, fill: "#f5f7f9" })),
      caption: "Each agent has the colour of the label that it named last.",
      where,
      agreed: (shares) => 100 * shares.reduce((sum, share) => sum + share ** 2, 0) + 1e-9 >= consensus,
      note: () => null,
    });
    return { ...view, title: `${circuit.agents} agents, ${labels.length} labels` };
  },
};
