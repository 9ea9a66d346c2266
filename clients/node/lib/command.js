// Finding the `assess` program, and running it so that it never keeps the host alive.

import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** @typedef {import("node:net").Socket} Socket */
/** @typedef {import("node:child_process").ChildProcessWithoutNullStreams} Child */

/** `ASSESS_BIN`, else `bin/assess` in this package, else the one on `PATH`. */
function findProgram() {
  if (process.env.ASSESS_BIN) return process.env.ASSESS_BIN;
  // A bundler may leave this file without an address.
  const beside = import.meta.url ? fileURLToPath(new URL("../bin/assess", import.meta.url)) : "";
  return existsSync(beside) ? beside : "assess";
}

/**
 * @param {string} name
 * @param {string | undefined} path
 */
export function fileOption(name, path) {
  return path ? [`--${name}=${resolve(path)}`] : [];
}

/**
 * In a session of its own, it outlives a Ctrl-C for long enough to store what it was sent.
 * @param {string[]} args
 * @param {string} folder
 * @param {(why: string) => void} onEnd Called when it could not start, and when it has ended.
 * @returns {Child}
 */
export function start(args, folder, onEnd) {
  const child = spawn(findProgram(), args, { cwd: existsSync(folder) ? folder : undefined, detached: true });
  child.on("error", (error) => onEnd(`cannot run assess: ${error.message}`));
  child.on("close", () => onEnd("assess ended"));
  child.unref();
  for (const stream of [child.stdin, child.stdout, child.stderr]) {
    stream.on("error", () => {});
    /** @type {Socket} */ (stream).unref();
  }
  return child;
}

/**
 * A function that takes a stream's text in pieces, and passes on each whole line.
 * @param {(line: string) => void} onLine
 * @returns {(text: string) => void}
 */
export function byLine(onLine) {
  let partial = "";
  return (text) => {
    const lines = text.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) onLine(line);
  };
}
