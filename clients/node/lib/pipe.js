// Lines on their way to the log. Each is kept until `assess` says that it is stored, or else is counted as lost.

import { readSync, writeSync } from "node:fs";
import { clearTimeout, setImmediate, setTimeout } from "node:timers";

import { byLine, start } from "./command.js";
import { Notes } from "./notes.js";
import { steadyNow } from "./wait.js";

const MAX_BYTES = 32 << 20;
/** Lines are joined into one buffer once they are this long, even if the host never yields to its event loop. */
const BATCH_LENGTH = 32 << 10;
/** While `assess` keeps up, no more lines than this wait here, where a kill would lose them. */
const HELD_LINES = 16;
const NAP = 20;
const FIRST_RETRY = 100;
const LAST_RETRY = 5000;
/** Lines that this many processes in a row died on may be what kills them. */
const MAX_TRIES = 3;
const NEWLINE = 10;

/**
 * Whole lines. A line that reports a loss is a batch of its own, and stands for `lost` calls.
 * @typedef {{ bytes: Buffer, lines: number, lost: number }} Batch
 */

const scratch = Buffer.alloc(16 << 10);

/**
 * A stream's own writes keep the host alive while the pipe is full, and cannot be finished at exit. So the
 * descriptors, which never block, are used directly.
 * @param {unknown} stream
 */
function descriptor(stream) {
  return /** @type {{ _handle?: { fd: number } }} */ (stream)._handle?.fd ?? -1;
}

/** @param {unknown} error */
function wouldBlock(error) {
  return /** @type {NodeJS.ErrnoException} */ (error).code === "EAGAIN";
}

/**
 * A batch without its first lines.
 * @param {Batch} batch
 * @param {number} lines
 * @returns {Batch}
 */
function after(batch, lines) {
  let bytes = 0;
  for (let line = 0; line < lines; line++) bytes = batch.bytes.indexOf(NEWLINE, bytes) + 1;
  return { bytes: batch.bytes.subarray(bytes), lines: batch.lines - lines, lost: lines ? 0 : batch.lost };
}

/** @param {Batch} batch */
function callsOf(batch) {
  return batch.lost || batch.lines;
}

/** @param {Batch[]} batches */
function callsIn(batches) {
  return batches.reduce((calls, batch) => calls + callsOf(batch), 0);
}

/** @param {Batch[]} batches */
function notYetLost(batches) {
  return callsIn(batches.filter((batch) => !batch.lost));
}

export class Pipe {
  lost = 0;
  #args;
  #folder;
  /** @type {Notes} */
  #notes;
  #report;
  #isClosing = false;
  #isClosed = false;

  #text = "";
  #lines = 0;
  #lengthSinceStep = 0;
  #unreported = 0;
  /** @type {Batch[]} Not yet acknowledged. Those before `#next` are written, and `#offset` bytes of that one. */
  #batches = [];
  #next = 0;
  #offset = 0;
  #bytes = 0;

  /** @type {import("./command.js").Child | undefined} */
  #child;
  /** @type {[import("node:stream").Readable, (text: string) => void][]} */
  #outputs = [];
  /** A later process first says how many calls are stored, and until then is sent nothing. */
  #isResuming = false;
  /** How many processes in a row were sent the first lines, and died. */
  #tries = 0;
  #failures = 0;
  #lastFailure = Infinity;
  #retryAt = 0;
  #isScheduled = false;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;

