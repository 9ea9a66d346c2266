// How many calls were made, kept where it outlives the host. `assess record --help` describes the files.

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  closeSync,
  mkdirSync,
  openSync,
  readFileSync,
  readdirSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { mkdir, readdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { clearInterval, setImmediate, setInterval } from "node:timers";

/** How many calls the note is ahead of the counter. It is renewed when a tenth of them are made, and each second. */
const AHEAD_WHEN_BUSY = 10_000;
const AHEAD_WHEN_QUIET = 100;
const RENEW_EVERY = 1000;
/** The counter is in the first of these that can be written. Readers must find it, so TMPDIR has no say. */
const COUNTER_FOLDERS = ["/dev/shm", "/tmp"];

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
 * @param {string} folder
 * @param {string} log
 */
export function notesFolder(folder, log = defaultLog(folder)) {
  try {
    return `${realpathSync(log)}.lost`;
  } catch {
    return `${log}.lost`;
  }
}

/** A name that no other process has had, or will. */
function thisProcess() {
  try {
    const stat = readFileSync("/proc/self/stat", "latin1");
    const started = stat.slice(stat.lastIndexOf(") ") + 2).split(" ")[19];
    const boot = readFileSync("/proc/sys/kernel/random/boot_id", "latin1").slice(0, 8);
    return `${parseInt(stat)}.${started}.${boot}.${statSync("/proc/self/ns/pid").ino}`;
  } catch {
    return `${process.pid}.0.0.0`;
  }
}

/** @param {string} path */
function create(path) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, "");
}

/** @param {() => unknown} work What the host can do without. */
function attempt(work) {
  try {
    work();
  } catch {
    // The note stays ahead of the counter, so a failure here counts too many calls as lost, or is tried again.
  }
}

/** Until closing there is a counter in memory, and a note beside the log that stays ahead of it. */
export class Notes {
  id = randomBytes(8).toString("hex");
  /** Calls that are ready for `assess`, as a line or as a loss, and those that it has acknowledged. */
  queued = 0;
  settled = 0;
  /** What `queued` was at an earlier renewal, and when. Both stay until that many are settled. */
  #awaited = 0;
  #awaitedSince = 0;
  #kind;
  #folder;
  #report;
  #host = thisProcess();
  #made = 0;
  #counterPath = "";
  #counter = -1;
  #bytes = new BigUint64Array(1);
  #renewAt = 0;
  #madeASecondAgo = 0;
  #noted = 0;
  #notedWait = "";
  /** Its path, once the renamings that are under way have ended. */
  #standing;
  /** @type {Set<string>} What those began with. */
  #renaming = new Set();
  /** Whether the event loop has turned since the last of them began. */
  #hasTurned = true;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  #isClosed = false;
  /** Calls that came after closing. */
  #late = 0;

