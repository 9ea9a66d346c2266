// Values as JSON text. `JSON.stringify` would make all Sets and Maps equal, write NaN as null, and refuse a BigInt.

import { types } from "node:util";

/** `assess` reads 128 levels, and a cycle has no end. */
const MAX_DEPTH = 100;
/** Three must fit in a line of 16 MiB. It also stops a small graph that is a huge tree. */
const MAX_LENGTH = 4 << 20;
const NEEDS_ESCAPE = /[^ !#-[\]-~]/;
/** An object that has one such field and no other would be taken for one of our stand-ins. */
const STAND_IN_FIELD = /^"\$(?:set":\[|map":\{"\$set":|(?:numberDecimal|numberDouble|bytes)":")/;

/** A private field, state in a WeakMap, or what a compiler makes of the first. */
const HIDES_STATE = /this\.#|(?:(?<!Reflect)\.set|[Pp]rivate\w*)\(this,/;

/** @type {WeakMap<object, boolean>} */
const privateFields = new WeakMap();

export class TooLarge extends Error {}

/** @param {string} text */
export function quote(text) {
  return NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`;
}

/**
 * It throws for what cannot be sent, and if `isCompared`, for what can be sent only in part.
 * @param {unknown} value
 * @returns {string}
 */
export function encode(value, isCompared = false, depth = 0) {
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
      return value === null ? "null" : encodeObject(value, isCompared, depth + 1);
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
 * @param {boolean} isCompared
 * @param {number} depth
 * @returns {string}
 */
function encodeObject(value, isCompared, depth) {
  if (types.isUint8Array(value) || types.isAnyArrayBuffer(value)) {
    return bounded(`{"$bytes":"${Buffer.from(/** @type {Uint8Array} */ (value)).toString("hex")}"}`);
  }
  if ("toJSON" in value && typeof value.toJSON === "function") {
    return types.isDate(value) && Number.isNaN(value.getTime())
      ? '"Invalid Date"'
      : encode(value.toJSON(), isCompared, depth);
  }
  if (Array.isArray(value)) return list(value, isCompared, depth);
  if (isPlain(value)) return fields(value, isCompared, depth);
  if (types.isSet(value)) return `{"$set":${list(value, isCompared, depth + 1)}}`;
  if (types.isMap(value)) {
    const hasTextKeys = [...value.keys()].every((key) => typeof key === "string");
    if (hasTextKeys) return fields(Object.fromEntries(value), isCompared, depth);
    return `{"$map":{"$set":${list(value, isCompared, depth + 2)}}}`;
  }
  if (types.isTypedArray(value)) return list(value, isCompared, depth);
  if (types.isBoxedPrimitive(value)) return encode(value.valueOf(), isCompared, depth);
  if (types.isRegExp(value) || value instanceof URLSearchParams) return quote(String(value));
  if (types.isNativeError(value) || value instanceof Error)
    return fields({ ...value, name: value.name, message: value.message }, isCompared, depth);
  // All that it holds is hidden, as in a Promise or an iterator, so any two would agree.
  if (Object.keys(value).length === 0) throw new TypeError("an object without fields cannot be compared");
  if (isCompared && hasPrivateFields(value.constructor))
    throw new TypeError("private fields cannot be compared");
  return fields(value, isCompared, depth);
}

/**
 * @param {Iterable<unknown>} items
 * @param {boolean} isCompared
 * @param {number} depth
 */
function list(items, isCompared, depth) {
  let text = "";
  for (const item of items) text = bounded(`${text}${text ? "," : ""}${encode(item, isCompared, depth)}`);
  return `[${text}]`;
}

/**
 * @param {object} value
 * @param {boolean} isCompared
 * @param {number} depth
 */
function fields(value, isCompared, depth) {
  let text = "";
  let lastKey = "";
  let count = 0;
  for (const key of Object.keys(value)) {
    const item = /** @type {Record<string, unknown>} */ (value)[key];
    if (item === undefined) continue;
    text = bounded(`${text}${text ? "," : ""}${quote(key)}:${encode(item, isCompared, depth)}`);
    lastKey = key;
    count += 1;
  }
  // Under another name, the policy's `ignore` would miss the field.
  const isMistakable = isCompared && count === 1 && lastKey.startsWith("$") && STAND_IN_FIELD.test(text);
  return isMistakable ? `{${text},"(plain)":true}` : `{${text}}`;
}

/**
 * Only a class's source shows them. Those in a WeakMap count.
 * @param {unknown} type
 * @returns {boolean}
 */
export function hasPrivateFields(type) {
  if (typeof type !== "function") return false;
  if (!privateFields.has(type))
    privateFields.set(type, HIDES_STATE.test(String(type)) || hasPrivateFields(Object.getPrototypeOf(type)));
  return privateFields.get(type) === true;
}

/** @param {object} value */
export function isPlain(value) {
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}
