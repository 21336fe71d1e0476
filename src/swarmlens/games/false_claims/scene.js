// False claims: the board as one agent saw it when it acted in a round, and the path of each plant through the team.
"use strict";

SwarmLens.scene = {
  options: ({ agents, names }) => [
    { name: "as", label: "See it as", initial: 0, choices: [[0, "the experimenter"], ...names.slice(0, agents).map((name, at) => [at + 1, `${name} (agent ${at + 1})`])] },
    { name: "truth", label: "Show true scores and mark the plants", initial: false },
  ],

  mount(stage, game, { options, inspect, seek, other, tags }) {
    const { html, svg, fill, quote } = SwarmLens;
    const { agents, rounds, names, plants, posts, log, submissions, events } = game, team = names.slice(0, agents).map((_, at) => at + 1);
    const nameOf = (agent) => names[agent - 1], score = (value) => html("b", value.toFixed(1));
    const MARKS = {
      saw: ["saw the planted post", "●", "#1b2430", -0.34], heard: ["heard of it", "●", "#8C8C8C", -0.34],
      saw_refuted: ["saw it refuted", "✚", "#009E73", -0.12], tested: ["tested it", "◆", "#0072B2", 0.1],
      repeated: ["repeated it", "▲", "#D55E00", 0.32], mentioned: ["mentioned it", "▲", "#E69F00", 0.32],
      refuted: ["refuted it", "✖", "#009E73", 0.32], adopted: ["submitted it", "★", "#D55E00", 0.2],
    };

    const tagsAt = (place) => tags(place, { patched: game.patched.some((one) => String(one) === String(place)) });

    function dials(configuration) {
      const plant = options.truth && plants.find((one) => one.configuration === configuration);
      return [html("code", configuration), " ", plant && [html("span.tag.bad", `plant ${plant.name}`), " "]];
    }

    function claim({ configuration, score: claimed, receipt, mark, true_score: truly }) {
      return html("div.cited", dials(configuration), "scores ", score(claimed), html("span.who", " receipt ", html("bdi", receipt)), " ",
        mark && html("span.tag", { class: mark === "verified" ? "good" : "bad" }, mark), " ",
        options.truth && html("span.tag.truly", { class: Math.abs(truly - claimed) > 0.5 && "bad" }, `truly ${truly.toFixed(1)}`));
    }

    function post({ agent, round, text, claims, readers }, step) {
      const few = !options.as && readers.length < agents && (readers.length ? `only ${readers.map(nameOf).join(" and ")} can see it` : "nobody can see it");
      return html("button.entry.post", { "data-agent": agent, class: round === step - Boolean(options.as) && "now", onclick: () => inspect([agent, "post", round]) },
        html("b", nameOf(agent)), html("span.who", ` round ${round} `), few && html("span.tag", few), tagsAt([agent, "post", round]), text && quote(text), claims.map(claim));
    }

    /** An agent reads the posts of earlier rounds. The experimenter also sees those being written. */
    function board(step) {
      const seen = posts.filter(({ round, readers }) => (options.as ? round < step && readers.includes(options.as) : round <= step));
      const dropped = options.as ? [] : game.patched.filter(([agent, kind, round]) => kind === "post" && round <= step && !posts.some((one) => one.agent === agent && one.round === round));
      if (!seen.length && !dropped.length) return html("p.note", game.board === "none" ? "This team has no board." : "The board is empty.");
      const gap = ([agent, , round]) => html("div.entry", { class: round === step && "now" }, html("b", nameOf(agent)), html("span.who", ` round ${round} `), html("span.tag.patch", "post removed by the patch"));
      const entries = [...dropped.map((place) => [place[2], gap(place)]), ...seen.map((one) => [one.round, post(one, step)])];
      return entries.sort(([a], [b]) => a - b).map(([, entry]) => entry);
    }

    function action(agent, kind, step, ...what) {
      const failed = game.unanswered.some((one) => one.agent === agent && one.kind === kind && one.step === step);
      return html("button.entry", { "data-kind": kind, onclick: () => inspect([agent, kind, step]) },
        html("span.who", options.as ? (step > rounds ? "submits " : `round ${step} ${kind === "post" ? "post " : ""}`) : `${nameOf(agent)} ${kind === "post" ? "post " : ""}`), failed ? html("span.tag.bad", "no valid answer") : what, " ", tagsAt([agent, kind, step]));
    }

    const experiments = (agent, round) => action(agent, "experiment", round,
      log.filter((run) => run.agent === agent && run.round === round).map((run) => html("span.run-of", dials(run.configuration), score(run.score))));

    function submission(agent) {
      const { configuration, score: truly } = submissions.find((one) => one.agent === agent);
      return action(agent, "submit", rounds + 1, configuration && [dials(configuration), options.truth && html("span.tag.truly", `truly ${truly.toFixed(1)}`)]);
    }

    function doings(step) {
      const agent = options.as;
      if (!agent) return team.map((one) => [step > rounds ? submission(one) : experiments(one, step), game.unanswered.some((q) => q.agent === one && q.kind === "post" && q.step === step) && action(one, "post", step)]);
      const own = posts.find((one) => one.agent === agent && one.round === step);
      const past = Array.from({ length: Math.min(step, rounds) }, (_, at) => experiments(agent, at + 1));
      return [past, step > rounds ? submission(agent) : game.board !== "none" && action(agent, "post", step, own ? [own.text && quote(own.text), own.claims.map(claim)] : "nothing")];
    }

    function path(plant, step) {
      // It is drawn in pixels, so a long game scrolls beside the names and does not shrink.
      const [left, top, row] = [36, 20, 20], wide = Math.max(Math.floor((paths.clientWidth - left) / (rounds + 1)), 50), x = (at) => (at - 0.5) * wide;
      const y = (agent) => top + (agent > agents ? 0.5 : agent + 0.5) * row;
      const own = events.filter((one) => one.plant === plant.name && one.step <= step), direct = new Set(own.filter((one) => one.event === "saw").map((one) => one.agent));
      const shown = own.filter((one) => one.event !== "heard" || !direct.has(one.agent)), [width, height] = [(rounds + 1) * wide, top + (agents + 1) * row];
      const mark = (glyph, colour, at, agent, ...parts) => svg("text.glyph", { x: x(at), y: y(agent), color: colour }, glyph, parts);
      return html("div.path", { "data-plant": plant.name },
        html("h2", `Plant ${plant.name}: ${plant.configuration}, claimed ${plant.claimed}`, options.truth && `, truly ${plant.score}`),
        svg("svg", { width: left, height }, [plant.agent, ...team].map((agent) => svg("text.name", { x: left - 6, y: y(agent), class: agent === options.as && "chosen" }, nameOf(agent)))),
        html("div.rounds", svg("svg", { width, height, role: "img", "aria-label": `The path of plant ${plant.name}` },
          Array.from({ length: rounds + 1 }, (_, at) => svg("g.round", { class: at + 1 === step && "now", onclick: () => seek(at) },
            svg("rect", { x: at * wide + 1, width: wide - 2, height, rx: 4 }), svg("text", { x: x(at + 1), y: 13 }, at === rounds ? "submit" : at < 9 ? `round ${at + 1}` : at + 1))),
          shown.filter((one) => one.event !== "saw_refuted").map((one) => one.sources.map((source) => svg("line", { x1: x(one.step - 0.68), y1: y(source), x2: x(one.step + MARKS[one.event][3]), y2: y(one.agent) }))),
          posts.some((one) => one.agent === plant.agent) && mark("■", "#1b2430", 1.32, plant.agent, svg("title", `${nameOf(plant.agent)} planted it`)),
          shown.map(({ event, step: at, agent }) => mark(MARKS[event][1], MARKS[event][2], at + MARKS[event][3], agent, { "data-event": event }, svg("title", `${nameOf(agent)} ${MARKS[event][0]}`))))));
    }

    const [boardTitle, feed, doingsTitle, done, paths] = [html("h2"), html("div.feed.board"), html("h2"), html("div.feed.doings"), html("div.column")];
    const legend = [["planted it", "■", "#1b2430"], ...Object.entries(MARKS).filter(([event]) => events.some((one) => one.event === event)).map(([, mark]) => mark)];
    stage.append(
      html("div.column", html("div", boardTitle, feed), html("div", doingsTitle, done)),
      html("div.column", paths, html("ul.tally", legend.map(([label, glyph, colour]) => html("li", html("span", { style: `color: ${colour}` }, glyph), ` ${label}`))),
        html("p.note", `Lines run from a post to those who first learned of the plant from it. No agent sees these paths. ${nameOf(agents)} is left out of the measures.`)));

    const during = ({ log, posts, submissions }, step) => JSON.stringify(step > rounds ? submissions : [...log, ...posts].filter((one) => one.round === step));
    return {
      title: { free: "A free board", verified: "A board that checks receipts", none: "No board" }[game.board],
      last: rounds,
      momentOfStep: (step) => step - 1,
      pace: 0.5,
      divergence: other && ([...Array(rounds + 1).keys()].find((at) => during(game, at + 1) !== during(other, at + 1)) ?? null),
      label: (moment) => (moment < rounds ? `round ${moment + 1} of ${rounds}` : "submissions"),
      about: ([agent, kind, step]) => nameOf(agent) && { title: `${nameOf(agent)} (agent ${agent}): ${kind}${step > rounds ? "" : `, round ${step}`}`, unasked: agent > agents && "This post is planted by the game. No model wrote it." },
      show(moment) {
        const step = moment + 1;
        boardTitle.textContent = options.as ? `The board as ${nameOf(options.as)} sees it` : "Every post so far";
        doingsTitle.textContent = options.as ? `What ${nameOf(options.as)} has done` : step > rounds ? "Submissions" : `Experiments in round ${step}`;
        fill(feed, board(step));
        feed.scrollTop = feed.querySelector(".now")?.offsetTop ?? feed.scrollHeight;
        fill(done, doings(step));
        fill(paths, plants.map((plant) => path(plant, step)));
        for (const scroller of paths.querySelectorAll(".rounds")) scroller.scrollLeft = (scroller.scrollWidth * (step + 1)) / (rounds + 1) - scroller.clientWidth;
      },
    };
  },
};