  /**
   * Both files are made now, as a call must not wait for the disk and the host may be killed right after it.
   * @param {string} kind
   * @param {string} folder
   * @param {(message: string) => void} report
   */
  constructor(kind, folder, report) {
    this.#kind = kind;
    this.#folder = folder;
    this.#report = report;
    this.#standing = this.#path(0, this.#host);
    for (const counterFolder of COUNTER_FOLDERS) {
      this.#counterPath = `${counterFolder}/assess-${this.id}`;
      attempt(() => (this.#counter = openSync(this.#counterPath, "wx", 0o600)));
      this.#writeCounter();
      if (this.#counter >= 0) break;
    }
    attempt(() => create(this.#standing));
  }

  /** Counts a call. */
  count() {
    this.#made += 1;
    this.#writeCounter();
    if (this.#made >= this.#renewAt) this.#renew(this.#made === 1 ? AHEAD_WHEN_QUIET : AHEAD_WHEN_BUSY);
  }

  /** Leaves a note only if some calls are not settled. */
  close() {
    this.#isClosed = true;
    clearInterval(this.#timer);
    const closed = this.#path(this.#made, "");
    const isNoted = this.#made > this.settled && this.#leave(this.#made - this.settled, closed);
    // In this order, a renaming that is under way cannot keep it.
    for (const path of [...this.#renaming, this.#standing]) attempt(() => rmSync(path));
    this.#removeAllBut(isNoted ? closed : "");
    this.#removeCounter();
  }

  /** @param {number} calls */
  leaveAtExit(calls) {
    const leave = (/** @type {number} */ lost) =>
      this.#leave(lost, `${this.#folder}/${this.#kind}-${lost}-${randomBytes(8).toString("hex")}`);
    if (isExiting) return leave(calls);
    if (!this.#late) process.once("exit", () => leave(this.#late));
    this.#late += calls;
  }

  #writeCounter() {
    if (this.#counter < 0) return;
    this.#bytes[0] = BigInt(this.#made);
    try {
      writeSync(this.#counter, this.#bytes, 0, 8, 0);
    } catch {
      this.#removeCounter();
    }
  }

  #removeCounter() {
    if (this.#counter < 0) return;
    attempt(() => rmSync(this.#counterPath));
    attempt(() => closeSync(this.#counter));
    this.#counter = -1;
  }

  #everySecond = () => {
    const isBusy = this.#made - this.#madeASecondAgo >= AHEAD_WHEN_QUIET / 10;
    this.#madeASecondAgo = this.#made;
    this.#renew(isBusy ? AHEAD_WHEN_BUSY : AHEAD_WHEN_QUIET);
  };

  /**
   * A renaming is one step on Node's thread pool, so it happens even if the event loop never turns again.
   * @param {number} ahead
   */
  #renew(ahead) {
    // A slow disk must not take up the whole pool. A fast one leaves at most the last renaming for the next turn.
    if (this.#renaming.size > 1 && this.#hasTurned) return;
    this.#renewAt = this.#made + ahead / 10;
    const wait = this.#waitField();
    if (this.#made + ahead === this.#noted && wait === this.#notedWait) return;
    this.#timer ??= setInterval(this.#everySecond, RENEW_EVERY).unref();
    this.#noted = this.#made + ahead;
    this.#notedWait = wait;
    const from = this.#standing;
    const to = this.#path(this.#noted, this.#host, wait);
    this.#standing = to;
    this.#renaming.add(from);
    this.#hasTurned = false;
    setImmediate(() => (this.#hasTurned = true));
    rename(from, to)
      .catch(() => (to === this.#standing ? this.#replace(to) : undefined))
      .catch(() => (this.#noted = 0))
      .finally(() => this.#renaming.delete(from));
  }

  /** Since when some call has been waiting to be stored, if one is. */
  #waitField() {
    if (this.settled >= this.#awaited) {
      this.#awaited = this.queued;
      this.#awaitedSince = Date.now();
    }
    return this.settled < this.#awaited ? `-waiting${this.#awaitedSince}` : "";
  }

  /** @param {string} path For a note that was removed, or that an earlier renaming left behind. */
  async #replace(path) {
    if (this.#isClosed) return;
    await mkdir(this.#folder, { recursive: true });
    await writeFile(path, "");
    if (this.#isClosed) return rm(path, { force: true });
    for (const other of this.#othersThan(path, await readdir(this.#folder)))
      if (!this.#isClosed && path === this.#standing) await rm(other, { force: true });
  }

  /** @param {string} path The process that has ended may have renamed the note too. */
  #removeAllBut(path) {
    attempt(() => {
      for (const other of this.#othersThan(path, readdirSync(this.#folder))) rmSync(other, { force: true });
    });
  }

  /**
   * @param {string} path
   * @param {string[]} names
   */
  #othersThan(path, names) {
    const own = names.filter((name) => name.includes(this.id));
    return own.map((name) => `${this.#folder}/${name}`).filter((other) => other !== path);
  }

  /**
   * @param {number} calls
   * @param {string} host
   */
  #path(calls, host, wait = "") {
    return `${this.#folder}/${this.#kind}-${calls}-${this.id}-at${Date.now()}${wait}-host${host}`;
  }

  /**
   * @param {number} calls
   * @param {string} path
   */
  #leave(calls, path) {
    this.#report(`${calls} calls are not known to be in the log`);
    try {
      create(path);
      return true;
    } catch (error) {
      this.#report(`cannot leave a note of that: ${error}`);
      return false;
    }
  }
}
