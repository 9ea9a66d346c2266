// The shadow: it captures both sides of a call, and leaves all judging to `assess`.

import { resolve } from "node:path";
import { performance } from "node:perf_hooks";
import { clearTimeout, setTimeout } from "node:timers";
import { setTimeout as sleep } from "node:timers/promises";
import { types } from "node:util";

import { fileOption } from "./command.js";
import { copy } from "./copy.js";
import { TooLarge, encode, joinSides, quote } from "./encode.js";
import { noteAtOnce, notesFolder } from "./notes.js";
import { Pipe } from "./pipe.js";
import { blockUntil, steadyNow } from "./wait.js";

/** @typedef {import("../index.js").Experiment<unknown>} Experiment */
/** @typedef {(hasFailed: boolean, result: unknown) => void} Then */

const MAX_PENDING = 10_000;
const MAX_PENDING_LENGTH = 32 << 20;
const MAX_TIMER = 2 ** 31 - 1;
const TIMEOUT = { name: "timeout" };
const STAMP = /^observed[-_]?at$/i;

/** @type {Set<() => void>} */
const atExit = new Set();

function closeAll() {
  noteAtOnce();
  for (const close of atExit) close();
}

/**
 * @param {unknown} value
 * @returns {value is PromiseLike<unknown>}
 */
function isThenable(value) {
  try {
    return typeof (/** @type {PromiseLike<unknown> | undefined} */ (value)?.then) === "function";
  } catch {
    return false;
  }
}

/**
 * Whether it is a promise with more to it, such as `cancel`. Other thenables may do their work again at each `then`.
 * @param {object} value
 */
function hasExtras(value) {
  return (
    types.isPromise(value) &&
    (Object.getPrototypeOf(value) !== Promise.prototype || Object.getOwnPropertyNames(value).length > 0)
  );
}

/**
 * The original, but for what waits on it.
 * @param {Promise<unknown>} derived
 * @param {object} original
 */
function withExtras(derived, original) {
  return new Proxy(original, {
    get(_, key) {
      const waits = key === "then" || key === "catch" || key === "finally";
      // The caller may get the rejection through this, and handle it there.
      if (!waits) derived.catch(() => {});
      const owner = waits ? derived : original;
      const found = Reflect.get(owner, key);
      return typeof found === "function" && key !== "constructor" ? found.bind(owner) : found;
    },
  });
}

/**
 * Only the kind of an error is sent, never its message.
 * @param {unknown} error
 */
function kindOf(error) {
  try {
    const { name, constructor } = /** @type {Error} */ (error);
    return typeof name === "string" ? (name === "Error" && constructor.name) || name || "thrown" : "thrown";
  } catch {
    return "thrown";
  }
}

/**
 * What only explains a comparison must not cost it.
 * @param {string} name
 * @param {unknown} value
 */
function extra(name, value) {
  try {
    return value === undefined ? "" : `,"${name}":${encode(value)}`;
  } catch {
    return "";
  }
}

/** @param {number} started */
function since(started) {
  return `${Math.round((performance.now() - started) * 1e6)}e-6`;
}

export class Shadow {
  #options;
  #ending;
  #records;
  #bindings;
  /** @type {Set<() => void>} For each call that waits for a promise, how to give up on it. */
  #pending = new Set();
  #pendingLength = 0;
  #lastStamp = 0;

  /** @param {import("../index.js").ShadowOptions} options */
  constructor(options = {}) {
    const db = options.db || process.env.ASSESS_DB;
    const notes = notesFolder(process.cwd(), db ? resolve(db) : undefined);
    const args = [
      "--quiet",
      "--acknowledge",
      ...fileOption("db", db),
      ...fileOption("config", options.config),
    ];
    this.#options = {
      ...options,
      timeout: options.timeout ?? 10_000,
      closeTimeout: options.closeTimeout ?? 4000,
    };
    this.#ending = `${extra("version", options.version)}}\n`;
    this.#records = new Pipe(["record", ...args], process.cwd(), notes, this.#report);
    this.#bindings = new Pipe(["reconcile", "-", ...args], process.cwd(), notes, this.#report);
    if (!process.listeners("exit").includes(closeAll)) process.on("exit", closeAll);
    atExit.add(this.#closeNow);
  }

  get lost() {
    return this.#records.lost + this.#bindings.lost;
  }

