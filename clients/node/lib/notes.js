// Empty files beside the log, whose names count as losses: for calls that cannot be written to `assess`.

import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";

let isExiting = false;

/** From now on, a new listener for `exit` would no longer be called. */
export function noteAtOnce() {
  isExiting = true;
}

/**
 * Where `assess` keeps it. It cannot be asked, as it may be what is missing.
 * @param {string} folder
 */
function defaultLog(folder) {
  try {
    const found = execFileSync("git", ["rev-parse", "--git-common-dir"], {
      cwd: folder,
      encoding: "utf8",
      stdio: ["ignore", "pipe", "ignore"],
      timeout: 1000,
    });
    return resolve(folder, found.slice(0, -1), "assess", "assess.db");
  } catch {
    return resolve(folder, "assess.db");
  }
}

export class Notes {
  #kind;
  #folder;
  #log;
  #report;
  /** Calls that came after closing. */
  #late = 0;

  /**
   * @param {string} kind
   * @param {string} folder
   * @param {string | undefined} log
   * @param {(message: string) => void} report
   */
  constructor(kind, folder, log, report) {
    this.#kind = kind;
    this.#folder = folder;
    this.#log = log;
    this.#report = report;
  }

  /**
   * @param {number} calls
   * @param {number} [unlessStoredBy] A process that removes the note if it stores them after all.
   */
  leave(calls, unlessStoredBy) {
    if (!calls) return;
    this.#report(`${calls} calls are not known to be in the log`);
    const name = `${this.#kind}-${calls}-${randomUUID()}${unlessStoredBy ? `-pid${unlessStoredBy}` : ""}`;
    try {
      this.#log ??= defaultLog(this.#folder);
      const notes = `${existsSync(this.#log) ? realpathSync(this.#log) : this.#log}.lost`;
      mkdirSync(notes, { recursive: true });
      writeFileSync(`${notes}/${name}`, "");
    } catch (error) {
      this.#report(`cannot leave a note of that: ${error}`);
    }
  }

  /** @param {number} calls */
  leaveAtExit(calls) {
    if (isExiting) return this.leave(calls);
    if (!this.#late) process.once("exit", () => this.leave(this.#late));
    this.#late += calls;
  }
}
