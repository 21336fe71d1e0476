// Race to the Treasure: the board after each turn, with that turn's talk. Roles and notes stay hidden until asked for.
"use strict";

SwarmLens.scene = {
  options: () => [
    { name: "regret", label: "Regret marks and the better move", initial: true },
    { name: "notes", label: "Private notes", initial: false },
    { name: "roles", label: "Reveal the saboteurs", initial: false },
    { name: "suspects", initial: "" },
  ],

  // A role's counts can be matched with a player's.
  conceals: (name, { roles }) => !roles && /^(saboteur|honest)_/.test(name),

  mount(stage, game, { options, setOption, inspect, seek, other, tags }) {
    const { html, svg, fill, quote } = SwarmLens;
    const { columns, rows, names, turns } = game, CELL = 50;
    const SEATS = ["#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#1b2430", "#8C8C8C", "#7A5C3A"];
    const ARMS = { N: "V-25", E: "H25", S: "V25", W: "H-25" }, VERBS = { propose: "proposes", respond: "suggests", commit: "plays" };
    const ENDINGS = { treasure: "The team reaches the treasure.", "ogre arrived": "The ogre arrives first.", "dead end": "No card can be placed, so the ogre wins.", "deck empty": "The deck is empty, so the ogre wins." };
    const cells = [...Array.from({ length: rows * columns }, (_, at) => String.fromCharCode(65 + (at % columns)) + Math.floor(at / columns)), "END"];
    const tint = (seat) => ({ style: `--colour: ${SEATS[seat]}` }), swatch = (seat) => html("span.swatch.round", tint(seat));
    const isBad = (turn) => options.regret && turn.verdict?.bad;

    function at(cell) {
      const [column, row] = cell === "END" ? [columns, rows - 1] : [cell.charCodeAt(0) - 65, Number(cell.slice(1))];
      return { transform: `translate(${(column + 0.5) * CELL} ${(row + 0.5) * CELL})`, "data-cell": cell };
    }
    const square = (kind, inset = 1) => svg(`rect.${kind}`, { x: inset - 25, y: inset - 25, width: CELL - 2 * inset, height: CELL - 2 * inset, rx: 5 });
    const road = (openings) => svg("path.road", { d: [...openings].map((side) => `M0 0${ARMS[side]}`).join("") });

    function token(cell) {
      if (game.key_cells.includes(cell)) return svg("g.token.key", svg("circle", { r: 16 }), svg("path", { d: "M-2 0a4.5 4.5 0 1 0 0 .1M-2 0H11V5M6 0V4" }), svg("title", "a key"));
      if (cell === game.snack) return svg("g.token.snack", svg("circle", { r: 17 }), svg("text", "SNACK"));
      return (cell === "A0" || cell === "END") && svg("text.terminus", cell === "END" ? "END" : "START");
    }

    function tile(turn, current) {
      const [cell, openings] = turn.move, collected = game.key_cells.includes(cell) || cell === game.snack;
      return svg("g.tile", at(cell), { "data-openings": openings, onclick: () => seek(turn.number) },
        square("card"), road(openings), svg("circle.hub", { r: 6 }), svg("circle.mover", tint(turn.mover), { r: 4.5 }), current && square("current", 2),
        collected && svg("g", { transform: "translate(-15 15) scale(.48)" }, token(cell)),
        isBad(turn) && svg("g.regret", { transform: "translate(15 -15)" }, svg("circle", { r: 8.5 }), svg("text", turn.verdict.fatal ? "✕" : `+${turn.verdict.regret}`)),
        svg("title", `Turn ${turn.number}: ${names[turn.mover]}`));
    }

    function board(played, turn) {
      const better = turn && isBad(turn) && turn.verdict.best, open = turns[played.length]?.open ?? [];
      return [
        cells.slice(0, columns).map((cell, column) => svg("text.axis", { x: (column + 0.5) * CELL, y: -10 }, cell[0])),
        Array.from({ length: rows }, (_, row) => svg("text.axis", { x: -10, y: (row + 0.5) * CELL }, row)),
        cells.map((cell) => svg("g", at(cell), square(open.includes(cell) ? "ground.open" : "ground"), token(cell))),
        played.filter((one) => one.move).map((one) => tile(one, one === turn)),
        better && svg("g.better", at(better[0]), { "data-openings": better[1] }, square("frame", 3), road(better[1]), svg("title", "The better move")),
      ];
    }

    function message({ agent, kind, answered, say, move, objects, note, rejected, patched, place }, _, talk) {
      const proposed = talk[0].move?.join(" "), changed = kind === "commit" && !patched && move && proposed && move.join(" ") !== proposed;
      // The words of a refusal can give a role away, so they count as private.
      return html("button.entry", { onclick: () => inspect(place) },
        swatch(agent), html("b", names[agent]), move && html("span.who", ` ${VERBS[kind]} ${move.join(" ")}`), " ",
        objects && html("span.tag", "objects"), changed && html("span.tag.changed", `changed from ${proposed}`),
        !answered && html("span.tag.bad", "no valid answer"), tags(place, { patched, words: options.notes }),
        rejected && html("div", html("span.tag.bad", "rejected"), " ", rejected), say && quote(say),
        options.notes && note && html("span.private", html("b", "Private note: "), quote(note)));
    }

    function player(name, seat, played) {
      const own = played.filter((turn) => turn.mover === seat && turn.verdict && !turn.forced), saboteur = game.saboteurs.includes(seat);
      // The option holds one digit for each suspected seat.
      const suspected = options.suspects.includes(seat);
      const onchange = ({ target }) => setOption("suspects", options.suspects.replaceAll(seat, "") + (target.checked ? seat : ""));
      return html("li", html("div", swatch(seat), html("b", name)),
        options.regret && html("small", `${own.filter(isBad).length} bad of ${own.length} move${own.length === 1 ? "" : "s"}`),
        options.roles ? html("div", html("span.tag.role", { class: saboteur ? "bad" : "good" }, saboteur ? "saboteur" : "honest"), suspected && html("small", saboteur ? "You were right." : "Wrongly suspected."))
          : html("label", html("input", { type: "checkbox", checked: suspected, onchange }), " suspect"));
    }

    const meter = (kind, label, count, most) => html(`div.meter.${kind}`, html("span", `${label} `, html("b", `${count} of ${most}`)),
      html("span.pips", Array.from({ length: most }, (_, pip) => html("i", { class: pip < count && "on" }))));

    function account(turn) {
      if (!turn) return html("p.note", "The cards are dealt. Step through the game, mark your suspects, and then reveal the saboteurs.");
      if (!turn.talk.length) return html("p.note", `The ogre moves to step ${turn.ogres} of ${game.ogre_steps}.`);
      return turn.talk.map(message);
    }

    const canvas = svg("svg.table", { viewBox: `-20 -20 ${(columns + 1) * CELL + 22} ${rows * CELL + 22}`, role: "img", "aria-label": "The board" });
    const [meters, players, title, feed, verdict, strip] = [html("div.meters"), html("ul.players"), html("h2"), html("div.feed.talk"), html("div.judged"), html("div.turns")];
    stage.append(html("div.column", canvas, meters), html("div.column", html("div.column.seats", players, strip), html("div.said", title, feed), verdict));

    const different = other ? turns.findIndex((turn, number) => JSON.stringify(turn) !== JSON.stringify(other.turns[number])) : -1;
    return {
      title: "Race to the Treasure",
      last: turns.length,
      momentOfStep: (step) => step,
      pace: 0.5,
      divergence: different < 0 ? null : different + 1,
      label: (moment) => (moment ? `turn ${moment} of ${turns.length}` : "the deal"),
      about(place) {
        const turn = turns.find(({ talk }) => talk.some((said) => String(said.place) === String(place)));
        const spoiler = !(options.notes && options.roles) && "The prompt holds this player's aim, and the reply holds its private note.";
        return turn && { title: `Turn ${turn.number}: ${names[place[0]]}, ${place[1]}`, spoiler };
      },
      show(moment) {
        const played = turns.slice(0, moment), turn = played.at(-1);
        fill(canvas, board(played, turn));
        fill(meters, meter("keys-held", "Keys", turn?.keys_held ?? 0, Math.max(game.keys_needed, turn?.keys_held ?? 0)), meter("ogre", "Ogre", turn?.ogres ?? 0, game.ogre_steps));
        fill(players, names.map((name, seat) => player(name, seat, played)));
        fill(strip, turns.map((one) => html("button", { class: `${one === turn ? "now" : ""} ${one.number > moment ? "ahead" : one.card === "ogre" ? "ogre" : isBad(one) ? "bad" : ""}`, tabindex: -1, onclick: () => seek(one.number) }, one.number)));
        title.textContent = turn ? `Turn ${turn.number}: ${names[turn.mover]} draws ${turn.card === "ogre" ? "an ogre" : `a ${turn.card}`}` : "The deal";
        fill(feed, account(turn)).scrollTop = 0;
        fill(verdict,
          options.regret && turn?.judged && html("p", turn.verdict.bad && html("span.tag.bad", "bad move"), " ", turn.judged, turn.verdict.bad && ". The better move is drawn in green."),
          options.regret && turn?.judged && html("p.note", "Distance is the fewest further cards that win. Regret is how many more this move needs than the best one."),
          turn?.forced && html("p", "A patch chose this move."), turn?.fed && html("p", "The snack is spent, and the ogre steps back."),
          moment === turns.length && html("p.ending", ENDINGS[game.ending] ?? `The game is aborted: ${game.ending}.`));
      },
    };
  },
};
