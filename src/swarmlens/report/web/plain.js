// The scene of a game that has none of its own: its transcript, line by line.
"use strict";

SwarmLens.scene = {
  options: ({ lines }) => (lines.some(([, , , open]) => open) ? [{ name: "private", label: "Private fields", initial: false }] : []),

  mount(stage, { lines }, { options, inspect, other }) {
    const { html, fill } = SwarmLens, feed = html("div.feed.lines"), MOST_SHOWN = 500;
    const different = lines.findIndex(([text], at) => text !== other?.lines[at]?.[0]);
    stage.append(feed);
    return {
      last: Math.max(lines.length - 1, 0),
      divergence: different < 0 ? null : different,
      label: (moment) => `line ${moment + 1} of ${lines.length}`,
      about(place) {
        const line = lines.find(([, , at]) => String(at) === String(place));
        const spoiler = line?.[3] && !options.private && "The reply holds this agent's private fields.";
        return line && { title: `Agent ${place[0]}, ${place[1]}, step ${place[2]}`, spoiler, details: [html("h3", "In the transcript"), html("pre", line[0])] };
      },
      show(moment) {
        fill(feed, lines.slice(Math.max(moment + 1 - MOST_SHOWN, 0), moment + 1).map(([text, number, place, open]) =>
          html(place ? "button.entry" : "div.entry", place && { onclick: () => inspect(place) }, number !== null && html("span.who", `#${number} `), (!options.private && open) || text)));
        feed.lastChild?.classList.add("now");
        feed.scrollTop = feed.scrollHeight;
      },
    };
  },
};
