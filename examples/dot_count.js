// The scene of dot_count.py: each agent's guess as a bar, one round at a time.
"use strict";

SwarmLens.scene = {
  mount(stage, { truth, rounds, guesses }, { inspect }) {
    const { html, fill } = SwarmLens;
    const bar = (dots) => html("meter", { max: 100, value: dots });
    return {
      last: rounds,
      label: (round) => `round ${round} of ${rounds}`,
      about: ([agent, , step]) => ({ title: `Agent ${agent}, round ${step}` }),
      show(round) {
        const rows = guesses.filter(([, step]) => step === round).map(([agent, step, dots]) =>
          html("p", bar(dots), " ", html("button", { onclick: () => inspect([agent, "turn", step]) }, `Agent ${agent} guesses ${dots}`)));
        fill(stage, [html("div", html("p", bar(truth), ` The picture has ${truth} dots.`), ...rows)]);
      },
    };
  },
};
