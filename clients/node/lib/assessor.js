// Taking the new answer for real.

import { clearTimeout, setTimeout } from "node:timers";

import { byLine, fileOption, start } from "./command.js";
import { encode } from "./encode.js";

/** @typedef {import("../index.js").Assessment} Assessment */

export class AssessError extends Error {
  name = "AssessError";
}

/** The process ended by itself, so another may do better. */
class Ended extends AssessError {}

/** One process, which answers questions in the order in which they were asked. */
class Session {
  hasEnded = false;
  hasAnswered = false;
  /** @type {{ resolve: (line: string) => void, reject: (error: Error) => void }[]} */
  #asked = [];
  #child;
  #complaint = "";

  /**
   * @param {string[]} args
   * @param {string} folder
   */
  constructor(args, folder) {
    this.#child = start(args, folder, (why) => this.end(new Ended(this.#complaint || why)));
    const answer = byLine((line) => {
      this.hasAnswered = true;
      this.#asked.shift()?.resolve(line);
    });
    const complain = byLine((line) => {
      this.#complaint = line;
    });
    this.#child.stdout.setEncoding("utf8").on("data", answer);
    this.#child.stderr.setEncoding("utf8").on("data", complain);
  }

  /**
   * @param {string} question
   * @param {number} timeout
   * @returns {Promise<string>}
   */
  async ask(question, timeout) {
    // The timer also keeps the host alive until the answer is there.
    const timer = setTimeout(
      () => this.end(new AssessError(`assess gave no answer in ${timeout} ms`)),
      timeout,
    );
    try {
      return await new Promise((resolve, reject) => {
        this.#asked.push({ resolve, reject });
        this.#child.stdin.write(question);
      });
    } finally {
      clearTimeout(timer);
    }
  }

  /** @param {AssessError} error For the questions that are still open. */
  end(error) {
    this.hasEnded = true;
    if (this.#child.pid !== undefined) this.#child.kill("SIGKILL");
    this.#child.stdin.destroy();
    for (const { reject } of this.#asked.splice(0)) reject(error);
  }
}

export class Assessor {
  #args;
  #folder = process.cwd();
  #timeout;
  /** @type {Session | undefined} */
  #session;
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();

  /** @param {import("../index.js").AssessorOptions} options */
  constructor({ config, explain = false, timeout = 10_000 } = {}) {
    this.#args = ["eval", "--stream", ...fileOption("config", config), ...(explain ? ["--explain"] : [])];
    this.#timeout = timeout;
  }

  /**
   * @param {object} binding
   * @returns {Promise<Assessment>}
   */
  async assess(binding) {
    let answer;
    try {
      const asked = this.#ask(`${encode(binding)}\n`, true);
      this.#last = asked;
      answer = JSON.parse(await asked);
    } catch (cause) {
      throw cause instanceof AssessError ? cause : new AssessError(`cannot ask assess: ${cause}`, { cause });
    }
    if ("error" in answer) throw new AssessError(answer.error);
    return answer;
  }

  async close() {
    const session = this.#session;
    this.#session = undefined;
    await Promise.allSettled([this.#last]);
    session?.end(new AssessError("the assessor was closed"));
  }

  /**
   * @param {string} question
   * @param {boolean} mayRetry
   * @returns {Promise<string>}
   */
  async #ask(question, mayRetry) {
    if (!this.#session || this.#session.hasEnded) this.#session = new Session(this.#args, this.#folder);
    const session = this.#session;
    try {
      return await session.ask(question, this.#timeout);
    } catch (error) {
      // It may have died long before this question.
      if (mayRetry && error instanceof Ended && session.hasAnswered) return this.#ask(question, false);
      throw error;
    }
  }
}
