// The replay's shell: it loads a trial, keeps the time and the address, and lets the game's scene draw each moment.
"use strict";

(() => {
  const { html, fill, load, unpack, text, inspector } = SwarmLens;
  const $ = (id) => document.getElementById(id);
  const scene = SwarmLens.scene;
  const MOST_SEEDS_AT_ONCE = 100, trials = new Map(), options = {};
  let conditions, runs = [], now = 0, last = 0, playing = null, inspected = null, opening = 0, addressing, shown, marked = [];

  const idOf = (condition, seed) => `${condition.id}-${seed}`;
  const parent = (id) => `${trials.get(id).condition.parent}-${trials.get(id).seed}`;
  const original = (id) => (trials.has(parent(id)) ? original(parent(id)) : id);

  function address() {
    const state = { trial: runs.at(-1).id, t: now };
    for (const { name, initial } of scene.options?.(runs[0].data) ?? []) if (options[name] !== initial) state[name] = options[name];
    if (marked.length) state.marked = marked.join(",");
    if (inspected) state[inspected.run === runs.at(-1) ? "entry" : "original"] = inspected.place.join(":");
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

  function listed(title, values) {
    const pairs = Object.entries(values).filter(([, value]) => value !== null);
    return html("details", html("summary", title), html("dl.design", pairs.map(([name, value]) => html("div", html("dt", name), html("dd", text(value))))));
  }

  function mount(run) {
    const stage = html("div.stage"), other = runs.find((one) => one !== run), patched = run === runs.at(-1) && run.condition.parent;
    const heading = html("h1"), note = html("code.patch", { title: run.condition.settings.patch }, run.condition.settings.patch);
    run.ended = html("span.tag", "ended earlier");
    $("stages").append(html("section.run",
      html("header", heading, html("code", run.id), html("small.model", run.condition.settings.model), run.ended, run.condition.settings.patch && note), stage,
      listed("Settings", run.condition.settings), listed("Measures at the end", run.measures)));
    // A patch can renumber entries, so the numbers in an address are those of the original.
    const own = new Set(run === runs[0] ? marked : []);
    run.view = scene.mount(stage, run.data, { options, other: other?.data, marked: own, seek, inspect: (place) => inspect(run, place) });
    heading.textContent = patched ? "Patched" : other ? "Original" : run.view.title ?? `Seed ${run.seed}`;
    if (other && !patched) $("options").prepend(html("b", run.view.title));
  }

  function control({ name, label, choices, initial }, asked) {
    const allowed = choices?.map(([value]) => value) ?? [false, true];
    options[name] = allowed.find((value) => String(value) === asked.get(name)) ?? initial;
    function onchange({ target }) {
      options[name] = choices ? allowed[target.selectedIndex] : target.checked;
      show(now);
    }
    if (!choices) return html("label", html("input", { type: "checkbox", name, checked: options[name], onchange }), label);
    return html("label", label, html("select", { name, onchange }, choices.map(([value, words]) => html("option", { value, selected: value === options[name] }, words))));
  }

  function menu(id, entries, chosen) {
    fill($(id), entries.map(([value, label]) => html("option", { value, selected: value === chosen }, label)));
    $(id).hidden = id !== "seed" && entries.length < 2;
  }

  /** Another condition opens at the same seed, which is the same world. */
  function menus(id) {
    const root = original(id), { condition, seed } = trials.get(root);
    const studied = conditions.filter((one) => !one.parent);
    menu("condition", studied.map((one) => [idOf(one, one.seeds.includes(seed) ? seed : one.seeds[0]), one.label]), root);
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
    inspector.dialog.close();
    menus(id);
    $("notice").textContent = [...new Set(runs.map((run) => run.condition.notice))].join(" ").trim();
    $("notice").hidden = !$("notice").textContent;
    fill($("options"), (scene.options?.(runs[0].data) ?? []).map((option) => control(option, asked)));
    fill($("stages"));
    $("stages").classList.toggle("pair", runs.length > 1);
    runs.forEach(mount);
    const divergence = runs.length > 1 ? runs[1].view.divergence : undefined;
    if (divergence !== undefined) $("options").append(divergence === null ? html("span.note", "No answer differs from the original's.")
      : html("button", { id: "divergence", onclick: () => seek(divergence) }, "Go to the first difference"));
    $("time").max = last = Math.max(...runs.map((run) => run.view.last));
    document.querySelector(".controls").hidden = false;
    const message = asked.has("message") ? Number(asked.get("message")) : marked[0];
    show(Number(asked.get("t") ?? runs[0].view.momentOf?.(message)));
    const [agent, kind, step] = (asked.get("entry") ?? asked.get("original"))?.split(":") ?? [];
    const run = asked.has("entry") ? runs.at(-1) : runs[0], place = [Number(agent), kind, Number(step)];
    if (kind && run.view.about(place)) await inspect(run, place);
  }

  function fail(error) {
    pause();
    [runs, shown] = [[], null];
    document.querySelector(".controls").hidden = true;
    fill($("options"));
    fill($("stages"), html("p.banner", error.message));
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
  $("link").onclick = async () => {
    readdress();
    $("link").textContent = await Promise.resolve().then(() => navigator.clipboard.writeText(location.href)).then(() => "Copied", () => "Copy the address");
    setTimeout(() => ($("link").textContent = "Copy link"), 1500);
  };
  for (const id of ["condition", "seed", "patch"]) $(id).onchange = () => (location.hash = new URLSearchParams({ trial: $(id).value }));
  inspector.dialog.addEventListener("close", () => {
    if (!inspected || inspector.dialog.open) return;
    inspected = null;
    remember();
  });
  document.addEventListener("keydown", (event) => {
    if (!runs.length || inspector.dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("select") && !["ArrowLeft", "ArrowRight"].includes(event.key)) return;
    const stride = event.shiftKey ? 10 : 1;
    const moment = { ArrowLeft: now - stride, ArrowRight: now + stride, Home: 0, End: last }[event.key];
    if (moment !== undefined) seek(moment);
    else if (event.key === " " && !event.target.matches("button, summary, [type=checkbox]")) toggle();
    else return;
    event.preventDefault();
  });
  window.addEventListener("hashchange", follow);
  follow();
})();
