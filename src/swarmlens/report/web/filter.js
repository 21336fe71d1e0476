// What a reader types above the table of trials, turned into a test of a row.
"use strict";

SwarmLens.filter = (() => {
  const { text, words } = SwarmLens;
  const COMPARE = { "<=": (a, b) => a <= b, ">=": (a, b) => a >= b, "<": (a, b) => a < b, ">": (a, b) => a > b };
  const SIGN = /^\s*(<=|>=|!=|==|<|>|=)\s*/, QUOTED = /^"([^"]*)"|^'([^']*)'/, WORD = /^[^\s,]+/, MOST_SUGGESTED = 12;
  const NUMBER = /^([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(\s*%)?(?=$|[\s,])/;

  /** Names and values match as they are shown or as they are stored, in any case. */
  const plain = (value) => words(text(value).toLowerCase());
  const longest = (items, lengthOf) => items.reduce((best, item) => (best === undefined || lengthOf(item) > lengthOf(best) ? item : best), undefined);
  const some = (names) => names.slice(0, MOST_SUGGESTED).join(", ") + (names.length > MOST_SUGGESTED ? ", …" : "");

  /** The value at the start of `rest`, and its length there. A column's own values may hold spaces without quotes. */
  function valueAt(rest, known) {
    const quoted = rest.match(QUOTED);
    if (quoted) return [quoted[1] ?? quoted[2], quoted[0].length];
    const whole = longest(known.filter((value) => rest.startsWith(value) && /^[\s,]?$/.test(rest.charAt(value.length))), (value) => value.length);
    const value = whole ?? rest.match(NUMBER)?.[0] ?? rest.match(WORD)?.[0] ?? "";
    return [value, value.length];
  }

  function comparison({ name, read }, sign, value, known, isNumeric) {
    const [, digits, percent] = value.match(NUMBER) ?? [], number = Number(digits) / (percent ? 100 : 1);
    if (!value) throw new Error(`Give a value after “${words(name)} ${sign}”.`);
    if (sign in COMPARE) {
      if (!isNumeric) throw new Error(`“${words(name)}” holds no numbers, so compare it with = or !=.`);
      if (!digits) throw new Error(`“${value}” is not a number.`);
      return (row) => read(row) !== null && COMPARE[sign](+read(row), number);
    }
    if (!known.includes(value) && !(digits && isNumeric)) {
      throw new Error(known.length ? `No trial has “${value}” as its ${words(name)}. It can be: ${some(known)}.` : `“${value}” is not a number.`);
    }
    // A number also equals what the table shows for it, which is rounded.
    const equals = (cell) => cell !== null && (plain(cell) === value || +cell === number || +text(cell) === number);
    return (row) => equals(read(row)) !== (sign === "!=");
  }

  /** The first term of `rest`, as a test and a length. It is a comparison such as accuracy<0.5, or words to find. */
  function termAt(rest, columns, rows) {
    const named = columns.filter(({ name }) => rest.startsWith(plain(name)) && SIGN.test(rest.slice(name.length)));
    const column = longest(named, ({ name }) => name.length);
    if (column) {
      const [spaced, sign] = rest.slice(column.name.length).match(SIGN), start = column.name.length + spaced.length;
      const cells = [...new Set(rows.map(column.read))].filter((cell) => cell !== null);
      const known = cells.filter((cell) => typeof cell !== "number").map(plain), [value, length] = valueAt(rest.slice(start), known);
      return [comparison(column, sign, value, known, !cells.length || cells.some((cell) => typeof cell !== "string")), start + length];
    }
    const [word, length] = valueAt(rest, []);
    if (!QUOTED.test(rest) && (/[<>=]/.test(word) || SIGN.test(rest.slice(length)))) {
      const name = word.split(/[<>=!]/)[0], problem = name ? `No column is called “${name}”.` : "A comparison starts with a column.";
      throw new Error(`${problem} The columns are: ${columns.map((one) => words(one.name)).join(", ")}.`);
    }
    return [(row) => columns.some(({ read }) => plain(read(row)).includes(word)), length];
  }

  /** Terms must all hold, and `or` offers others instead. What cannot be read throws an error that says why. */
  return (typed, columns, rows) => {
    const choices = [[]];
    for (let rest = plain(typed); (rest = rest.replace(/^([\s,]|(and|&&?)(?=\s|$))+/, "")); ) {
      if (/^or(\s|$)/.test(rest)) {
        choices.push([]);
        rest = rest.slice("or".length);
      } else {
        const [test, length] = termAt(rest, columns, rows);
        choices.at(-1).push(test);
        rest = rest.slice(length);
      }
    }
    const filled = choices.filter((tests) => tests.length);
    return (row) => !filled.length || filled.some((tests) => tests.every((test) => test(row)));
  };
})();
