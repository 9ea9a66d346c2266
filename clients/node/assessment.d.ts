// Made by clients/generate_types.py from `assess schema assessment`. Do not edit.

/** What is true of one binding at one time: a line of `assess eval`. */
export interface Assessment {
  /** The binding's id. */
  binding: string;
  /** Did it write outside its scope? */
  boundary: Boundary;
  /** Only with `--explain`. */
  explanation?: Explanation;
  /** May its pull requests merge? */
  gate: Gate;
  /** Will anything wake it? */
  liveness: Liveness;
  /** For each surface, the old check's word that the new answer agrees with, or null if there is none. */
  surfaces: Record<string, string | null>;
  /** Is a worker busy? */
  worker: Worker;
}

/** Every changed path, in one of three lists that are sorted and have no repeats. */
export interface Boundary {
  /** Changes that are not allowed. */
  breaches: Array<Breach>;
  /** Ignored files in granted folders, and new ones that `new_ignored` allows. */
  build_outputs: Array<string>;
  /** The answer. */
  state: "none" | "pass" | "unknown" | "breach";
  /** Allowed changes. Build outputs are never here. */
  touched: Array<string>;
  /** What is not known, when the state is `Unknown`. */
  unknown_because: string | null;
}

/** A path that should not have been written. */
export interface Breach {
  /** The rule that it broke. */
  cause: "outside_repository" | "git_metadata" | "denied" | "output_not_ignored" | "outside_scope" | "no_task";
  /** What happened to it, if that is known. */
  change?: "created" | "modified" | "deleted" | null;
  /** The cause, as a sentence. */
  message: string;
  /** From the repository's root. */
  path: string;
}

/** A reviewer's standing approval or request for changes that does not count. */
export interface DroppedReview {
  /** True for an approval, and false for a request for changes. */
  approves: boolean;
  /** Why it does not count. */
  because: "stale" | "no_write_access" | "own_pull" | "incomplete";
  /** The reviewer's login, if it was given. */
  reviewer: string | null;
}

/** A check that did not succeed, and is not held against the pull. */
export interface ExcusedCheck {
  /** Why it is not. */
  because: "rerun" | "skipped" | "ignored" | "optional";
  /** The check's name. */
  name: string;
}

/** For each answer, the sentences that say why it is what it is. */
export interface Explanation {
  boundary: Array<string>;
  gate: Array<string>;
  liveness: Array<string>;
  worker: Array<string>;
}

/** The gate over all of a binding's own open pulls. */
export interface Gate {
  /** The highest decider that any pull is known to need. */
  decision: "project" | "user" | null;
  /** Each own open pull. */
  pulls: Array<PullGate>;
  /** Whether the current spec is the approved one; `None` without a `spec_hash`. */
  ready: boolean | null;
  /** The worst of its pulls' states. */
  state: "none" | "met" | "unknown" | "unmet";
}

/** Whether a binding will move on by itself. */
export interface Liveness {
  /** The answer. */
  state: "ending" | "live" | "held" | "unknown" | "stalled" | "parked" | "idle" | "quiet";
  /** It has been in its phase for `stuck_after` or longer. */
  stuck: boolean;
  /** Everything that will wake it. */
  wake_sources: Array<"hold" | "deployment" | "worker" | "escalation" | "pull" | "date">;
}

/** The gate for one pull. */
export interface PullGate {
  /** The approving reviews that count. */
  approvals: number;
  /** Who gave the owner review that it needs. */
  approved_by: "project" | "user" | null;
  /** Who must approve it, if it needs owner review. */
  decision: "project" | "user" | null;
  /** It has no `decision`, but its list of files may hide a change to the policy, which needs the user. */
  decision_unknown: boolean;
  /** The reviews that do not count. */
  dropped_reviews: Array<DroppedReview>;
  /** The checks that did not succeed, and are not held against it. */
  excused_checks: Array<ExcusedCheck>;
  /** The checks that failed. */
  failed_checks: Array<string>;
  /** Everything that stands in its way. */
  missing: Array<"draft" | "conflict" | "checks_failed" | "checks_pending" | "changes_requested" | "review_missing" | "declined" | "label_blocked" | "label_missing" | "project_approval_missing" | "owner_approval_missing" | "behind" | "threads_open" | "code_owner_missing" | "rule_unmet" | "draft_unknown" | "mergeability_unknown" | "checks_unknown" | "reviews_unknown" | "labels_unknown" | "behind_unknown" | "threads_unknown" | "code_owners_unknown" | "rules_unknown" | "files_unknown">;
  /** Each set of code owners that has yet to approve, as `login or @team`. */
  missing_code_owners: Array<string>;
  /** Its number, if it has one. */
  number: number | null;
  /** Whether it is known to need owner review. */
  owner_review: boolean;
  /** Why it does, or under `decision_unknown` why it may. */
  owner_review_because: string | null;
  /** The checks that have not finished or reported. */
  pending_checks: Array<string>;
  /** The approving reviews that do not, because they are of an older head. */
  stale_approvals: number;
  /** `Met`, `Unknown` or `Unmet`. */
  state: "none" | "met" | "unknown" | "unmet";
  /** The names of the first few rules of which that is not known. */
  unknown_rules: Array<string>;
  /** The names of the rules that apply to it and that it does not meet. */
  unmet_rules: Array<string>;
}

/** The state of a binding's workers. */
export interface Worker {
  /** The worker that is in it, if it has an id. */
  id: string | null;
  /** The first state that any worker is in. */
  state: "running" | "hung" | "unknown" | "parked" | "finished" | "failed" | "stopped" | "none";
}
