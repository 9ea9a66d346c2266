// How many calls were made, kept where it outlives the host. `assess record --help` describes the files.

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  close,
  closeSync,
  fstatSync,
  mkdirSync,
  open,
  openSync,
  readFileSync,
  readSync,
  readdirSync,
  realpathSync,
  rmSync,
  statSync,
  write,
  writeFileSync,
  writeSync,
} from "node:fs";
import { chmod, mkdir, readdir, rm, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { performance } from "node:perf_hooks";
import { clearInterval, setInterval } from "node:timers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { blockUntil } from "./wait.js";

const RENEW_EVERY = 20;
/** A note that falls silent is taken for that of a dead host. */
const IDLE_RENEW_EVERY = 1000;
const RETRY_EVERY = 1000;
/** If the counter goes with the host, the calls of this long stand in for those after the last renewal. */
const RECENT = 100;
/** The longest that the first call waits for its note, which is time for `assess` to start. */
const FIRST_WAIT = 500;
/** In place of the time since when calls wait, if `assess` has failed on them. */
const LONG_AGO = 1;
const INODE_AT = 32;
/** The folder decides who may read a note. A reader that could list it but not open it would miss its calls. */
const NOTE_MODE = 0o644;
/** The counter is in the first of these that can be written. Readers must find it, so TMPDIR has no say. */
const COUNTER_FOLDERS = ["/dev/shm", "/tmp"];

const openFile = promisify(open);
const writeTo = promisify(write);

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
    const status = readFileSync("/proc/self/stat", "latin1");
    const started = status.slice(status.lastIndexOf(") ") + 2).split(" ")[19];
    const boot = readFileSync("/proc/sys/kernel/random/boot_id", "latin1").slice(0, 8);
    return `${parseInt(status)}.${started}.${boot}.${statSync("/proc/self/ns/pid").ino}`;
  } catch {
    return `${process.pid}.0.0.0`;
  }
}

/** @param {string} path */
function create(path) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, "");
  attempt(() => chmodSync(path, NOTE_MODE));
}

/** @param {() => unknown} work What the host can do without. */
function attempt(work) {
  try {
    work();
  } catch {
    // The counter and the note stand in for each other, and a writer removes what is left of them.
  }
}

/** Until closing there is a counter in memory, and a note beside the log that follows it. */
export class Notes {
  id = randomBytes(8).toString("hex");
  /** Calls that are ready for `assess`, as a line or as a loss, and those that it has acknowledged. */
  queued = 0;
  settled = 0;
  /** What `queued` was when `assess` last failed. */
  failedOn = 0;
  /** What `queued` was at an earlier renewal, and when. Both stay until that many are settled. */
  #awaited = 0;
  #awaitedSince = 0;
  /** How many calls had been made at two moments that are `RECENT` apart, and when the later one was. */
  #marks = [0, 0];
  #markedAt = 0;
  #kind;
  #folder;
  #report;
  #catchUp;
  #host = thisProcess();
  #made = 0;
  #counterPath = "";
  #counter = -1;
  #bytes = new BigUint64Array(1);
  #path;
  #note = -1;
  #inode = 0n;
  /** All writes share it, so their order does not matter. */
  #progress = Buffer.alloc(56);
  #writes = 0;
  /** If the timer has not run by then, the host is not yielding to its event loop. */
  #lateAt = 0;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  #isIdle = true;
  #isClosed = false;
  /** Calls that came after closing. */
  #late = 0;

