import type { Assessment } from "./assessment.js";

export type * from "./assessment.js";

/** What a shadow does for every call, unless the call says otherwise. */
export interface Habits<Value = never> {
  /** The share of calls that are compared. Default 1. */
  sample?: number;
  /** Runs the old code a second time, so that its own noise is not held against the new. */
  again?: boolean;
  /** Gets a copy of each value, and returns what to compare. */
  clean?: (value: Value) => unknown;
  /** After this many milliseconds, an async candidate is logged as `error:timeout`. Default 10,000. */
  timeout?: number;
}

export interface ShadowOptions extends Habits {
  /** The log. Default: `ASSESS_DB`, else where `assess` keeps it. */
  db?: string;
  /** The policy. Default: `ASSESS_CONFIG`, else `assess.toml`. */
  config?: string;
  /** The version of the candidates. Another version restarts the clean run. */
  version?: string;
  /** The longest that closing takes, in milliseconds. Default 4,000. */
  closeTimeout?: number;
  /** Takes every failure. Without it the shadow is silent. */
  onFailure?: (message: string) => unknown;
}

export interface Experiment<Result> extends Habits<Awaited<Result>> {
  old: () => Result;
  new: () => unknown;
  /** Short words, numbers and flags that may explain a divergence. */
  tags?: Record<string, string | number | boolean | null | undefined>;
  /** Kept with a divergence. */
  inputs?: unknown;
}

/** Logs how new code differs from old code. Nothing that it does or suffers reaches the caller. */
export class Shadow {
  constructor(options?: ShadowOptions);
  /** Returns what `old` returns, or throws what it throws. `new` runs after it, and is never waited for. */
  observe<Result>(
    binding: string | number,
    surface: string,
    experiment: Experiment<Result>,
  ): Result extends Promise<unknown>
    ? Result
    : Result extends PromiseLike<infer Value>
      ? Promise<Value>
      : Result;
  /** Assesses a binding, and compares that with its `legacy` answers. */
  reconcile(binding: object): void;
  /** How many calls were dropped so far. Readiness counts them against the log. */
  readonly lost: number;
  /** Stores what is left, and gives up after `closeTimeout`. It never rejects, and is also done at exit. */
  close(): Promise<void>;
}

export interface AssessorOptions {
  /** The policy. Default: `ASSESS_CONFIG`, else `assess.toml`. */
  config?: string;
  /** Adds `explanation` to each assessment. */
  explain?: boolean;
  /** How long an answer may take, in milliseconds. Default 10,000. */
  timeout?: number;
}

/** Asks one long-lived `assess eval`, which reads the policy when it starts. */
export class Assessor {
  constructor(options?: AssessorOptions);
  /** The binding's assessment. It rejects with an `AssessError` if there is none. */
  assess(binding: object): Promise<Assessment>;
  /** Ends the process once it has answered. A later question starts another, which reads the policy again. */
  close(): Promise<void>;
}

/** There is no answer: the binding was rejected, or `assess` is missing, failed or took too long. */
export class AssessError extends Error {}
