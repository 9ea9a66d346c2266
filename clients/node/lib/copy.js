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
  if (Array.isArray(value)) {
    /** @type {unknown[]} */
    const items = [];
    copies.set(value, items);
    for (const item of value) items.push(copy(item, copies));
    return items;
  }
  if (types.isSet(value)) {
    const items = new Set();
    copies.set(value, items);
    for (const item of value) items.add(copy(item, copies));
    return items;
  }
  if (types.isMap(value)) {
    const entries = new Map();
    copies.set(value, entries);
    for (const [key, item] of value) entries.set(copy(key, copies), copy(item, copies));
    return entries;
  }
  const fields = Object.create(Object.getPrototypeOf(value));
  copies.set(value, isPlain(value) ? fields : withHiddenState(fields, value));
  for (const key of Reflect.ownKeys(value)) {
    Object.defineProperty(fields, key, {
      value: copy(Reflect.get(value, key), copies),
      enumerable: Object.prototype.propertyIsEnumerable.call(value, key),
      writable: true,
      configurable: true,
    });
  }
  return copies.get(value);
}

/**
 * Private fields cannot be copied. So where a getter or a conversion fails on the copy, the original answers.
 * Any other method that needs them throws, as it might change them.
 * @param {object} fields
 * @param {object} original
 */
function withHiddenState(fields, original) {
  /** @param {string | symbol} key */
  function read(key) {
    try {
      const found = Reflect.get(fields, key);
      if (found !== undefined || Object.hasOwn(fields, key) || !(key in fields)) return found;
    } catch {
      // It is a getter of a private field.
    }
    return copy(Reflect.get(original, key));
  }

  /**
   * @param {Function} method
   * @param {unknown[]} args
   */
  function convert(method, args) {
    try {
      return method.apply(proxy, args);
    } catch (error) {
      // The original would bring back what `clean` has taken out.
      if (!isDeepStrictEqual(fields, original)) throw error;
      return copy(method.apply(original, args));
    }
  }

  /** @type {object} */
  const proxy = new Proxy(fields, {
    get(_, key) {
      const found = read(key);
      if (!CONVERSIONS.has(key) || typeof found !== "function") return found;
      return (/** @type {unknown[]} */ ...args) => convert(found, args);
    },
  });
  return proxy;
}
