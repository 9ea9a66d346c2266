// Copies for `clean`, which may change what it is given. `structuredClone` would drop an instance's methods.

import { isDeepStrictEqual, types } from "node:util";

import { besideItems, hasPrivateFields, inheritedFields, isPlain } from "./encode.js";

/** @typedef {Map<object, unknown>} Copies Those made so far, by their originals. */
/** @typedef {{ key: string | symbol, source: string, descriptor: PropertyDescriptor }} Member */

/** @type {Set<string | symbol>} The methods that only ever read. */
const CONVERSIONS = new Set(["toJSON", "toString", "valueOf", Symbol.toPrimitive]);
const NATIVE = "[native code]";
/** A function that only names fields of `this` finds them all in a copy. This matches any other. */
const MAY_NEED_MORE = /\bthis\b(?!\.[\w$]+[^\w$(])|\bsuper\b|\[native code\]/;
/** A function that finds something by the instance itself, as in a WeakMap. */
const LOOKS_UP = /\.get\(this\)/;
/** A function that may do so through a helper. That is only a guess, so it is run neither on the copy nor on the original. */
const GETTER_HANDS_ON = /(?<![.\w$])[\w$]+\(this[,)]/;
const METHOD_HANDS_ON = /(?<![.\w$])[\w$]+\(this(?:,[^()]*)?\)\./;

/** @type {WeakMap<object, Member[]>} By prototype. */
const knownMembers = new WeakMap();

/**
 * Only classes and boxed primitives are shared.
 * @param {unknown} value
 * @param {Copies} copies
 * @returns {unknown}
 */
export function copy(value, copies = new Map()) {
  if (typeof value === "function") return uncallable(value, copies);
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  if (types.isBoxedPrimitive(value)) return value;
  if (Buffer.isBuffer(value)) return Buffer.from(value);
  if (types.isUint8Array(value) || types.isAnyArrayBuffer(value)) return value.slice(0);
  if (types.isTypedArray(value)) return Object.assign(value.slice(0), copy(besideItems(value), copies));
  if (value instanceof URL) return new URL(value);
  if (value instanceof URLSearchParams) return new URLSearchParams(value);

  const made = Object.setPrototypeOf(builtInLike(value) ?? {}, Object.getPrototypeOf(value));
  copies.set(value, made);
  const inherited = inheritedFields(value);
  if (inherited) {
    const fields = Object.getOwnPropertyDescriptors(copy(inherited, copies));
    Object.setPrototypeOf(made, Object.create(Object.getPrototypeOf(value), fields));
  }
  fill(made, value, copies);
  if (!isPlain(value)) standInForHiddenState(made, value, copies);
  return made;
}

/** @param {object} value */
function hasHiddenState(value) {
  const hasNoFields = !builtInLike(value) && Reflect.ownKeys(value).length === 0;
  return (
    hasNoFields || hasPrivateFields(value.constructor) || membersOf(value).some(({ source }) => LOOKS_UP.test(source))
  );
}

/**
 * A new one of the built-in type that it is or extends, if that has state which can be copied.
 * @param {object} value
 */
function builtInLike(value) {
  if (Array.isArray(value)) return new Array(value.length);
  if (types.isSet(value)) return new Set();
  if (types.isMap(value)) return new Map();
  if (types.isDate(value)) return new Date(value);
  return types.isRegExp(value) ? new RegExp(value) : undefined;
}

/**
 * @param {object} made
 * @param {object} value
 * @param {Copies} copies
 */
function fill(made, value, copies) {
  if (types.isSet(value)) for (const item of value) Set.prototype.add.call(made, copy(item, copies));
  if (types.isMap(value))
    for (const [key, item] of value) Map.prototype.set.call(made, copy(key, copies), copy(item, copies));
  const [from, to] = /** @type {Record<string | symbol, unknown>[]} */ ([value, made]);
  for (const key of Reflect.ownKeys(value)) {
    if (!Object.prototype.propertyIsEnumerable.call(value, key)) {
      if (!Object.hasOwn(made, key)) defineLazily(made, key, () => copyField(key, from[key], copies));
    } else if (key in made) {
      // An assignment would call a setter, such as that of `__proto__`.
      define(made, key, copyField(key, from[key], copies), true);
    } else {
      to[key] = copyField(key, from[key], copies);
    }
  }
}

/**
 * @param {string | symbol} key
 * @param {unknown} value
 * @param {Copies} copies
 */
function copyField(key, value, copies) {
  if (typeof value !== "function") return copy(value, copies);
  if (!CONVERSIONS.has(key)) return key === "constructor" ? value : copy(value, copies);
  /** @type {(this: unknown, ...args: unknown[]) => unknown} It may be bound to the original, and return its parts. */
  return function (...args) {
    return copy(value.apply(this, args), copies);
  };
}

/**
 * A function may be bound to the original, so it can be read but not called or changed.
 * @param {Function} original
 * @param {Copies} copies
 */
function uncallable(original, copies) {
  const source = Function.prototype.toString.call(original);
  if (/^class\b/.test(source)) return original;
  return new Proxy(original, {
    apply: refuse,
    defineProperty: refuse,
    deleteProperty: refuse,
    set: refuse,
    get(_, name) {
      if (name === "toString") return () => source;
      const isForInstanceOf = name === "prototype" || name === Symbol.hasInstance;
      return isForInstanceOf ? Reflect.get(original, name) : copy(Reflect.get(original, name), copies);
    },
  });
}

/**
 * @param {object} made
 * @param {string | symbol} key
 * @param {unknown} value
 */
function define(made, key, value, enumerable = false) {
  Object.defineProperty(made, key, { value, enumerable, writable: true, configurable: true });
  return value;
}

/**
 * A field that is not listed may be a connection or a whole session, which `clean` seldom reads.
 * @param {object} made
 * @param {string | symbol} key
 * @param {() => unknown} read
 */
function defineLazily(made, key, read) {
  Object.defineProperty(made, key, {
    get: () => define(made, key, read()),
    set(value) {
      define(made, key, value);
    },
    configurable: true,
  });
}

/**
 * The getters and methods of an instance's classes that may need more than its fields.
 * @param {object} value
 */
function membersOf(value) {
  const own = Object.getPrototypeOf(value);
  const known = knownMembers.get(own);
  if (known) return known;
  /** @type {Member[]} */
  const members = [];
  /** @type {Set<string | symbol>} */
  const seen = new Set(["constructor"]);
  for (let prototype = own; Object.getPrototypeOf(prototype); prototype = Object.getPrototypeOf(prototype)) {
    for (const key of Reflect.ownKeys(prototype).filter((key) => !seen.has(key))) {
      seen.add(key);
      const descriptor = Object.getOwnPropertyDescriptor(prototype, key) ?? {};
      const code = descriptor.get ?? descriptor.value;
      const source = typeof code === "function" ? Function.prototype.toString.call(code) : "";
      const isBuiltIn = source.includes(NATIVE) && builtInLike(value);
      if (MAY_NEED_MORE.test(source) && !isBuiltIn) members.push({ key, source, descriptor });
    }
  }
  knownMembers.set(own, members);
  return members;
}

/**
 * Private fields, and those in a WeakMap, cannot be copied. So the original answers for the getters and conversions
 * that may need them. Any other method that may need them throws, as it might change them.
 * @param {object} made
 * @param {object} original
 * @param {Copies} copies
 */
function standInForHiddenState(made, original, copies) {
  /**
   * @param {Function} read
   * @param {unknown[]} args
   * @param {boolean} isWhole Whether it stands for the whole instance.
   */
  function ask(read, args, isWhole) {
    if (isWhole && !isDeepStrictEqual(made, original)) throw new TypeError("it would undo what `clean` has changed");
    return copy(read.apply(original, args), copies);
  }

  const isHidden = hasHiddenState(original);
  for (const { key, source, descriptor } of membersOf(original)) {
    if (Object.hasOwn(made, key)) continue;
    const { get, value: method } = descriptor;
    const handsOn = get || CONVERSIONS.has(key) ? GETTER_HANDS_ON : METHOD_HANDS_ON;
    if (!isHidden && !handsOn.test(source)) continue;
    const read = isHidden ? ask : refuse;
    if (get) Object.defineProperty(made, key, { ...descriptor, enumerable: false, get: () => read(get, [], false) });
    else if (CONVERSIONS.has(key)) define(made, key, (/** @type {unknown[]} */ ...args) => read(method, args, true));
    else define(made, key, refuse);
  }
}

/** @returns {never} */
function refuse() {
  throw new TypeError("it needs the original, and might change it");
}