  /**
   * @param {string | number} binding
   * @param {string} surface
   * @param {Experiment} experiment
   */
  observe(binding, surface, experiment) {
    const share = experiment.sample ?? this.#options.sample ?? 1;
    if (share < 1 && Math.random() >= share) return experiment.old();
    const started = performance.now();
    /** @type {Then} */
    const goOn = (hasFailed, result) => {
      if (!this.#records.begin()) return;
      try {
        const line =
          `{"binding":${quote(String(binding))},"surface":${quote(surface)},"old_ms":${since(started)},` +
          `"at":${Date.now()}${this.#side("old", hasFailed, result, experiment)}` +
          `${extra("tags", experiment.tags)}${extra("inputs", experiment.inputs)}`;
        this.#runTheRest(line, experiment, experiment.again ?? this.#options.again ?? false);
      } catch {
        this.#records.lose(1);
      }
    };
    let value;
    try {
      value = experiment.old();
    } catch (error) {
      goOn(true, error);
      throw error;
    }
    if (!isThenable(value)) {
      goOn(false, value);
      return value;
    }
    // The caller gets the derived promise, so that a rejection that it ignores is still an unhandled one.
    const derived = Promise.resolve(value).then(
      (result) => {
        goOn(false, result);
        return result;
      },
      (error) => {
        goOn(true, error);
        throw error;
      },
    );
    return hasExtras(value) ? withExtras(derived, value) : derived;
  }

  /** @param {object} binding */
  reconcile(binding) {
    if (!this.#bindings.begin()) return;
    try {
      const facts = Object.entries(binding).filter(([key, value]) => value != null || !STAMP.test(key));
      if (!facts.some(([key]) => STAMP.test(key))) {
        // Of two observations of a binding, the second counts only if it is later.
        const now = Date.now();
        this.#lastStamp = now - this.#lastStamp > -1 ? Math.max(now, this.#lastStamp + 0.002) : now;
        facts.push(["observed_at", this.#lastStamp]);
      }
      this.#bindings.send(`${encode(Object.fromEntries(facts))}\n`);
    } catch (error) {
      this.#bindings.lose(1);
      this.#report(`a binding cannot be sent: ${kindOf(error)}`);
    }
  }

  async close() {
    const started = steadyNow();
    const hasTime = (/** @type {number} */ share) =>
      steadyNow() - started < this.#options.closeTimeout * share;
    while (this.#pending.size && hasTime(0.5)) await sleep(2);
    while (!this.#tryToFinish() && hasTime(1)) await sleep(2);
    this.#end();
  }

  /** At exit, nothing asynchronous runs any more. */
  #closeNow = () => {
    blockUntil(() => this.#tryToFinish(), this.#options.closeTimeout);
    this.#end();
  };

  #tryToFinish() {
    for (const giveUp of this.#pending) giveUp();
    return [this.#records.tryToFinish(), this.#bindings.tryToFinish()].every(Boolean);
  }

  #end() {
    atExit.delete(this.#closeNow);
    this.#records.close();
    this.#bindings.close();
  }

  /**
   * @param {string} line
   * @param {Experiment} experiment
   * @param {boolean} again
   */
  #runTheRest(line, experiment, again) {
    const started = performance.now();
    this.#attempt(again ? "old" : "new", experiment, line.length, (hasFailed, result) => {
      if (again)
        return this.#runTheRest(
          line + this.#side("old_again", hasFailed, result, experiment),
          experiment,
          false,
        );
      const took = since(started);
      this.#records.send(
        joinSides(line, `,"new_ms":${took}${this.#side("new", hasFailed, result, experiment)}${this.#ending}`),
      );
    });
  }

  /**
   * Runs one side, and calls `then` once, unless the call is lost.
   * @param {"old" | "new"} side
   * @param {Experiment} experiment
   * @param {number} length How much is held while it is waited for.
   * @param {Then} then
   */
  #attempt(side, experiment, length, then) {
    if (this.#pending.size >= MAX_PENDING || this.#pendingLength > MAX_PENDING_LENGTH)
      return this.#records.lose(1);
    let value;
    try {
      value = experiment[side]();
    } catch (error) {
      return then(true, error);
    }
    if (!isThenable(value)) return then(false, value);

    /** @type {Then | undefined} A promise that never settles must not hold on to the line. */
    let waiting = then;
    /** @type {Then} */
    const settle = (hasFailed, result) => {
      const next = waiting;
      waiting = undefined;
      if (!this.#pending.delete(giveUp)) return;
      this.#pendingLength -= length;
      clearTimeout(timer);
      if (next) next(hasFailed, result);
      else this.#records.lose(1);
    };
    const giveUp = () => {
      waiting = undefined;
      settle(true, undefined);
    };
    const timeout = Math.min(experiment.timeout ?? this.#options.timeout, MAX_TIMER);
    const timer = setTimeout(settle, timeout, true, TIMEOUT).unref();
    this.#pending.add(giveUp);
    this.#pendingLength += length;
    Promise.resolve(value)
      .then(
        (result) => settle(false, result),
        (error) => settle(true, error),
      )
      .catch(() => this.#records.lose(1));
  }

  /**
   * A value's field, or that of the error in its place.
   * @param {string} name
   * @param {boolean} hasFailed
   * @param {unknown} result
   * @param {Experiment} experiment
   */
  #side(name, hasFailed, result, experiment) {
    if (hasFailed) return `,"${name}_error":${quote(kindOf(result))}`;
    const clean = experiment.clean ?? this.#options.clean;
    let kind = "clean";
    try {
      const value = clean ? clean(/** @type {never} */ (copy(result))) : result;
      kind = "serialize";
      if (clean && isThenable(value)) Promise.resolve(value).catch(() => {});
      return `,"${name}":${encode(value, true)}`;
    } catch (error) {
      return `,"${name}_error":"${error instanceof TooLarge ? "too_large" : kind}"`;
    }
  }

  /** @param {string} message */
  #report = (message) => {
    try {
      Promise.resolve(this.#options.onFailure?.(message)).catch(() => {});
    } catch {
      // There is nobody left to tell.
    }
  };
}
