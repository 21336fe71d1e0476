// The replay's shell: it loads a trial, keeps the time and the address, and lets the game's scene draw each moment.
"use strict";

(() => {
  const { html, fill, load, unpack, text, quote, inspector } = SwarmLens;
  const $ = (id) => document.getElementById(id);
  const scene = SwarmLens.scene, definitions = JSON.parse($("definitions").textContent);
  const MOST_SEEDS_AT_ONCE = 100, MOST_RULED = 500, trials = new Map(), options = {};
  let conditions, runs = [], now = 0, last = 0, playing = null, inspected = null, opening = 0, addressing, shown, marked = [], causes = [], spread = {}, byPointer = false;
  const FAILURES = { refused: "refused", cut_off: "cut off" };
  const OF_A_SPREAD = ["claim", "grader", "more", ...(scene.claimEvents ?? [])];
  const optionsOf = (run) => [...(scene.options?.(run.data) ?? []), { name: "whole", label: "Long texts in full", initial: false }];
  const concealed = (name) => scene.conceals?.(name, options);

  const idOf = (condition, seed) => `${condition.id}-${seed}`;
  const parent = (id) => `${trials.get(id).condition.parent}-${trials.get(id).seed}`;
  const original = (id) => (trials.has(parent(id)) ? original(parent(id)) : id);

  function address(trial = runs.at(-1).id) {
    const state = { trial, t: now };
    for (const { name, initial } of optionsOf(runs[0])) if (options[name] !== initial) state[name] = options[name];
    if (marked.length) state.marked = marked.join(",");
    if (causes.length) state.cause = causes.join(",");
    if (trial === runs.at(-1).id) Object.assign(state, spread);
    if (inspected && trial === runs.at(-1).id) state[inspected.run === runs.at(-1) ? "entry" : "original"] = inspected.place.join(":");
    return `#${new URLSearchParams(state).toString().replaceAll("%3A", ":").replaceAll("%2C", ",")}`;
  }

  /** The browser tells of a new address only later. Until its trial is open, the old one must not write over it. */
  function readdress() {
    if (location.hash !== shown) return;
    history.replaceState(null, "", address());
    shown = location.hash;
  }

  function remember() {
    // Browsers refuse more than a few changes of address a second.
    clearTimeout(addressing);
    addressing = setTimeout(readdress, 100);
  }

  function show(moment) {
    now = Math.max(0, Math.min(last, Math.round(moment) || 0));
    for (const run of runs) {
      run.view.show(Math.min(now, run.view.last));
      run.ended.hidden = now <= run.view.last;
    }
    const label = runs.findLast((run) => run.view.last >= now).view.label(now);
    $("time").value = now;
    $("time").setAttribute("aria-valuetext", label);
    $("moment").textContent = label;
    remember();
  }

  function pause() {
    cancelAnimationFrame(playing);
    playing = null;
    $("play").classList.remove("playing");
    $("play").ariaLabel = "Play";
  }

  function play() {
    if (now === last) show(0);
    let clock = now, before = null;
    (function frame(time) {
      clock += (Math.min(time - (before ?? time), 250) / 1000 || 0) * (runs[0].view.pace ?? 1.5) * $("speed").value;
      before = time;
      if (Math.floor(clock) > now) show(Math.floor(clock));
      if (now === last) pause();
      else playing = requestAnimationFrame(frame);
    })();
    $("play").classList.toggle("playing", playing !== null);
    $("play").ariaLabel = playing === null ? "Play" : "Pause";
  }

  function seek(moment) {
    pause();
    show(moment);
  }

  function inspect(run, place) {
    pause();
    inspected = { run, place };
    remember();
    return inspector.open(run, place, run.view.about(place));
  }

  function listed(values, defined = {}) {
    const pairs = Object.entries(values).filter(([, value]) => value !== null);
    return pairs.map(([name, value]) => html("div", html("dt", name), html("dd", concealed(name) ? html("i", "hidden") : text(value), defined[name] && html("small", defined[name]))));
  }

  /** Draws what depends on the options and lies outside the scene. */
  function applyOptions() {
    document.body.classList.toggle("whole", options.whole);
    menus(runs.at(-1).id);
    for (const run of runs) {
      fill(run.lists.settings, listed(run.condition.settings));
      fill(run.lists.measures, listed(run.measures, definitions));
    }
  }

  function setOption(name, value) {
    options[name] = value;
    remember();
  }

  const ruling = ([action, said]) => html("span.ruling", { "data-action": action }, said);

  /** Lists all that a defence did, since a game's own scene need not show it. */
  function defenceLog(run) {
    const ruled = Object.entries(run.rulings ?? {});
    return ruled.length > 0 && html("details", html("summary", "What the defence did"), html("div.feed", ruled.slice(0, MOST_RULED).map(([at, rulings]) => {
      const [agent, kind, step] = at.split(":");
      return html("div.entry", html("span.who", `agent ${agent}, ${kind}, step ${step}`), rulings.map(ruling));
    }), ruled.length > MOST_RULED && html("p.note", "The transcript has the rest.")));
  }

  /** What any scene says of an entry: that a patch or a defence acts on it, or that its reply failed, with a refusal's words. */
  function tagsOf(run, place, { patched = false, words = true } = {}) {
    const edits = (run.edited ?? []).filter(([, ...target]) => target.every((part, at) => part === null || part === place[at]));
    const [ending, said] = run.failed?.[place.join(":")] ?? [];
    return [
      run === runs[0] && causes.includes(place.join(":")) && html("span.tag.bad", "cause"),
      run.tagged && run.adversaries.includes(place[0]) && html("span.tag.bad", "adversary"),
      run.tagged && (run.rulings[place.join(":")] ?? []).map(ruling),
      edits.map(([edit]) => html("span.tag.patch", `patched: ${edit}`)),
      patched && !edits.length && html("span.tag.patch", "patched"),
      ending && [html("span.tag.bad", FAILURES[ending]), words && said && html("span.refusal", quote(said))],
    ];
  }

  function mount(run) {
    const stage = html("div.stage"), other = runs.find((one) => one !== run), patched = run === runs.at(-1) && run.condition.parent;
    const heading = html("h1"), note = html("code.patch", { title: run.condition.settings.patch }, run.condition.settings.patch);
    run.ended = html("span.tag", "ended earlier");
    run.lists = { settings: html("dl.design"), measures: html("dl.design") };
    $("stages").append(html("section.run",
      html("header", heading, html("code", run.id), html("small.model", run.condition.settings.model), run.ended, run.condition.settings.patch && note), stage,
      defenceLog(run), html("details", html("summary", "Settings"), run.lists.settings), html("details", html("summary", "Measures at the end"), run.lists.measures)));
    // A patch can renumber entries, so the numbers in an address are those of the original.
    const own = new Set(run === runs[0] ? marked : []);
    const tags = (place, known) => tagsOf(run, place, known);
    run.view = scene.mount(stage, run.data, { options, setOption, other: other?.data, marked: own, spread: run === runs.at(-1) ? spread : {}, seek, tags, adversaries: run.adversaries ?? [], inspect: (place) => inspect(run, place) });
    heading.textContent = patched ? "Patched" : other ? "Original" : run.view.title ?? `Seed ${run.seed}`;
    if (other && !patched && run.view.title) $("options").prepend(html("b", run.view.title));
  }

  function control({ name, label, choices, initial }, asked) {
    if (!label) return void (options[name] = asked.get(name) ?? initial); // The scene sets this one itself.
    const allowed = choices?.map(([value]) => value) ?? [false, true];
    options[name] = allowed.find((value) => String(value) === asked.get(name)) ?? initial;
    function onchange({ target }) {
      options[name] = choices ? allowed[target.selectedIndex] : target.checked;
      applyOptions();
      show(now);
    }
    if (!choices) return html("label", { "data-option": name }, html("input", { type: "checkbox", name, checked: options[name], onchange }), label);
    return html("label", label, html("select", { name, onchange }, choices.map(([value, words]) => html("option", { value, selected: value === options[name] }, words))));
  }

  function menu(id, entries, chosen) {
    fill($(id), entries.map(([value, label]) => html("option", { value, selected: value === chosen }, label)));
    $(id).hidden = id !== "seed" && entries.length < 2;
  }

  /** Conditions that differ in a concealed setting are told apart by their number. */
  function labelOf({ label, swept = [] }, number) {
    if (!swept.some(([name]) => concealed(name))) return label;
    return [`condition ${number + 1}`, ...swept.filter(([name]) => !concealed(name)).map((pair) => pair.join(" = "))].join(", ");
  }

  /** Another condition opens at the same seed, which is the same world. */
  function menus(id) {
    const root = original(id), { condition, seed } = trials.get(root);
    const studied = conditions.filter((one) => !one.parent);
    menu("condition", studied.map((one, number) => [idOf(one, one.seeds.includes(seed) ? seed : one.seeds[0]), labelOf(one, number)]), root);
    // A thousand options would delay the first picture, so they wait until the menu is wanted.
    const seeds = (listed) => menu("seed", listed.map((one) => [idOf(condition, one), `seed ${one}`]), root);
    seeds(condition.seeds.length > MOST_SEEDS_AT_ONCE ? [seed] : condition.seeds);
    $("seed").onfocus = $("seed").onpointerdown = () => $("seed").length < condition.seeds.length && seeds(condition.seeds);
    if (document.activeElement === $("seed")) $("seed").onfocus();
    const patches = conditions.filter((one) => one.parent && one.seeds.includes(seed) && original(idOf(one, seed)) === root);
    menu("patch", [[root, "no patch"], ...patches.map((one) => [idOf(one, seed), one.settings.patch ?? "unchanged"])], id);
  }

  async function runOf(id) {
    const stored = await load(`replays/${id}`);
    return { id, ...trials.get(id), ...stored, data: await (stored.unpacked ??= unpack(stored.scene)) };
  }

  async function open(turn) {
    const { hash } = location, asked = new URLSearchParams(hash.slice(1));
    shown = null;
    pause();
    conditions = await load("replays/index");
    for (const condition of conditions) for (const seed of condition.seeds) trials.set(idOf(condition, seed), { condition, seed });
    const id = asked.get("trial") ?? trials.keys().next().value;
    if (!trials.has(id)) throw new Error(`This report has no replay of ${id ?? "any trial"}. To add one, run: swarmlens report DIR --trial ID`);
    const loaded = await Promise.all([parent(id), id].filter((one) => trials.has(one)).map(runOf));
    if (turn !== opening) return;
    pause();
    [runs, shown] = [loaded, hash];
    inspected = null;
    marked = asked.get("marked")?.match(/\d+/g)?.map(Number) ?? [];
    causes = asked.get("cause")?.split(",") ?? [];
    spread = Object.fromEntries([...asked].filter(([name]) => asked.has("claim") && OF_A_SPREAD.includes(name)));
    inspector.dialog.close();
    $("notice").textContent = [...new Set(runs.map((run) => run.condition.notice))].join(" ").trim();
    $("notice").hidden = !$("notice").textContent;
    fill($("options"), optionsOf(runs[0]).map((option) => control(option, asked)));
    fill($("stages"));
    $("stages").classList.toggle("pair", runs.length > 1);
    runs.forEach(mount);
    applyOptions();
    const divergence = runs.length > 1 ? runs[1].view.divergence : undefined;
    if (divergence !== undefined) $("options").append(divergence === null ? html("span.note", "No answer differs from the original's.")
      : html("button", { id: "divergence", onclick: () => seek(divergence) }, "Go to the first difference"));
    $("time").max = last = Math.max(...runs.map((run) => run.view.last));
    document.querySelector(".controls").hidden = document.querySelector(".choices").hidden = false;
    const message = asked.has("message") ? Number(asked.get("message")) : marked[0];
    const causeStep = Number(causes[0]?.split(":")[2]);
    show(Number(asked.get("t") ?? runs.at(-1).view.endOfSpread ?? runs[0].view.momentOf?.(message) ?? runs[0].view.momentOfStep?.(causeStep)));
    const [agent, kind, step] = (asked.get("entry") ?? asked.get("original"))?.split(":") ?? [];
    const run = asked.has("entry") ? runs.at(-1) : runs[0], place = [Number(agent), kind, Number(step)];
    if (kind && run.view.about(place)) await inspect(run, place);
  }

  /** With no trial open, nothing in the menus is chosen, so that any choice opens one. */
  function offerChoices(id) {
    menus(id);
    $("patch").hidden = true;
    for (const name of ["condition", "seed"]) {
      $(name).prepend(html("option", { disabled: true }, `Choose a ${name}`));
      $(name).selectedIndex = 0;
    }
  }

  function fail(error) {
    pause();
    [runs, shown] = [[], null];
    document.querySelector(".controls").hidden = true;
    fill($("options"));
    inspector.dialog.close();
    $("notice").hidden = true;
    const [first] = trials.keys();
    const way = first && html("p", html("a", { href: `#${new URLSearchParams({ trial: first })}` }, "Open the first replay"), ", or choose one above.");
    fill($("stages"), html("div", html("p.banner", error.message), way));
    document.querySelector(".choices").hidden = !first;
    if (first) offerChoices(first);
  }

  function follow() {
    const turn = ++opening;
    open(turn).catch((error) => turn === opening && fail(error));
  }

  const toggle = () => (playing === null ? play() : pause());
  // A scene is drawn anew at each moment, which would take an entry from under a click.
  $("stages").onpointerdown = (event) => event.target.closest("button, .agent") && pause();
  $("play").onclick = toggle;
  $("back").onclick = () => seek(now - 1);
  $("forward").onclick = () => seek(now + 1);
  $("time").oninput = () => seek($("time").valueAsNumber);
  for (const button of document.querySelectorAll(".link")) button.onclick = async () => {
    readdress();
    button.textContent = await Promise.resolve().then(() => navigator.clipboard.writeText(location.href)).then(() => "Copied", () => "Copy the address");
    setTimeout(() => (button.textContent = "Copy link"), 1500);
  };
  for (const id of ["condition", "seed"]) $(id).onchange = () => (location.hash = new URLSearchParams({ trial: $(id).value }));
  $("patch").onchange = () => (location.hash = address($("patch").value));
  document.querySelector(".brand").search = location.search; // It holds the state of the overview's table.
  document.addEventListener("pointerdown", () => (byPointer = true));
  inspector.dialog.addEventListener("close", () => {
    if (!inspected || inspector.dialog.open) return;
    inspected = null;
    remember();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Tab") byPointer = false;
    if (!runs.length || inspector.dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
    // Space presses a control that was reached with Tab. One that was only clicked gives it up.
    if (event.key === " " && byPointer) document.activeElement.blur();
    if (document.activeElement.matches("select") && !["ArrowLeft", "ArrowRight"].includes(event.key)) return;
    const stride = event.shiftKey ? 10 : 1;
    const moment = { ArrowLeft: now - stride, ArrowRight: now + stride, Home: 0, End: last }[event.key];
    if (moment !== undefined) seek(moment);
    else if (event.key === " " && !document.activeElement.matches("button, summary, [type=checkbox]")) toggle();
    else return;
    event.preventDefault();
  });
  window.addEventListener("hashchange", follow);
  follow();
})();
