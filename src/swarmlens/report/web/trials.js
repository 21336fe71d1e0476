// The overview's table of trials. Only the page in view is loaded, until the reader sorts or filters.
"use strict";

(() => {
  const { html, fill, load, text, words, filter } = SwarmLens;
  const section = document.getElementById("trials");
  const PAGE = 15, MOST_CHOICES = 40;

  function columnsOf({ conditions, columns, whole }) {
    const settings = [...new Set(conditions.flatMap((condition) => Object.keys(condition.swept)))];
    const ofCondition = (name, read) => ({ name, read: (row) => read(conditions[row[0]]), choices: [...new Set(conditions.map(read))] });
    const marks = ofCondition("agents_are", (condition) => condition.mark);
    return [
      { name: "trial", read: (row) => `${conditions[row[0]].id}-${row[1]}` },
      ...settings.map((name) => ofCondition(name, ({ swept }) => (name in swept ? swept[name] ?? "unset" : null))),
      ...(marks.choices.length > 1 ? [marks] : []),
      { name: "seed", read: (row) => row[1] },
      ...(whole ? [] : [{ name: "status", read: (row) => row[2] }]),
      ...columns.map((name, index) => ({ name, read: (row) => row[3 + index] })),
    ];
  }

  /** Missing values go last in either direction, and words after numbers. */
  function sorted(rows, { read }, direction) {
    const order = (a, b) => (typeof a !== typeof b ? (typeof a === "string") - (typeof b === "string") : (a > b) - (a < b));
    const keyed = rows.map((row) => [read(row), row]);
    return keyed.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : direction * order(a, b))).map(([, row]) => row);
  }

  async function start() {
    const [index, replays] = await Promise.all([load("trials/index"), load("replays/index")]);
    const replayed = new Map(replays.map(({ id, seeds }) => [id, new Set(seeds)]));
    const columns = columnsOf(index), chosen = new Map(), asked = new URLSearchParams(location.search);
    const search = html("input", { type: "search", "aria-label": "Filter", value: asked.get("filter"), placeholder: "Filter: any word, or a test such as seed < 5", oninput: () => draw(0) });
    const problem = html("p.banner", { role: "alert", hidden: true });
    let by = columns.find(({ name }) => name === asked.get("sort")), direction = asked.has("descending") ? -1 : 1, drawing = 0;

    /** The address holds the filter, the order and the page. Links to replays carry it, for their link back. */
    function query(first) {
      const state = new URLSearchParams([...chosen].map(([{ name }, value]) => [`only.${name}`, value]));
      if (search.value) state.set("filter", search.value);
      if (by) state.set("sort", by.name);
      if (by && direction < 0) state.set("descending", "");
      if (first) state.set("page", first / PAGE + 1);
      return String(state) && `?${state}`;
    }

    async function rowsBetween(first, stop) {
      const skipped = Math.floor(first / index.part), parts = [];
      for (let part = skipped; part * index.part < Math.min(stop, index.rows); part++) parts.push(load(`trials/${part}`));
      return (await Promise.all(parts)).flat().slice(first - skipped * index.part, stop - skipped * index.part);
    }

    async function pageAt(first) {
      if (!by && !chosen.size && !search.value) return [await rowsBetween(first, first + PAGE), index.rows];
      const all = await rowsBetween(0, index.rows);
      const tests = [filter(search.value, columns, all), ...[...chosen].map(([{ read }, value]) => (row) => read(row) === value)];
      const rows = all.filter((row) => tests.every((test) => test(row)));
      return [(by ? sorted(rows, by, direction) : rows).slice(first, first + PAGE), rows.length];
    }

    function line(row) {
      const [id, ...cells] = columns.map(({ read }) => text(read(row)));
      const linked = replayed.get(index.conditions[row[0]].id)?.has(row[1]);
      const name = linked ? html("a", { href: `replay.html${location.search}#${new URLSearchParams({ trial: id })}`, title: "Replay" }, id) : id;
      return html("tr", html("th", { scope: "row" }, name), cells.map((cell) => html("td", { dir: "auto" }, cell)));
    }

    async function draw(first) {
      // Until the rows come, these would turn the pages of the table that is leaving.
      previous.onclick = next.onclick = null;
      const turn = ++drawing, [rows, total, failure] = await pageAt(first).catch((error) => [[], 0, error.message]);
      if (turn !== drawing) return;
      if (first && !rows.length) return draw(0); // An old address may name a page that is no longer there.
      if (query(first) !== location.search) history.replaceState(null, "", location.pathname + query(first) + location.hash);
      fill(problem, failure).hidden = !failure;
      fill(section.querySelector("tbody"), rows.map(line));
      heads.forEach((head, at) => (columns[at] === by ? head.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending") : head.removeAttribute("aria-sort")));
      count.textContent = total ? `${(first + 1).toLocaleString("en")} to ${(first + rows.length).toLocaleString("en")} of ${total.toLocaleString("en")}` : failure ? "" : "No trial matches.";
      Object.assign(previous, { disabled: !first, onclick: () => draw(first - PAGE) });
      Object.assign(next, { disabled: first + PAGE >= total, onclick: () => draw(first + PAGE) });
    }

    function sortBy(column) {
      [by, direction] = [column, column === by ? -direction : 1];
      draw(0);
    }

    function menu(column) {
      const choices = column.choices.filter((choice) => choice !== null);
      function onchange({ target }) {
        if (target.selectedIndex) chosen.set(column, choices[target.selectedIndex - 1]);
        else chosen.delete(column);
        draw(0);
      }
      const wanted = choices.findIndex((choice) => String(choice) === asked.get(`only.${column.name}`));
      if (wanted >= 0) chosen.set(column, choices[wanted]);
      const options = ["any", ...choices].map((choice, at) => html("option", { selected: at === wanted + 1 }, `${words(column.name)}: ${text(choice)}`));
      return html("select", { "aria-label": column.name, onchange }, options);
    }

    const heads = columns.map((column) => html("th", { scope: "col" }, html("button", { onclick: () => sortBy(column) }, words(column.name))));
    const [count, previous, next] = [html("span", { role: "status" }), html("button", "Previous"), html("button", "Next")];
    fill(section.querySelector("thead"), html("tr", heads));
    fill(section.querySelector(".filters"), search, columns.filter(({ choices }) => choices?.length <= MOST_CHOICES).map(menu));
    fill(section.querySelector(".pager"), count, previous, next);
    section.querySelector(".filters").after(problem);
    await draw(PAGE * Math.max(parseInt(asked.get("page")) - 1 || 0, 0));
  }

  start().catch((error) => fill(section.querySelector(".pager"), html("p.banner", error.message)));
})();
