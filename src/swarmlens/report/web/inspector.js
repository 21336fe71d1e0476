// The panel that shows an utterance's exact prompt and reply.
"use strict";

SwarmLens.inspector = (() => {
  const { html, fill, load } = SwarmLens;
  const dialog = document.getElementById("inspector"), content = dialog.querySelector(".content");
  const ENDINGS = { cut_off: "cut off by the token cap", refused: "refused" }, LONGEST_UNFOLDED = 4000;
  const LOGGED = "log"; // It stands for the model in an imported log.
  let opening = 0;
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());

  async function attemptsAt(run, [agent, kind, step]) {
    const part = run.parts.findLastIndex(([from, first]) => from < step || (from === step && first <= agent));
    if (part < 0) return [];
    const { texts, places } = await load(`replays/${run.id}.${part}`);
    return Promise.all((places[`${agent}:${kind}:${step}`] ?? []).map(async ([pictures, lines, ...rest]) => {
      const [system, model, parameters, schema, reply, ending, tools, history] = rest.map((number) => texts[number]);
      const user = lines.map((number) => texts[number]).join("\n");
      const messages = history ? await messagesOf(run, history) : [
        { heading: "system", pictures: [], text: system },
        { heading: "user", pictures: pictures.map((number) => texts[number]), text: user },
      ];
      return { messages, history, model, parameters, schema, reply, ending, tools };
    }));
  }

  /** A history is stored as its last message and the hash of the history before it. */
  async function messagesOf(run, history) {
    const { texts, links } = await load(`replays/${run.id}.histories`), messages = [];
    for (let hash = history; hash; hash = links[hash][0]) {
      const [, heading, pictures, text] = links[hash];
      messages.push({ hash, heading, pictures, text: texts[text] });
    }
    return messages.reverse();
  }

  /** A long text starts folded, so that what follows it can be found. */
  function folded(selector, text) {
    const block = html(selector, text), unfold = `Show all ${text.length.toLocaleString("en")} characters`;
    if (text.length <= LONGEST_UNFOLDED) return block;
    block.classList.add("folded");
    const onclick = ({ target }) => (target.textContent = block.classList.toggle("folded") ? unfold : "Fold");
    return [html("button.fold", { onclick }, unfold), block];
  }

  function message({ heading, pictures, text }) {
    return html("div.message", html("h3", heading[0].toUpperCase() + heading.slice(1)),
      pictures.map((src) => html("img", { src, alt: "A picture in the prompt" })),
      folded(heading === "system" || heading === "user" ? `pre.${heading}` : "pre", text));
  }

  function attempt({ messages, history, model, parameters, schema, reply, ending, tools }, number, all) {
    if (model === LOGGED) return html("div.attempt", html("h3", "Reply"), folded("pre.reply", reply), html("h3", "Prompt, as the log holds it"), folded("pre.user", messages[1].text));
    // A call in a tool loop repeats all the messages of the call before it.
    const repeated = history && number ? messages.findIndex(({ hash }) => hash === all[number - 1].history) + 1 : 0;
    return html("div.attempt",
      model ? html("p.note", all.length > 1 ? `${history ? "Call" : "Attempt"} ${number + 1} of ${all.length}, sent` : "Sent", ` to ${model}`)
        : html("p.banner", "A simulated agent answered, so nothing was sent. A model in its seat would have got this prompt."),
      model && [html("h3", "Reply ", ending in ENDINGS && html("span.tag.bad", ENDINGS[ending])), reply || !(ending in ENDINGS) ? folded("pre.reply", reply) : html("p.note", "The reply held no words.")],
      repeated > 0 && html("p.note", "The prompt is that of the call above, followed by:"),
      messages.slice(repeated).map(message),
      tools !== "" && html("details", html("summary", "Tools"), html("pre.tools", tools)),
      model && html("details", html("summary", "Parameters and schema"), html("pre", parameters, "\n\n", schema || "No schema was sent.")));
  }

  function nothingSent(run, unasked) {
    if (unasked || run.prompted || run.condition.mark === "real") return html("p", unasked || "No question was asked here: a patch or the game itself set it.");
    return html("p.banner", "A simulated agent answered, so nothing was sent. To add the prompts that a model would have got, run ",
      html("code", `swarmlens report DIR --trial ${run.id}`), ". In a very large trial that adds the first ones, and ", html("code", "swarmlens show --call"), " prints any.");
  }

  return {
    dialog,
    /** `about` is the scene's own account of the entry: a title, any details, any warning to give before a spoiler,
     * and why no question was asked, if none was. */
    async open(run, place, { title, details, spoiler, unasked }) {
      // It opens before its text has loaded. Opening later, it could do so over another trial, or after Esc.
      fill(dialog.querySelector("h2"), title);
      fill(content, html("p.note", "Loading…"));
      if (!dialog.open) dialog.showModal();
      const turn = ++opening, attempts = await attemptsAt(run, place).catch((error) => error);
      if (turn !== opening) return;
      const exchange = attempts instanceof Error ? html("p.banner", attempts.message) : attempts.length ? attempts.map(attempt) : nothingSent(run, unasked);
      const reveal = () => fill(content, exchange, details);
      if (spoiler) fill(content, html("p", spoiler), html("button.primary", { onclick: reveal }, "Show the prompt and reply"));
      else reveal();
      dialog.scrollTop = 0;
    },
  };
})();
