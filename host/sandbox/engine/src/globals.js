// What every script starts with, which docs/feedmill.d.ts declares. A loop compiles this for each
// item, so all that can wait is in prelude.js.

/** Sets the globals. Only `known` variables can be read, and only `writes` set. */
export function install(native, known, writes) {
  const undeclared = new Proxy({}, {
    get(plain, name) {
      if (typeof name === "symbol" || name in plain || name === "toJSON") return plain[name];
      throw new ReferenceError(`the variable \`${name}\` is not in \`reads\``);
    },
    set(_, name) {
      throw new ReferenceError(`the variable \`${String(name)}\` is not in \`writes\``);
    },
  });
  const vars = {};
  for (const [name, value] of Object.entries(known)) {
    const [owner, ...rest] = name.split(".");
    const field = rest.join(".");
    Object.defineProperty(vars, name, { value, enumerable: !field, writable: writes.includes(name) });
    if (field) (vars[owner] ??= {})[field] = value;
  }
  Object.setPrototypeOf(vars, undeclared);

  const log = (...values) => native.log(values);
  Object.assign(globalThis, {
    vars,
    emit: native.emit,
    newUuid: native.newUuid,
    localTime: (instant = new Date()) => new Date(+instant + 1000 * native.utcOffset(+instant)),
    console: { log, info: log, warn: log, error: log, debug: log },
    files: { list: native.list, exists: native.exists, readText: native.readText, writeText: native.writeText },
  });
  const setDecimal = (value) => Object.defineProperty(globalThis, "Decimal", { value, writable: true }).Decimal;
  Object.defineProperty(globalThis, "Decimal", { configurable: true, get: () => setDecimal(native.decimal()), set: setDecimal });
  return vars;
}

export function iterate(rows) {
  const iterator = rows?.[Symbol.iterator]?.() ?? rows?.[Symbol.asyncIterator]?.();
  if (!iterator) throw new TypeError("`rows` must be a generator, `function* rows()`, or return a list");
  return iterator;
}
