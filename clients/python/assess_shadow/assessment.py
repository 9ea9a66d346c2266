"""Made by clients/generate_types.py from `assess schema assessment`. Do not edit."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict


class Assessment(TypedDict):
    """What is true of one binding at one time: a line of `assess eval`."""

    binding: str
    boundary: Boundary
    explanation: NotRequired[Explanation]
    gate: Gate
    liveness: Liveness
    surfaces: dict[str, str | None]
    worker: Worker


class Boundary(TypedDict):
    """Every changed path, in one of three lists that are sorted and have no repeats."""

    breaches: list[Breach]
    build_outputs: list[str]
    state: Literal["none", "pass", "unknown", "breach"]
    touched: list[str]
    unknown_because: str | None


class Breach(TypedDict):
    """A path that should not have been written."""

    cause: Literal["outside_repository", "git_metadata", "denied", "output_not_ignored", "outside_scope", "no_task"]
    change: NotRequired[Literal["created", "modified", "deleted"] | None]
    message: str
    path: str


class DroppedReview(TypedDict):
    """A reviewer's standing approval or request for changes that does not count."""

    approves: bool
    because: Literal["stale", "no_write_access", "own_pull", "incomplete"]
    reviewer: str | None


class ExcusedCheck(TypedDict):
    """A check that did not succeed, and is not held against the pull."""

    because: Literal["rerun", "skipped", "ignored", "optional"]
    name: str


class Explanation(TypedDict):
    """For each answer, the sentences that say why it is what it is."""

    boundary: list[str]
    gate: list[str]
    liveness: list[str]
    worker: list[str]


class Gate(TypedDict):
    """The gate over all of a binding's own open pulls."""

    decision: Literal["project", "user"] | None
    pulls: list[PullGate]
    ready: bool | None
    state: Literal["none", "met", "unknown", "unmet"]


class Liveness(TypedDict):
    """Whether a binding will move on by itself."""

    state: Literal["ending", "live", "held", "unknown", "stalled", "parked", "idle", "quiet"]
    stuck: bool
    wake_sources: list[Literal["hold", "deployment", "worker", "escalation", "pull", "date"]]


class PullGate(TypedDict):
    """The gate for one pull."""

    approvals: int
    approved_by: Literal["project", "user"] | None
    decision: Literal["project", "user"] | None
    decision_unknown: bool
    dropped_reviews: list[DroppedReview]
    excused_checks: list[ExcusedCheck]
    failed_checks: list[str]
    missing: list[Literal["draft", "conflict", "checks_failed", "checks_pending", "changes_requested", "review_missing", "declined", "label_blocked", "label_missing", "project_approval_missing", "owner_approval_missing", "behind", "threads_open", "code_owner_missing", "rule_unmet", "draft_unknown", "mergeability_unknown", "checks_unknown", "reviews_unknown", "labels_unknown", "behind_unknown", "threads_unknown", "code_owners_unknown", "rules_unknown", "files_unknown"]]
    missing_code_owners: list[str]
    number: int | None
    owner_review: bool
    owner_review_because: str | None
    pending_checks: list[str]
    stale_approvals: int
    state: Literal["none", "met", "unknown", "unmet"]
    unknown_rules: list[str]
    unmet_rules: list[str]


class Worker(TypedDict):
    """The state of a binding's workers."""

    id: str | None
    state: Literal["running", "hung", "unknown", "parked", "finished", "failed", "stopped", "none"]
