// Values as JSON text. `JSON.stringify` would make all Sets and Maps equal, write NaN as null, and refuse a BigInt.

import { randomBytes } from "node:crypto";
import { types } from "node:util";

/** `assess` reads 128 levels, and a cycle has no end. */
const MAX_DEPTH = 100;
/** Three must fit in a line of 16 MiB. It also stops a small graph that is a huge tree. */
const MAX_LENGTH = 4 << 20;
const NEEDS_ESCAPE = /[^ !#-[\]-~]/;
/** An object that has one such field and no other would be taken for one of our stand-ins. */
const STAND_IN_FIELD = /^"\$(?:set":\[|map":\{"\$set":|(?:numberDecimal|numberDouble|bytes)":")/;

/** The key for the name of an instance's class, until it is known whether that is compared. */
const CLASS = `_${randomBytes(8).toString("hex")}`;
const CLASS_FIELD = new RegExp(String.raw`"${CLASS}":("(?:[^"\\]|\\.)*"),?`, "g");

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
 * It throws for what cannot be sent, and if `isCompared`, for what can be sent only in part. The text must then go
 * through `joinSides`.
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

/**
 * Classes are compared if both sides have instances, and not all are of one class.
 * @param {string} old
 * @param {string} candidate
 */
export function joinSides(old, candidate) {
  const both = old + candidate;
  if (!both.includes(CLASS)) return both;
  const names = new Set(Array.from(both.matchAll(CLASS_FIELD), ([, name]) => name));
  const areCompared = names.size > 1 && old.includes(CLASS) && candidate.includes(CLASS);
  return areCompared ? both.replaceAll(CLASS, "$class") : both.replace(CLASS_FIELD, "");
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
  if (isPlain(value) && !Array.isArray(value)) return fields(withInherited(value), isCompared, depth);
  const showsAll = () => value instanceof URLSearchParams || value instanceof DOMException;
  if (isCompared && hasPrivateFields(value.constructor) && !showsAll())
    throw new TypeError("private fields cannot be compared");
  if (isList(value) || types.isSet(value) || types.isMap(value)) {
    const items = collection(value, isCompared, depth);
    const others = isCompared ? besideItems(value) : undefined;
    return others ? `{"(items)":${items},${fields(others, isCompared, depth).slice(1)}` : items;
  }
  if (types.isBoxedPrimitive(value)) return encode(value.valueOf(), isCompared, depth);
  if (types.isRegExp(value) || value instanceof URLSearchParams) return quote(String(value));
  const isError = types.isNativeError(value) || value instanceof Error;
  const shown = isError ? errorFields(value) : withInherited(value);
  // All that it holds is hidden, as in a Promise or an iterator, so any two would agree.
  if (Object.keys(shown).length === 0) throw new TypeError("an object without fields cannot be compared");
  const text = fields(shown, isCompared, depth);
  if (!isCompared) return text;
  return `{"${CLASS}":${quote(String(value.constructor?.name))}${text === "{}" ? "" : ","}${text.slice(1)}`;
}

/** @param {Error & { errors?: unknown }} error */
function errorFields(error) {
  const { name, message, cause, errors } = error;
  return { ...error, name, message, cause, errors };
}

/** @param {object} value */
function withInherited(value) {
  const inherited = inheritedFields(value);
  return inherited ? { ...inherited, ...value } : value;
}

/**
 * What it has from prototypes that hold only data, and so are no class's, as after `Object.create(defaults)`.
 * @param {object} value
 * @returns {object | undefined}
 */
export function inheritedFields(value) {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null || Object.hasOwn(prototype, "constructor")) return undefined;
  const keys = Reflect.ownKeys(prototype);
  if (!keys.every((key) => isData(Object.getOwnPropertyDescriptor(prototype, key)?.value))) return undefined;
  return keys.length ? { ...inheritedFields(prototype), ...prototype } : inheritedFields(prototype);
}

/**
 * @param {object} value
 * @returns {value is unknown[] | NodeJS.TypedArray}
 */
function isList(value) {
  return Array.isArray(value) || types.isTypedArray(value);
}

/**
 * @param {unknown[] | NodeJS.TypedArray | Set<unknown> | Map<unknown, unknown>} value
 * @param {boolean} isCompared
 * @param {number} depth
 */
function collection(value, isCompared, depth) {
  if (isList(value)) return list(value, isCompared, depth);
  if (!types.isMap(value)) return `{"$set":${list(value, isCompared, depth + 1)}}`;
  const hasTextKeys = [...value.keys()].every((key) => typeof key === "string");
  if (hasTextKeys) return fields(Object.fromEntries(value), isCompared, depth);
  return `{"$map":{"$set":${list(value, isCompared, depth + 2)}}}`;
}

/**
 * The fields of a collection that has some, such as the `count` of a query's rows. They come after the indexes.
 * @param {object} value
 */
export function besideItems(value) {
  const keys = Object.keys(value);
  const length = isList(value) ? value.length : 0;
  const isIndex = (/** @type {string} */ key) => Number(key) < length && key === String(Number(key) >>> 0);
  let first = keys.length;
  while (first > 0 && !isIndex(keys[first - 1])) first -= 1;
  const symbols = Object.getOwnPropertySymbols(value);
  if (first === keys.length && symbols.length === 0) return undefined;
  const names = [...keys.slice(first), ...symbols].filter((key) => hasData(value, key));
  return names.length ? Object.fromEntries(names.map((key) => [key, Reflect.get(value, key)])) : undefined;
}

/**
 * For what JSON would leave out, where a function is usually a method.
 * @param {unknown} item
 */
function isData(item) {
  return item !== undefined && typeof item !== "function";
}

/**
 * @param {object} value
 * @param {string | symbol} key
 */
function hasData(value, key) {
  return Object.prototype.propertyIsEnumerable.call(value, key) && isData(Reflect.get(value, key));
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
  for (const symbol of isCompared ? Object.getOwnPropertySymbols(value) : []) {
    if (symbol === Symbol.iterator || symbol === Symbol.asyncIterator) throw new TypeError("it hides its items");
    if (!hasData(value, symbol)) continue;
    const item = encode(Reflect.get(value, symbol), isCompared, depth);
    text = bounded(`${text}${text ? "," : ""}${quote(`(${String(symbol)})`)}:${item}`);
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
