-- Times are microseconds since 1970, UTC. Once released, this file never changes: add another.
--
-- The tables that change shape are set aside as `v1_*`. The next transaction (`store/upgrade.rs`) converts and
-- drops them, so a kill at any point leaves a log that can be opened again.
DROP TRIGGER divergences_keep_their_identity;
DROP TRIGGER divergences_only_grow;
DROP TRIGGER divergences_leave_only_by_pruning;
DROP INDEX divergences_by_last_seen;
ALTER TABLE assessments RENAME TO v1_assessments;
ALTER TABLE assessment_divergences RENAME TO v1_divergences;
ALTER TABLE classes RENAME TO v1_classes;
ALTER TABLE class_days RENAME TO v1_class_days;
ALTER TABLE sightings RENAME TO v1_sightings;

-- Some of its old answers came from a `legacy` map, so a binding without one is undecided.
ALTER TABLE surfaces ADD COLUMN takes_legacy INTEGER NOT NULL DEFAULT 0;
-- At least the number of its rows in `agreements`.
ALTER TABLE surfaces ADD COLUMN agreements INTEGER NOT NULL DEFAULT 0;
-- If those are sampled: JSON with a cutoff for each stratum, and when they were last lowered.
ALTER TABLE surfaces ADD COLUMN cutoffs TEXT;
ALTER TABLE surfaces ADD COLUMN sampled_at INTEGER;
ALTER TABLE tallies ADD COLUMN not_compared INTEGER NOT NULL DEFAULT 0;
-- JSON: a ruling's traits, bindings and pointers, and how late a sighting may be stored for a resolution.
ALTER TABLE rulings ADD COLUMN narrowing TEXT;
ALTER TABLE rulings ADD COLUMN reach TEXT;
-- `forgotten_bindings` has those that rank below this.
ALTER TABLE log_state ADD COLUMN forgotten_below INTEGER NOT NULL DEFAULT 9223372036854775807;
-- A table's highest id less its number of rows, so that a small write need not count them. Null if it is not known.
ALTER TABLE log_state ADD COLUMN gaps_in_assessments INTEGER;
ALTER TABLE log_state ADD COLUMN gaps_in_assessment_divergences INTEGER;
-- How many rows have let go of facts or traits since unused ones were last deleted, and on which day that was.
ALTER TABLE log_state ADD COLUMN released INTEGER NOT NULL DEFAULT 0;
ALTER TABLE log_state ADD COLUMN swept_on INTEGER;
-- The latest `seen` of the rows that have left `senders`. What an earlier copy says of those is out of date.
ALTER TABLE log_state ADD COLUMN senders_left_until INTEGER;

-- The last transaction of each recent process, which tells an earlier copy of the log (`store/writes.rs`).
CREATE TABLE writes (
    number INTEGER PRIMARY KEY,
    token  INTEGER NOT NULL
) STRICT;

