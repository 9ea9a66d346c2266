// Copies for `clean`, which may change what it is given. `structuredClone` would drop an instance's methods.

import { isDeepStrictEqual, types } from "node:util";

import { isPlain } from "./encode.js";

/** @type {Set<string | symbol>} The methods that only ever read. */
const CONVERSIONS = new Set(["toJSON", "toString", "valueOf", Symbol.toPrimitive]);

/**
 * Only functions and boxed primitives are shared.
 * @param {unknown} value
 * @param {Map<object, unknown>} copies Those made so far, by their originals.
 * @returns {unknown}
 */
export function copy(value, copies = new Map()) {
  if (typeof value !== "object" || value === null || types.isBoxedPrimitive(value)) return value;
  if (copies.has(value)) return copies.get(value);
  if (types.isDate(value)) return new Date(value);
  if (types.isRegExp(value)) return new RegExp(value);
  if (Buffer.isBuffer(value)) return Buffer.from(value);
  if (types.isTypedArray(value) || types.isAnyArrayBuffer(value)) return value.slice(0);
  if (value instanceof URL) return new URL(value);
  if (value instanceof URLSearchParams) return new URLSearchParams(value);

  const fields = emptyLike(value);
  const isInstance = !isPlain(value) && !Array.isArray(value) && !types.isSet(value) && !types.isMap(value);
  copies.set(value, isInstance ? withHiddenState(fields, value) : fields);
  if (types.isSet(value)) for (const item of value) Set.prototype.add.call(fields, copy(item, copies));
  if (types.isMap(value))
    for (const [key, item] of value) Map.prototype.set.call(fields, copy(key, copies), copy(item, copies));
  for (const key of Reflect.ownKeys(value)) {
    const read = () => copy(Reflect.get(value, key), copies);
    if (Object.prototype.propertyIsEnumerable.call(value, key)) define(fields, key, read(), true);
    else if (!Object.hasOwn(fields, key)) defineLazily(fields, key, read);
  }
  return copies.get(value);
}

/**
 * @param {object} value
 * @returns {object}
 */
function emptyLike(value) {
  const prototype = Object.getPrototypeOf(value);
  if (Array.isArray(value)) return Object.setPrototypeOf(new Array(value.length), prototype);
  if (types.isSet(value)) return Object.setPrototypeOf(new Set(), prototype);
  if (types.isMap(value)) return Object.setPrototypeOf(new Map(), prototype);
  return Object.create(prototype);
}

/**
 * @param {object} fields
 * @param {string | symbol} key
 * @param {unknown} value
 * @param {boolean} enumerable
 */
function define(fields, key, value, enumerable) {
  Object.defineProperty(fields, key, { value, enumerable, writable: true, configurable: true });
  return value;
}

/**
 * A field that is not listed may be a connection or a whole session, which `clean` seldom reads.
 * @param {object} fields
 * @param {string | symbol} key
 * @param {() => unknown} read
 */
function defineLazily(fields, key, read) {
  Object.defineProperty(fields, key, {
    get: () => define(fields, key, read(), false),
    set(value) {
      define(fields, key, value, false);
    },
    configurable: true,
  });
}

/**
 * Private fields, and those in a WeakMap, cannot be copied. So the original answers for the getters and conversions
 * that need them. Any other method that needs them throws, as it might change them.
 * @param {object} fields
 * @param {object} original
 */
function withHiddenState(fields, original) {
  /** @param {(receiver: object) => unknown} ask Something that only reads. */
  function needsOriginal(ask) {
    const twin = Object.create(Object.getPrototypeOf(original), Object.getOwnPropertyDescriptors(original));
    try {
      return !isDeepStrictEqual(ask(twin), ask(original));
    } catch {
      return true;
    }
  }

  /**
   * @param {Function} method
   * @param {unknown[]} args
   */
  function convert(method, args) {
    if (!needsOriginal((receiver) => method.apply(receiver, args))) return method.apply(proxy, args);
    if (!isDeepStrictEqual(fields, original)) throw new TypeError("it would undo what `clean` has changed");
    return copy(method.apply(original, args));
  }

  /** @type {object} */
  const proxy = new Proxy(fields, {
    get(_, key) {
      if (Object.hasOwn(fields, key)) return Reflect.get(fields, key);
      const read = (/** @type {object} */ receiver) => Reflect.get(Object.getPrototypeOf(original), key, receiver);
      const found = needsOriginal(read) ? copy(read(original)) : read(proxy);
      if (typeof found !== "function" || key === "constructor") return found;
      if (CONVERSIONS.has(key)) return (/** @type {unknown[]} */ ...args) => convert(found, args);
      if (Reflect.ownKeys(original).length === 0) throw new TypeError("all that it holds is hidden");
      return found;
    },
  });
  return proxy;
}
