// Notes beside the log: empty files whose names say how many calls are not known to be in it.

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { clearInterval, setInterval, setTimeout } from "node:timers";

const UPDATE_EVERY = 20;
/** Where `assess` cannot look the host up, it takes one whose note is a minute old for dead. */
const RENEW_EVERY = 10_000;

/**
 * The calls that are not acknowledged. The process `pid` may yet store them, and none is lost if it settles `due`
 * records in all.
 * @typedef {{ calls: number, pid?: number, due: number }} Owed
 */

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

/**
 * The folder of a log's notes. It is made now, so that the first call can start its note in one step that it does
 * not wait for: the host may be killed before its event loop turns again.
 * @param {string} folder
 * @param {string} log
 */
export function notesFolder(folder, log = defaultLog(folder)) {
  let notes = `${log}.lost`;
  try {
    if (existsSync(log)) notes = `${realpathSync(log)}.lost`;
    mkdirSync(notes, { recursive: true });
  } catch {
    // It is tried again for each note.
  }
  return notes;
}

function pidNamespace() {
  try {
    return statSync("/proc/self/ns/pid").ino;
  } catch {
    return 0;
  }
}

/** One note stands from the first call until closing, and counts as a loss only if the host dies before then. */
export class Notes {
  #kind;
  #folder;
  #owed;
  #report;
  #id = randomBytes(8).toString("hex");
  #namespace = pidNamespace();
  #children = 0;
  #standing = "";
  /** What it is being renamed to. */
  #next = "";
  #isStale = false;
  #isClosed = false;
  /** @type {NodeJS.Timeout | undefined} */
  #renewing;
  /** Calls that came after closing. */
  #late = 0;

  /**
   * @param {string} kind
   * @param {string} folder
   * @param {() => Owed} owed
   * @param {(message: string) => void} report
   */
  constructor(kind, folder, owed, report) {
    this.#kind = kind;
    this.#folder = folder;
    this.#owed = owed;
    this.#report = report;
  }

  /** By this a process knows the note that is about it, as process ids are used again. */
  optionForNextChild() {
    this.#children += 1;
    return `--note=${this.#id}x${this.#children}`;
  }

  /** Has the standing note brought up to date, in the background. */
  update = () => {
    this.#isStale = true;
    if (this.#next || this.#isClosed) return;
    this.#isStale = false;
    this.#renewing ??= setInterval(this.update, RENEW_EVERY).unref();
    const owed = this.#owed();
    // One is counted in any case, for the calls that are made after this is written.
    this.#next = this.#path({ ...owed, calls: Math.max(owed.calls, 1) }, `-host${process.pid}-least1`);
    const rest = () => {
      this.#next = "";
      if (this.#isStale) this.update();
    };
    void this.#move(this.#next).then(() => setTimeout(rest, UPDATE_EVERY).unref());
  };

  /** Replaces the standing note with one of what is left, if anything is. */
  close() {
    this.#isClosed = true;
    clearInterval(this.#renewing);
    const owed = this.#owed();
    this.#leave(owed.calls, this.#path(owed, ""));
    if (!this.#renewing) return;
    try {
      // In this order, a renaming that is under way cannot keep it. The process that has ended may have renamed it too.
      for (const path of [this.#standing, this.#next]) if (path) rmSync(path, { force: true });
      for (const name of readdirSync(this.#folder))
        if (name.includes(this.#id) && name.includes("-host")) rmSync(`${this.#folder}/${name}`);
    } catch {
      // Then there is none, or it counts as a loss.
    }
  }

  /** @param {number} calls */
  leaveAtExit(calls) {
    const leave = (/** @type {number} */ lost) =>
      this.#leave(lost, `${this.#folder}/${this.#kind}-${lost}-${randomBytes(8).toString("hex")}`);
    if (isExiting) return leave(calls);
    if (!this.#late) process.once("exit", () => leave(this.#late));
    this.#late += calls;
  }

  /**
   * @param {Owed} owed
   * @param {string} host
   */
  #path({ calls, pid, due }, host) {
    const name = `${this.#kind}-${calls}-${this.#id}x${this.#children}-at${Date.now()}-in${this.#namespace}`;
    return `${this.#folder}/${name}${host}${pid ? `-pid${pid}-due${due}` : ""}`;
  }

  /** @param {string} path */
  async #move(path) {
    try {
      await (this.#standing ? rename(this.#standing, path) : writeFile(path, ""));
      this.#standing = path;
      // On a busy thread pool, this can come after closing.
      if (this.#isClosed) await rm(path, { force: true });
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "ENOENT") return;
      this.#standing = "";
      await mkdir(this.#folder, { recursive: true }).then(this.update, () => {});
    }
  }

  /**
   * @param {number} calls
   * @param {string} path
   */
  #leave(calls, path) {
    if (!calls) return;
    this.#report(`${calls} calls are not known to be in the log`);
    try {
      mkdirSync(this.#folder, { recursive: true });
      writeFileSync(path, "");
    } catch (error) {
      this.#report(`cannot leave a note of that: ${error}`);
    }
  }
}