-- The clients and notes of losses of the last day, and older clients that still run (`store/senders.rs`).
CREATE TABLE senders (
    id      TEXT PRIMARY KEY,
    kind    TEXT NOT NULL,
    -- 0 until the client has gone.
    made    INTEGER NOT NULL,
    -- Calls that are stored, as observations or in `losses`.
    settled INTEGER NOT NULL,
    -- An allowance for a dead client's last calls.
    unnoted INTEGER NOT NULL,
    seen    INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX senders_by_time ON senders (seen);

-- One row per binding. It is short, since every observation writes it.
CREATE TABLE assessments (
    id          INTEGER PRIMARY KEY,
    binding     TEXT NOT NULL,
    last_seen   INTEGER NOT NULL,
    -- Per surface, when the binding last agreed, diverged and was undecided.
    marks       BLOB NOT NULL,
    -- When a tick last assessed it, and a hash of its row in `assessment_details`.
    observed_at INTEGER,
    digest      INTEGER,
    -- The boundary from its latest audit, push or run.
    audited_at  INTEGER,
    audit_state TEXT,
    audit       BLOB
) STRICT;

-- An index of `assessments`. As a table, it can take many new names at once, in their order.
CREATE TABLE binding_ids (
    binding TEXT PRIMARY KEY,
    id      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- What a tick last made of the binding with this id. It is written only when that changes, and has few columns, as
-- each costs a first tick time. With constraints, SQLite would keep a journal for each `REPLACE`.
CREATE TABLE assessment_details (
    id             INTEGER PRIMARY KEY,
    -- Its bytes, from the lowest: the gate, worker, liveness and boundary as places in the lists of `bindings_view`; a
    -- bit for each answer that has something to judge; and a bit for each that once had, which last was at `lapsed_at`.
    states         INTEGER,
    worker_since   INTEGER,
    liveness_since INTEGER,
    lapsed_at      INTEGER,
    -- The assessment, its facts' traits and its hold (`store/layout.rs`). `assess show --json` prints them.
    packed         BLOB
) STRICT;

CREATE TRIGGER details_leave_with_their_binding AFTER DELETE ON assessments
BEGIN
    DELETE FROM assessment_details WHERE id = OLD.id;
    DELETE FROM binding_ids WHERE binding = OLD.binding;
END;

-- A fair sample of the bindings that have left `pruned_bindings`, which keeps the undecided share true.
CREATE TABLE forgotten_bindings (
    rank      INTEGER PRIMARY KEY,
    last_seen INTEGER NOT NULL,
    marks     BLOB NOT NULL
) STRICT;

-- A binding's facts or a record's inputs, once however many divergences and agreements have them.
CREATE TABLE facts (
    id   INTEGER PRIMARY KEY,
    -- The id that the binding had in `assessments` when these were stored. It is 0 for inputs, which many may share.
    home INTEGER NOT NULL,
    hash INTEGER NOT NULL,
    json TEXT NOT NULL
) STRICT;

CREATE INDEX facts_by_hash ON facts (home, hash);

-- The sets of traits that a divergence or an agreement was seen with: a trait a line, and an empty line between sets.
-- Rows that one transaction writes share a text.
CREATE TABLE trait_sets (
    id   INTEGER PRIMARY KEY,
    text TEXT NOT NULL
) STRICT;

-- A kind of divergence. It holds no recorded values but short words, and outlives its rows.
CREATE TABLE classes (
    id         INTEGER PRIMARY KEY,
    surface_id INTEGER NOT NULL,
    old        TEXT NOT NULL,
    new        TEXT NOT NULL,
    -- JSON: where and how recorded values differ.
    differs    TEXT NOT NULL,
    direction  TEXT NOT NULL,
    count      INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    -- Resolved and not seen since, so it takes none of the surface's places.
    resolved   INTEGER NOT NULL DEFAULT 0,
    UNIQUE (surface_id, old, new, differs)
) STRICT;

CREATE TABLE class_days (
    day      INTEGER NOT NULL,
    class_id INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (day, class_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE assessment_divergences (
    id          INTEGER PRIMARY KEY,
    binding     TEXT NOT NULL,
    surface     TEXT NOT NULL,
    old         TEXT NOT NULL,
    new         TEXT NOT NULL,
    direction   TEXT NOT NULL,
    origin      TEXT NOT NULL,
    class_id    INTEGER NOT NULL,
    count       INTEGER NOT NULL,
    first_seen  INTEGER NOT NULL,
    last_seen   INTEGER NOT NULL,
    -- When it was last reported, by the writer's clock, and in which of the `writes`.
    reported_at INTEGER NOT NULL,
    write       INTEGER NOT NULL,
    -- What the binding's next comparison did after each sighting.
    sequel      TEXT NOT NULL,
    -- JSON: its reasons, or where and how its values differ.
    parts       TEXT NOT NULL,
    traits_id   INTEGER NOT NULL,
    -- Resolved and not seen since, so the next sighting starts `sequel`, `parts` and its traits afresh.
    resolved    INTEGER NOT NULL DEFAULT 0,
    -- As of its last sighting. `recorded` is JSON with a record's values.
    facts_id    INTEGER,
    recorded    TEXT,
    -- The binding's id in `assessments`, or its name while it has no row there (`store/home.rs`).
    home        ANY NOT NULL,
    UNIQUE (home, surface, old, new)
) STRICT;

CREATE INDEX divergences_by_last_seen ON assessment_divergences (last_seen);

-- Pruned rows without their facts, so that a ruling still knows what it covers. The oldest, and those that
-- are purged, are folded: they lose their binding and values, and share a row for each class and set of rulings.
CREATE TABLE pruned_divergences (
    id          INTEGER PRIMARY KEY,
    binding     TEXT NOT NULL,
    surface     TEXT NOT NULL,
    old         TEXT NOT NULL,
    new         TEXT NOT NULL,
    direction   TEXT NOT NULL,
    origin      TEXT NOT NULL,
    class_id    INTEGER NOT NULL,
    count       INTEGER NOT NULL,
    first_seen  INTEGER NOT NULL,
    last_seen   INTEGER NOT NULL,
    reported_at INTEGER NOT NULL,
    write       INTEGER NOT NULL,
    sequel      TEXT NOT NULL,
    parts       TEXT NOT NULL,
    traits_id   INTEGER NOT NULL,
    rows        INTEGER NOT NULL DEFAULT 1,
    -- Empty, or for a folded row JSON with its class and its rulings.
    folded      TEXT NOT NULL DEFAULT '',
    home        ANY NOT NULL,
    UNIQUE (home, surface, old, new, folded)
) STRICT;

CREATE TRIGGER divergences_outlive_their_binding AFTER DELETE ON assessments
WHEN EXISTS (SELECT 1 FROM assessment_divergences WHERE home = +OLD.id)
  OR EXISTS (SELECT 1 FROM pruned_divergences WHERE home = +OLD.id)
BEGIN
    UPDATE OR FAIL assessment_divergences SET home = binding WHERE home = +OLD.id;
    UPDATE OR FAIL pruned_divergences SET home = binding WHERE home = +OLD.id;
END;

-- The latest rows that were folded, so that a reader can tell whether another log has their bindings too.
CREATE TABLE folded_bindings (
    id         INTEGER PRIMARY KEY,
    class_id   INTEGER NOT NULL,
    -- Of the binding's id. Null once that is purged.
    hash       INTEGER,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL
) STRICT;

-- With ABORT, SQLite would keep a journal for every statement that raises a count.
CREATE TRIGGER divergences_keep_their_identity
BEFORE UPDATE OF id, binding, surface, old, new, direction ON assessment_divergences
BEGIN
    SELECT RAISE(ROLLBACK, 'assessment_divergences is append-only: a row keeps its identity');
END;

-- With BEFORE, it would find the row twice.
CREATE TRIGGER divergences_only_grow
AFTER UPDATE OF count, first_seen, last_seen ON assessment_divergences
WHEN NEW.count < OLD.count OR NEW.first_seen > OLD.first_seen OR NEW.last_seen < OLD.last_seen
BEGIN
    SELECT RAISE(ROLLBACK, 'assessment_divergences is append-only: a count or a span of time never shrinks');
END;

CREATE TRIGGER divergences_leave_only_by_pruning
BEFORE DELETE ON assessment_divergences
WHEN NOT (SELECT may_delete FROM log_state)
BEGIN
    SELECT RAISE(ROLLBACK, 'assessment_divergences is append-only: use assess purge');
END;

-- A binding's latest agreement on each pair of answers, for replay (`compare/sample.rs`).
CREATE TABLE agreements (
    surface_id INTEGER NOT NULL,
    rank       INTEGER NOT NULL,
    old        TEXT NOT NULL,
    new        TEXT NOT NULL,
    stratum    INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    binding    TEXT NOT NULL,
    origin     TEXT NOT NULL,
    logic      TEXT NOT NULL,
    facts_id   INTEGER,
    traits_id  INTEGER NOT NULL,
    recorded   TEXT,
    PRIMARY KEY (surface_id, rank, old, new)
) STRICT, WITHOUT ROWID;

-- Each day's latest few logics, origins, agreed answers, agreed reasons, undecided old answers and noisy pointers of each surface.
CREATE TABLE sightings (
    day        INTEGER NOT NULL,
    surface_id INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    value      TEXT NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    -- Of comparisons. Format 1 kept none, so its rows have 0.
    count      INTEGER NOT NULL,
    PRIMARY KEY (day, surface_id, kind, value)
) STRICT, WITHOUT ROWID;

-- Bucket n has the calls that took about 1.02^n milliseconds.
CREATE TABLE timings (
    day        INTEGER NOT NULL,
    surface_id INTEGER NOT NULL,
    side       TEXT NOT NULL,
    bucket     INTEGER NOT NULL,
    count      INTEGER NOT NULL,
    PRIMARY KEY (day, surface_id, side, bucket)
) STRICT, WITHOUT ROWID;

-- The views are for other programs, and keep their columns from one release to the next.
CREATE VIEW bindings_view AS
SELECT binding,
       json_extract('["none","met","unknown","unmet"]', '$[' || (states & 255) || ']') AS gate,
       json_extract('["running","hung","unknown","parked","finished","failed","stopped","none"]', '$[' || (states >> 8 & 255) || ']') AS worker,
       json_extract('["ending","live","held","unknown","stalled","parked","idle","quiet"]', '$[' || (states >> 16 & 255) || ']') AS liveness,
       CASE WHEN audited_at >= coalesce(observed_at, audited_at) THEN audit_state
            ELSE json_extract('["none","pass","unknown","breach"]', '$[' || (states >> 24 & 255) || ']') END AS boundary,
       strftime('%Y-%m-%dT%H:%M:%SZ', worker_since / 1000000, 'unixepoch') AS worker_since,
       strftime('%Y-%m-%dT%H:%M:%SZ', liveness_since / 1000000, 'unixepoch') AS liveness_since,
       strftime('%Y-%m-%dT%H:%M:%SZ', last_seen / 1000000, 'unixepoch') AS last_seen
FROM binding_ids JOIN assessments USING (binding, id) LEFT JOIN assessment_details USING (id);

CREATE VIEW divergences_view AS
SELECT binding, surface, old, new, direction, origin, count,
       strftime('%Y-%m-%dT%H:%M:%SZ', first_seen / 1000000, 'unixepoch') AS first_seen,
       strftime('%Y-%m-%dT%H:%M:%SZ', last_seen / 1000000, 'unixepoch') AS last_seen,
       class_id, text AS traits, coalesce(json, '{}') AS inputs
FROM assessment_divergences LEFT JOIN trait_sets ON trait_sets.id = traits_id LEFT JOIN facts ON facts.id = facts_id;

CREATE VIEW classes_view AS
SELECT classes.id, name AS surface, old, new, differs, direction, count,
       strftime('%Y-%m-%dT%H:%M:%SZ', first_seen / 1000000, 'unixepoch') AS first_seen,
       strftime('%Y-%m-%dT%H:%M:%SZ', last_seen / 1000000, 'unixepoch') AS last_seen
FROM classes JOIN surfaces ON surfaces.id = surface_id;