  /**
   * Both files are made now, as a call must not wait for the disk and the host may be killed right after it.
   * @param {string} kind
   * @param {string} folder
   * @param {(message: string) => void} report
   * @param {() => boolean} catchUp Starts `assess`, reads the acknowledgements that have come, and says whether it runs.
   */
  constructor(kind, folder, report, catchUp) {
    this.#kind = kind;
    this.#folder = folder;
    this.#report = report;
    this.#catchUp = catchUp;
    this.#path = this.#newPath(this.#host);
    for (const counterFolder of COUNTER_FOLDERS) {
      this.#counterPath = `${counterFolder}/assess-${this.id}`;
      attempt(() => (this.#counter = openSync(this.#counterPath, "wx", 0o600)));
      this.#writeCounter();
      if (this.#counter >= 0) break;
    }
    attempt(() => {
      create(this.#path);
      this.#note = openSync(this.#path, "r+");
      this.#inode = fstatSync(this.#note, { bigint: true }).ino;
      writeSync(this.#note, this.#progressNow());
    });
  }

  /** Counts a call. */
  count() {
    this.#made += 1;
    this.#writeCounter();
    if (this.#isIdle) {
      this.#setPace(false);
      this.#lateAt = Date.now() + 2 * RENEW_EVERY;
      if (this.#made === 1) this.#noteFirstCall();
    } else if (Date.now() >= this.#lateAt) {
      this.#renew();
    }
  }

  /** Leaves a note only if some calls are not settled. */
  close() {
    this.#isClosed = true;
    clearInterval(this.#timer);
    if (this.#writes === 0) this.#closeNote();
    const closed = this.#made > this.settled ? this.#newPath("") : "";
    if (closed && !this.#leave(this.#made - this.settled, closed)) return;
    // The process that has ended may have renamed the note.
    attempt(() => {
      for (const old of this.#othersThan(closed, readdirSync(this.#folder))) rmSync(old, { force: true });
    });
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

  /**
   * A note without calls stands for no loss, so it must have this one before a candidate can crash the host. A write
   * from here could hang on the disk. So the thread pool makes it, or `assess` if the host's work has taken the pool.
   */
  #noteFirstCall() {
    this.#write();
    const wait = this.#catchUp() ? FIRST_WAIT : FIRST_WAIT / 5;
    const made = Buffer.alloc(1);
    attempt(() => blockUntil(() => !readSync(this.#note, made, 0, 1, 0) || made[0], wait));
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

  #tick = () => {
    // A slow disk must not take up Node's whole thread pool.
    if (this.#writes > 0) {
      this.#lateAt = Date.now() + RETRY_EVERY;
      return;
    }
    this.#renew();
    if (Math.min(this.settled, this.#marks[0]) >= this.#made) this.#setPace(true);
  };

  /** @param {boolean} isIdle */
  #setPace(isIdle) {
    clearInterval(this.#timer);
    this.#isIdle = isIdle;
    if (this.#isClosed) return;
    this.#timer = setInterval(this.#tick, isIdle ? IDLE_RENEW_EVERY : RENEW_EVERY).unref();
  }

  #renew() {
    this.#lateAt = Date.now() + 2 * RENEW_EVERY;
    this.#catchUp();
    if (!this.#isClosed) this.#write();
  }

  async #write() {
    this.#writes += 1;
    try {
      await this.#writeInPlace();
    } catch {
      if (this.#writes === 1) await this.#replace().catch(() => sleep(RETRY_EVERY, null, { ref: false }));
    }
    this.#writes -= 1;
    if (this.#isClosed && this.#writes === 0) this.#closeNote();
  }

  /**
   * In place, so that whoever is copying the folder finds the file that they listed. The write is one step on the
   * thread pool, so it happens even if the event loop never turns again.
   */
  async #writeInPlace() {
    await writeTo(this.#note, this.#progressNow(), 0, this.#progress.length, 0);
    if ((await stat(this.#path, { bigint: true })).ino !== this.#inode) throw new Error("it was replaced");
  }

  /** For when the note is not where it belongs, or the disk is full and only a name can hold the count. */
  async #replace() {
    if (this.#isClosed) return;
    const path = this.#newPath(this.#host);
    await mkdir(this.#folder, { recursive: true });
    const note = await openFile(path, "wx");
    // If the last one was moved away, it is a copy from now on.
    await writeTo(this.#note, Buffer.alloc(8), 0, 8, INODE_AT).catch(() => {});
    this.#closeNote();
    this.#note = note;
    this.#path = path;
    await chmod(path, NOTE_MODE).catch(() => {});
    const names = await readdir(this.#folder);
    for (const old of this.#isClosed ? [path] : this.#othersThan(path, names))
      await rm(old, { force: true });
    this.#inode = (await stat(path, { bigint: true })).ino;
    await this.#writeInPlace();
  }

  /**
   * @param {string} path
   * @param {string[]} names
   */
  #othersThan(path, names) {
    const own = names.filter((name) => name.includes(this.id));
    return own.map((name) => `${this.#folder}/${name}`).filter((other) => other !== path);
  }

  /** Not while a write is under way, as the host's next file would get its descriptor. */
  #closeNote() {
    if (this.#note >= 0) close(this.#note, () => {});
    this.#note = -1;
  }

  #progressNow() {
    const now = Date.now();
    const fields = [this.#made, this.settled, this.#waitingSince(), now, this.#inode, this.#recent(), now];
    for (const [place, field] of fields.entries()) this.#progress.writeBigUInt64LE(BigInt(field), 8 * place);
    return this.#progress;
  }

  /** Since when some call has been waiting to be stored, or else 0. */
  #waitingSince() {
    if (this.settled < this.failedOn) return LONG_AGO;
    if (this.settled >= this.#awaited) {
      this.#awaited = this.queued;
      this.#awaitedSince = Date.now();
    }
    return this.settled < this.#awaited ? this.#awaitedSince : 0;
  }

  #recent() {
    if (performance.now() >= this.#markedAt + RECENT) {
      this.#marks = [this.#marks[1], this.#made];
      this.#markedAt = performance.now();
    }
    return this.#made - this.#marks[0];
  }

  /** @param {string} host */
  #newPath(host) {
    return `${this.#folder}/${this.#kind}-${this.#made}-${this.id}-at${Date.now()}-host${host}`;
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
