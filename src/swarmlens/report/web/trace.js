// The scene of a game that has none of its own: a lane for each agent, its messages in time, and who read whom.
"use strict";

SwarmLens.scene = (() => {
  const { html, svg, fill } = SwarmLens;
  const MOST_LANES_NAMED = 24, MOST_DRAWN = 1500, MOST_LINKS = 300, MOST_LISTED = 30, MOST_IN_FEED = 100;
  const MOST_SEARCHED = 20_000, PREVIEW = 240;
  const BASES = {
    declared: ["Read", "Read by", ""],
    inferred: ["Read", "Read by", "Some or all of these are inferred from words that appear in its prompt."],
    possible: ["Possibly saw", "Possibly seen by", "The log has no prompt for this message. These are its agent's last message, and what was sent to it or to all since."],
  };
  /** The events of a claim's genealogy, in the order in which they can befall one entry. */
  const CLAIM_EVENTS = {
    shown: "was shown it", first: "said it first", repeated: "repeated it", independent: "said it independently", said: "said it, source unknown",
    doubted: "doubted it", refuted: "refuted it", reasserted: "asserted it again", ungraded: "has no grade",
  };
  const SHAPES = { "tool call": "M0-1.2 1.2 0 0 1.2-1.2 0z", "tool result": "M0-1.1 1.1 0 0 1.1-1.1 0z", script: "M-.9-.9H.9V.9H-.9z" };
  const CIRCLE = "M-1 0A1 1 0 0 0 1 0 1 1 0 0 0-1 0z";

  const eventsOf = (data) => (data.read ??= data.events.map(([entry, place, said, runs, rare], index) => ({ index, entry, place, said, runs, ...rare })));
  const hasRead = (event, entry) => event.runs.some(([first, last]) => first <= entry && entry <= last);
  const readCount = (event) => event.runs.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  const isSame = (one, other) => JSON.stringify([one.place, one.said, readCount(one)]) === JSON.stringify(other && [other.place, other.said, readCount(other)]);
  const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

  /** The entries that an event read, or the last `most` of them. */
  function readsOf(event, most) {
    const entries = [];
    for (const [first, last] of event.runs.toReversed()) for (let entry = last; entry >= first && entries.length < most; entry--) entries.push(entry);
    return entries.reverse();
  }

  /** A game names a tool's call KIND.NUMBER.TOOL, and its result the same with ".result". */
  function kindOf({ place: [, kind], origin }) {
    const tool = kind.split(".")[2] ?? kind;
    return { "tool call": `calls ${tool}`, "tool result": `result of ${tool}`, script: `${kind}, scripted` }[origin] ?? kind;
  }

  function words(said, most = Infinity) {
    const quoted = (text) => html("bdi.words", { dir: "auto" }, text.length > most ? `${text.slice(0, most)}…` : text);
    if (typeof said === "string") return quoted(said);
    return said.map(([name, text]) => html("span.field", html("bdi.name", name), quoted(text)));
  }

  /** Each event of a genealogy that the address lists, with the trial's events at which it happened. */
  function stagesOf(spread, byEntry) {
    const listed = (name) => (spread[name]?.match(/\d+/g) ?? []).map((entry) => byEntry.get(Number(entry))).filter(Boolean);
    return Object.entries(CLAIM_EVENTS).map(([name, label]) => ({ name, label, at: listed(name) })).filter(({ at }) => at.length);
  }

  function mount(stage, data, { options, inspect, seek, other, marked, spread, tags }) {
    const events = eventsOf(data), others = other && eventsOf(other), names = new Map(data.names);
    const byEntry = new Map(events.map((event) => [event.entry, event]));
    const byPlace = new Map(events.map((event) => [String(event.place), event]));
    const twins = new Map(others?.map((event) => [String(event.place), event]));
    const lanes = new Map(data.names.map(([agent], lane) => [agent, lane]));
    const stages = stagesOf(spread, byEntry), inSpread = stages.flatMap(({ at }) => at);
    const stances = stages.filter(({ name }) => !["shown", "ungraded"].includes(name));
    const ringed = new Set([...marked, ...stances.flatMap(({ at }) => at.map((event) => event.entry))]);
    const chart = svg("svg.lanes", { role: "img", "aria-label": "Each agent's messages in time, and what the chosen one read" });
    const picture = html("div.picture", chart, legend()), chosen = html("div.chosen"), feed = html("div.feed");
    const hasPrivate = events.some((event) => event.private);
    let now = 0, drawnWidth = 0;
    stage.classList.add("trace");
    stage.append(picture, chosen, html("div.transcript", html("h2", "Transcript"), feed));

    const nameOf = (event) => event.speaker ?? names.get(event.place[0]);
    const differs = (event) => Boolean(others) && !isSame(event, twins.get(String(event.place)));
    if (spread.claim) picture.append(genealogy());
    const classesOf = (event) => [ringed.has(event.entry) && ".marked", differs(event) && ".differs", event.index === now && ".now"].filter(Boolean).join("");

    function legend() {
      const origins = new Set(events.map((event) => event.origin));
      const key = (classes, origin, label) => html("li", svg("svg", { viewBox: "-1.6 -1.6 3.2 3.2" }, svg(`path.mark${classes}`, { d: SHAPES[origin] ?? CIRCLE, "data-origin": origin })), label);
      return html("ul.tally.legend", key(".now", null, "chosen"), key(".read", null, "what it read"),
        Object.keys(SHAPES).filter((origin) => origins.has(origin)).map((origin) => key("", origin, origin === "script" ? "scripted" : origin)),
        ringed.size > 0 && key(".marked", null, marked.size ? "marked" : spread.grader ? "a new stance on the claim" : "an agent first says the claim"),
        others && key(".differs", null, "differs"));
    }

    function genealogy() {
      const link = (event) => html("button", { "data-entry": event.entry, onclick: () => seek(event.index) }, `#${event.entry} `, html("bdi", nameOf(event)));
      const notes = [
        spread.grader ? `Stances are model-labelled, by ${spread.grader}.` : "Only the claim's own words are matched, so a paraphrase is missed and a denial can count.",
        inSpread.some((event) => event.basis === "possible") && "Where the log has no prompt, an agent only possibly saw the claim.",
        spread.more && `${counted(Number(spread.more), "later event")} not shown here.`,
      ];
      const inOrder = stages.toSorted((one, next) => one.at[0].index - next.at[0].index);
      return html("div.spread", html("h2", "How the claim spread"), html("q", { dir: "auto" }, spread.claim),
        stages.length ? html("dl", inOrder.map(({ name, label, at }) => [html("dt", label), html("dd", { "data-event": name }, at.map(link))]))
          : html("p", "No agent was found to say it or to be shown it."),
        html("p.note", notes.filter(Boolean).join(" ")));
    }

    function draw() {
      const width = (drawnWidth = picture.clientWidth), named = lanes.size <= MOST_LANES_NAMED, event = events[now];
      const longest = data.names.reduce((most, [, name]) => Math.max(most, name.length), 0);
      const left = Math.min(longest * 6.6 + 22, width * 0.3), top = 22, laneHeight = Math.min(30, (others ? 240 : 400) / lanes.size);
      const height = top + laneHeight * lanes.size + 8;
      // A large swarm needs room for a few messages of every agent.
      const span = Math.min(events.length, Math.max(Math.floor((width - left) / 9), Math.min(3 * lanes.size, MOST_DRAWN)));
      const start = Math.max(0, Math.min(now - Math.floor(span * 0.8), events.length - span));
      const shown = events.slice(start, start + span), pitch = (width - left - 8) / span;
      const radius = Math.max(1.4, Math.min(6, laneHeight / 3, pitch * 0.62 + 1));
      const x = (one) => (one.index < start ? left - 8 : left + (one.index - start + 0.5) * pitch);
      const y = (one) => top + (lanes.get(one.place[0]) + 0.5) * laneHeight;
      const reads = readsOf(event, MOST_LINKS).map((entry) => byEntry.get(entry)).filter(Boolean);

      function mark(one) {
        const state = one.index > now ? ".ahead" : hasRead(event, one.entry) ? ".read" : "";
        const size = one === event || ringed.has(one.entry) ? Math.max(radius * 1.25, 5) : state === ".read" && reads.length < 50 ? Math.max(radius, 3.5) : radius;
        return svg(`path.mark${state}${classesOf(one)}`, { d: SHAPES[one.origin] ?? CIRCLE, transform: `translate(${x(one)},${y(one)}) scale(${size})`, "data-entry": one.entry, "data-origin": one.origin });
      }

      function link(source) {
        const middle = (x(source) + x(event)) / 2, lift = y(source) === y(event) ? Math.min(14, x(event) - middle) : 0;
        return svg("path", { d: `M${x(source)} ${y(source)}C${middle} ${y(source) - lift} ${middle} ${y(event) - lift} ${x(event)} ${y(event)}`, "data-from": source.entry });
      }

      // With too many lanes to name, the chosen agent comes first, and then those that it read, as far as they fit.
      const labels = [];
      const wanted = named ? data.names.map(([agent]) => agent) : [event, ...reads.toReversed()].map((one) => one.place[0]);
      for (const agent of wanted) {
        const at = top + (lanes.get(agent) + 0.5) * laneHeight;
        if (named || labels.every((label) => Math.abs(label.at - at) >= 12)) labels.push({ agent, at });
      }
      const letters = Math.floor((left - 20) / 6.6), clipped = (name) => (name.length > letters ? `${name.slice(0, letters - 1)}…` : name);
      const steps = [];
      for (const one of shown) {
        if (one.place[2] !== events[one.index - 1]?.place[2] && x(one) - (steps.at(-1)?.at ?? -99) > 72 && x(one) < width - 50) steps.push({ step: one.place[2], at: x(one) - pitch / 2 });
      }

      chart.classList.toggle("crowded", !named);
      chart.setAttribute("viewBox", `0 0 ${width} ${height}`);
      fill(chart,
        labels.map(({ agent, at }) => svg(agent === event.place[0] ? "g.lane.now" : "g.lane",
          svg("line", { x1: left - 8, x2: width, y1: at, y2: at }), svg("text", { x: 0, y: at }, clipped(names.get(agent))))),
        steps.map(({ step, at }) => svg("g.step", svg("line", { x1: at, x2: at, y1: 2, y2: height }), svg("text", { x: at + 4, y: 11 }, `step ${step}`))),
        shown.filter((one) => one !== event).map(mark),
        svg(`g.links.${event.basis ?? "declared"}${reads.length > 25 ? ".many" : ""}`, reads.map(link)),
        reads.filter((one) => one.index < start).map(mark), mark(event));
      chart.onclick = ({ clientX, clientY }) => {
        const box = chart.getBoundingClientRect(), distance = (one) => Math.hypot(x(one) - clientX + box.left, y(one) - clientY + box.top);
        seek([...shown, ...reads].reduce((best, one) => (distance(one) < distance(best) ? one : best)).index);
      };
    }

    function heading(event) {
      return html("span.who", `#${event.entry} `, html("bdi.speaker", nameOf(event)), " · ", html("bdi", kindOf(event)), ` · step ${event.place[2]} `,
        marked.has(event.entry) && html("span.tag.bad", "marked"), event.edited && html("span.tag", "changed"),
        stages.map((stage) => stage.at.includes(event) && html(stances.includes(stage) ? "span.tag.bad" : "span.tag", stage.label)),
        event.abandoned && html("span.tag.changed", "changed from ", html("bdi", event.abandoned)), tags(event.place, { words: event.index === now && (options.private || !hasPrivate) }));
    }

    const hidden = (event, most) => options.private && event.private && html("span.private", html("span.tag", "private"), words(event.private, most));
    const preview = () => (options.whole ? Infinity : PREVIEW);
    const remarks = (event) => event.remarks && html("bdi.remarks", event.remarks);
    const line = (event) => html(`button.entry${classesOf(event)}${event.origin?.startsWith("tool") ? ".tool" : ""}`,
      { "data-entry": event.entry, onclick: () => seek(event.index) }, heading(event), words(event.said, preview()), hidden(event, preview()), remarks(event));
    const narration = (lines = []) => lines.map((text) => html("div.entry.narration", { dir: "auto" }, text));

    function list(name, title, some, total, note) {
      return html(`div.${name}`, html("h2", title), note && html("p.note", note),
        some.length > 0 && html("div.feed", some.map(line)), total > some.length && html("p.note", `${counted(total - some.length, "other")} not listed.`));
    }

    function describe() {
      const event = events[now], [read, , note] = BASES[event.basis ?? "declared"], total = readCount(event);
      const readers = events.slice(now + 1, now + 1 + MOST_SEARCHED).filter((one) => hasRead(one, event.entry));
      const readBy = BASES[readers.length && readers.every((one) => one.basis === "possible") ? "possible" : "declared"][1];
      const result = event.origin === "tool call" && readers.find((one) => one.origin === "tool result" && one.place[0] === event.place[0]);
      fill(chosen,
        html("article.card", heading(event),
          event.edited && [html("h2", "Said"), html("div.said", words(event.edited[0])), html("h2", "Delivered")],
          html("div.delivered", words(event.said)), hidden(event), remarks(event),
          result && [html("h2", "Result"), html("div.result", words(result.said))],
          (!event.origin || event.prompted) && html("button.prompt", { onclick: () => inspect(event.place) }, "Prompt and reply")),
        list("reads", total ? `${read} ${counted(total, "message")}` : `${read} no message`, readsOf(event, MOST_LISTED).map((entry) => byEntry.get(entry)).filter(Boolean), total, total > 0 && note),
        readers.length > 0 && list("readers", `${readBy} ${events.length > now + 1 + MOST_SEARCHED ? "at least " : ""}${counted(readers.length, "later message")}`, readers.slice(0, MOST_LISTED), readers.length));
    }

    function show(moment) {
      now = moment;
      fill(feed, events.slice(Math.max(now + 1 - MOST_IN_FEED, 0), now + 1).map((event) => [narration(event.before), line(event)]), now >= events.length - 1 && narration(data.ending));
      feed.scrollTop = feed.scrollHeight;
      if (!events.length) return fill(chosen, html("p.note", "Nothing was said in this trial."));
      draw();
      describe();
    }

    new ResizeObserver(() => events.length && picture.clientWidth && picture.clientWidth !== drawnWidth && requestAnimationFrame(draw)).observe(picture);
    const different = others ? [...events, null].findIndex((event, at) => (event ? !isSame(event, others[at]) : others[at])) : -1;
    return {
      show,
      last: Math.max(events.length - 1, 0),
      pace: Math.max(1.5, lanes.size / 10),
      divergence: different < 0 ? null : different,
      label: (moment) => (events[moment] ? `#${events[moment].entry} of #${events.at(-1).entry}, step ${events[moment].place[2]}` : "no message"),
      endOfSpread: inSpread.length ? Math.max(...inSpread.map((event) => event.index)) : undefined,
      momentOf: (entry) => byEntry.get(entry)?.index,
      about(place) {
        const event = byPlace.get(String(place));
        const spoiler = event?.private && !options.private && "The reply holds this agent's private fields.";
        const unasked = event?.basis === "possible" ? "The log has no prompt for this message."
          : data.logged && "The report holds only the first prompts of so long a log. `swarmlens show --call` prints any.";
        return event && { title: `#${event.entry} ${nameOf(event)}`, spoiler, unasked };
      },
    };
  }

  return {
    mount,
    claimEvents: Object.keys(CLAIM_EVENTS),
    options: (data) => (eventsOf(data).some((event) => event.private) ? [{ name: "private", label: "Private fields", initial: false }] : []),
  };
})();