  /**
   * @param {string[]} args
   * @param {string} folder
   * @param {string} notes The folder of the notes.
   * @param {(message: string) => void} report
   */
  constructor(args, folder, notes, report) {
    this.#args = args;
    this.#folder = folder;
    this.#notes = new Notes(args[0], notes, report, () => {
      this.#step();
      return Boolean(this.#child);
    });
    this.#report = report;
  }

  /** Counts a call, which must then be sent or lost. False if it is too late for that. */
  begin() {
    if (this.#isClosing) {
      this.lost += 1;
      this.#notes.leaveAtExit(1);
      return false;
    }
    this.#notes.count();
    return true;
  }

  /** @param {string} line */
  send(line) {
    if (this.#bytes > MAX_BYTES || this.#isClosing) return this.lose(1);
    this.#text += line;
    this.#lines += 1;
    this.#notes.queued += 1;
    this.#lengthSinceStep += line.length;
    if (this.#lengthSinceStep > BATCH_LENGTH || (this.#lines === HELD_LINES && !this.#child)) return this.#step();
    if (this.#lines >= HELD_LINES && !this.#hasMore()) {
      this.#queueText();
      this.#write();
    }
    this.#schedule();
  }

  /** @param {number} calls */
  lose(calls) {
    this.lost += calls;
    if (this.#isClosing) return;
    this.#unreported += calls;
    this.#notes.queued += calls;
    // A host that never yields would otherwise not find out that there is room again.
    if (this.#unreported % 256 === 0) this.#step();
    this.#schedule();
  }

  /** One step of closing, which never waits. True once there is nothing more to wait for. */
  tryToFinish() {
    if (this.#isClosed) return true;
    if (!this.#isClosing) this.#lastFailure = this.#failures + (this.#child ? 1 : 0);
    this.#isClosing = true;
    // Whatever failed before may work by now, so it gets one more start.
    this.#retryAt = this.#failures > this.#lastFailure ? Infinity : 0;
    this.#step();
    if (!this.#hasMore()) this.#child?.stdin.destroy();
    return !this.#child && (!this.#hasMore() || this.#failures > this.#lastFailure);
  }

  /** Leaves notes of what is not known to be stored. */
  close() {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.lost += notYetLost(this.#batches.slice(this.#next));
    this.#notes.close();
    this.#batches = [];
    this.#child?.stdin.destroy();
    this.#child = undefined;
  }

  #hasMore() {
    return (this.#isResuming ? 0 : this.#next) < this.#batches.length || this.#unreported > 0;
  }

  #schedule() {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      this.#step();
    });
  }

  /** Does all that can be done without waiting. */
  #step() {
    if (this.#isClosed) return;
    try {
      this.#queueText();
      this.#lengthSinceStep = 0;
      // The first one starts before there is a line, as it keeps the note while the host is blocked.
      const isWanted = this.#hasMore() || !(this.#failures || this.#isClosing);
      if (!this.#child && isWanted && steadyNow() >= this.#retryAt) this.#start();
      this.#read();
      this.#write();
    } catch (error) {
      this.#giveUpOnChild(`cannot run assess: ${error}`);
    }
    this.#stepLater();
  }

  #queueText() {
    if (this.#lines) this.#queue(this.#text, this.#lines, 0);
    this.#text = "";
    this.#lines = 0;
  }

  #stepLater() {
    if (this.#timer || !this.#hasMore()) return;
    const again = () => {
      this.#timer = undefined;
      this.#step();
    };
    this.#timer = setTimeout(again, this.#child ? NAP / 10 : NAP).unref();
  }

  /**
   * @param {string} text
   * @param {number} lines
   * @param {number} lost
   */
  #queue(text, lines, lost) {
    const bytes = Buffer.from(text);
    this.#batches.push({ bytes, lines, lost });
    this.#bytes += bytes.length;
  }

  #start() {
    const resume = this.#isResuming ? [`--resume=${this.#notes.settled}`] : [];
    const child = start([...this.#args, `--sender=${this.#notes.id}`, ...resume], this.#folder, (why) => {
      if (child.pid === undefined) this.#report(why);
      else if (this.#child === child) this.#giveUpOnChild(why);
    });
    if (child.pid === undefined) return this.#giveUpOnChild();
    this.#child = child;
    const acknowledge = byLine((line) => {
      if (this.#child !== child) return;
      this.#acknowledge(Number(line));
      if (this.#isResuming) this.#resume();
    });
    this.#outputs = [
      [child.stderr, byLine(this.#report)],
      [child.stdout, acknowledge],
    ];
    for (const [stream, hear] of this.#outputs) stream.setEncoding("utf8").on("data", hear);
  }

  #read() {
    if (!this.#child) return;
    let hasEnded = false;
    for (const [stream, hear] of this.#outputs) {
      try {
        const length = descriptor(stream) < 0 ? 0 : readSync(descriptor(stream), scratch);
        hear(scratch.toString("utf8", 0, length));
        hasEnded = length === 0;
      } catch (error) {
        hasEnded = !wouldBlock(error);
      }
    }
    if (hasEnded) this.#giveUpOnChild("assess ended");
  }

  #write() {
    while (this.#child && !this.#isResuming && this.#hasMore()) {
      if (this.#next === this.#batches.length) {
        this.#queue(`{"lost":${this.#unreported}}\n`, 1, this.#unreported);
        this.#unreported = 0;
      }
      const { bytes } = this.#batches[this.#next];
      try {
        this.#offset += writeSync(descriptor(this.#child.stdin), bytes, this.#offset);
      } catch {
        // The pipe is full, or the process is dead and the end of its output will say so.
        return;
      }
      if (this.#offset < bytes.length) return;
      this.#next += 1;
      this.#offset = 0;
    }
  }

  /** @param {number} total How many calls are stored. */
  #acknowledge(total) {
    if (!(total > this.#notes.settled)) return;
    let lines = total - this.#notes.settled;
    this.#notes.settled = total;
    this.#failures = 0;
    this.#tries = 0;
    let whole = 0;
    for (; whole < this.#next && callsOf(this.#batches[whole]) <= lines; whole++)
      lines -= callsOf(this.#batches[whole]);
    this.#release(whole);
    const [first] = this.#batches;
    if (!first) return;
    this.#batches[0] = after(first, lines);
    const stored = first.bytes.length - this.#batches[0].bytes.length;
    this.#bytes -= stored;
    if (this.#next === 0) this.#offset -= stored;
  }

  /** Goes back to the lines that are now known not to be stored, or gives up on them. */
  #resume() {
    if (this.#tries >= MAX_TRIES) {
      const tried = this.#release(this.#next);
      this.lost += notYetLost(tried);
      this.#unreported += callsIn(tried);
      this.#tries = 0;
    }
    this.#isResuming = false;
    this.#next = 0;
    this.#offset = 0;
  }

  /** @param {number} batches */
  #release(batches) {
    const released = this.#batches.splice(0, batches);
    for (const batch of released) this.#bytes -= batch.bytes.length;
    this.#next -= batches;
    return released;
  }

  /** @param {string} [why] */
  #giveUpOnChild(why) {
    const hasFinished = this.#isClosing && this.#batches.length === 0;
    if (!hasFinished) this.#child?.kill("SIGKILL");
    this.#child?.stdin.destroy();
    if (this.#child && !this.#isResuming) {
      this.#tries += 1;
      this.#isResuming = true;
    }
    this.#child = undefined;
    this.#retryAt = steadyNow() + Math.min(FIRST_RETRY * 2 ** this.#failures, LAST_RETRY);
    this.#failures += 1;
    this.#notes.failedOn = this.#notes.queued;
    if (why && !hasFinished) this.#report(why);
    this.#stepLater();
  }
}
