// Values as JSON text. `JSON.stringify` would make all Sets and Maps equal, write NaN as null, and refuse a BigInt.

import { types } from "node:util";

/** `assess` reads 128 levels, and a cycle has no end. */
const MAX_DEPTH = 100;
/** Three must fit in a line of 16 MiB. It also stops a small graph that is a huge tree. */
const MAX_LENGTH = 4 << 20;
const NEEDS_ESCAPE = /[^ !#-[\]-~]/;

export class TooLarge extends Error {}

/** @param {string} text */
export function quote(text) {
  return NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`;
}

/**
 * It throws for what cannot be compared by value.
 * @param {unknown} value
 * @returns {string}
 */
export function encode(value, depth = 0) {
  switch (typeof value) {
    case "string":
      return bounded(quote(value));
    case "number":
      return Number.isFinite(value) ? `${value}` : `{"$numberDouble":"${value}"}`;
    case "boolean":
    case "bigint":
      return `${value}`;
    case "undefined":
      return "null";
    case "object":
      if (depth > MAX_DEPTH) throw new TypeError("the value has a cycle, or is nested too deeply");
      return value === null ? "null" : encodeObject(value, depth + 1);
    default:
      throw new TypeError(`a ${typeof value} cannot be sent as JSON`);
  }
}

/** @param {string} text */
function bounded(text) {
  if (text.length > MAX_LENGTH) throw new TooLarge("the value is larger than 4 MiB");
  return text;
}

/**
 * @param {object} value
 * @param {number} depth
 * @returns {string}
 */
function encodeObject(value, depth) {
  if (Array.isArray(value)) return list(value, depth);
  if (types.isUint8Array(value) || types.isAnyArrayBuffer(value)) {
    return bounded(`{"$bytes":"${Buffer.from(/** @type {Uint8Array} */ (value)).toString("hex")}"}`);
  }
  if ("toJSON" in value && typeof value.toJSON === "function") {
    return types.isDate(value) && Number.isNaN(value.getTime())
      ? '"Invalid Date"'
      : encode(value.toJSON(), depth);
  }
  if (isPlain(value)) return fields(value, depth);
  if (types.isSet(value)) return `{"$set":${list(value, depth + 1)}}`;
  if (types.isMap(value)) {
    const hasTextKeys = [...value.keys()].every((key) => typeof key === "string");
    if (hasTextKeys) return fields(Object.fromEntries(value), depth);
    return `{"$map":{"$set":${list(value, depth + 2)}}}`;
  }
  if (types.isTypedArray(value)) return list(value, depth);
  if (types.isBoxedPrimitive(value)) return encode(value.valueOf(), depth);
  if (types.isRegExp(value) || value instanceof URLSearchParams) return quote(String(value));
  if (types.isNativeError(value))
    return fields({ ...value, name: value.name, message: value.message }, depth);
  // All that it holds is hidden, as in a Promise or an iterator, so any two would agree.
  if (Object.keys(value).length === 0) throw new TypeError("an object without fields cannot be compared");
  return fields(value, depth);
}

/**
 * @param {Iterable<unknown>} items
 * @param {number} depth
 */
function list(items, depth) {
  let text = "";
  for (const item of items) text = bounded(`${text}${text ? "," : ""}${encode(item, depth)}`);
  return `[${text}]`;
}

/**
 * @param {object} value
 * @param {number} depth
 */
function fields(value, depth) {
  let text = "";
  for (const key of Object.keys(value)) {
    const item = /** @type {Record<string, unknown>} */ (value)[key];
    if (item !== undefined) text = bounded(`${text}${text ? "," : ""}${quote(key)}:${encode(item, depth)}`);
  }
  return `{${text}}`;
}

/** @param {object} value */
function isPlain(value) {
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/**
 * A copy of a value's arrays, plain objects, Sets, Maps and Dates. Instances of other classes are shared.
 * @param {unknown} value
 * @returns {unknown}
 */
export function copy(value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copy);
  if (types.isSet(value)) return new Set([...value].map(copy));
  if (types.isMap(value)) return new Map([...value].map(([key, item]) => [key, copy(item)]));
  if (types.isDate(value)) return new Date(value);
  return isPlain(value)
    ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copy(item)]))
    : value;
}
