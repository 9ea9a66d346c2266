-- Times are microseconds since 1970, UTC. Once released, this file never changes: add another.
PRAGMA application_id = 1634956147;

-- One row per binding, and the only row that an agreeing observation writes.
CREATE TABLE assessments (
    id          INTEGER PRIMARY KEY,
    binding     TEXT NOT NULL UNIQUE,
    last_seen   INTEGER NOT NULL,
    -- Per surface, when the binding last agreed, diverged and went unseen.
    marks       BLOB NOT NULL,
    -- Both are null for a binding that was only ever recorded.
    observed_at INTEGER,
    -- MessagePack, a quarter of the size of its JSON. `assess show --json` prints it.
    assessment  BLOB
) STRICT;

-- What readiness still needs of a pruned binding, under a hash of its id.
CREATE TABLE pruned_bindings (
    hash        INTEGER PRIMARY KEY,
    last_seen   INTEGER NOT NULL,
    marks       BLOB NOT NULL,
    observed_at INTEGER
) STRICT;

CREATE TABLE assessment_divergences (
    id         INTEGER PRIMARY KEY,
    binding    TEXT NOT NULL,
    surface    TEXT NOT NULL,
    old        TEXT NOT NULL,
    new        TEXT NOT NULL,
    direction  TEXT NOT NULL,
    origin     TEXT NOT NULL,
    count      INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    inputs     TEXT NOT NULL,
    UNIQUE (binding, surface, old, new)
) STRICT;

CREATE INDEX divergences_by_last_seen ON assessment_divergences (last_seen);

CREATE TABLE log_state (
    -- No row of `assessments` was last seen before this, so most ticks need not scan for old ones.
    oldest_binding INTEGER,
    -- A digest of the last tick's rejections, to know a file that is only loaded again.
    rejections     INTEGER,
    -- The bounds that a policy last set, in seconds and rows. A writer whose policy sets none keeps as much.
    max_age        INTEGER,
    max_rows       INTEGER,
    -- Set only inside the transactions that prune and purge.
    may_delete     INTEGER NOT NULL
) STRICT;

INSERT INTO log_state (may_delete) VALUES (0);

-- With ABORT, SQLite would keep a journal for every statement that raises a count.
CREATE TRIGGER divergences_keep_their_identity
BEFORE UPDATE OF id, binding, surface, old, new, direction ON assessment_divergences
BEGIN
    SELECT RAISE(ROLLBACK, 'assessment_divergences is append-only: a row keeps its identity');
END;

CREATE TRIGGER divergences_only_grow
BEFORE UPDATE ON assessment_divergences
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

CREATE TABLE surfaces (
    id     INTEGER PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE,
    answer TEXT
) STRICT;

-- A (surface, old, new) outlives its rows, so pruning cannot hide that it happened.
CREATE TABLE classes (
    id         INTEGER PRIMARY KEY,
    surface_id INTEGER NOT NULL,
    old        TEXT NOT NULL,
    new        TEXT NOT NULL,
    direction  TEXT NOT NULL,
    count      INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    UNIQUE (surface_id, old, new)
) STRICT;

CREATE TABLE class_days (
    day      INTEGER NOT NULL,
    class_id INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (day, class_id)
) STRICT, WITHOUT ROWID;

-- The latest few logics, origins, agreed answers and agreed reasons of each surface.
CREATE TABLE sightings (
    surface_id INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    value      TEXT NOT NULL,
    last_seen  INTEGER NOT NULL,
    PRIMARY KEY (surface_id, kind, value)
) STRICT, WITHOUT ROWID;

CREATE TABLE tallies (
    hour         INTEGER NOT NULL,
    surface_id   INTEGER NOT NULL,
    agreed       INTEGER NOT NULL,
    diverged     INTEGER NOT NULL,
    undecided    INTEGER NOT NULL,
    first_seen   INTEGER NOT NULL,
    first_agreed INTEGER,
    last_agreed  INTEGER,
    -- Bit n is set if there was an agreement in minute n.
    minutes      INTEGER NOT NULL,
    PRIMARY KEY (hour, surface_id)
) STRICT, WITHOUT ROWID;

-- What the log should have held and does not. Surface 0 is every surface that the source writes.
CREATE TABLE losses (
    hour       INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    surface_id INTEGER NOT NULL,
    count      INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    PRIMARY KEY (hour, kind, surface_id)
) STRICT, WITHOUT ROWID;

-- A few agreements per answer and reason, for replay.
CREATE TABLE samples (
    id         INTEGER PRIMARY KEY,
    surface_id INTEGER NOT NULL,
    covers     TEXT NOT NULL,
    slot       INTEGER NOT NULL,
    binding    TEXT NOT NULL,
    old        TEXT NOT NULL,
    new        TEXT NOT NULL,
    origin     TEXT NOT NULL,
    logic      TEXT NOT NULL,
    last_seen  INTEGER NOT NULL,
    inputs     TEXT NOT NULL,
    UNIQUE (surface_id, covers, slot)
) STRICT;

-- Waivers and resolutions. They are matched against classes when the log is read.
CREATE TABLE rulings (
    id         INTEGER PRIMARY KEY,
    kind       TEXT NOT NULL,
    surface    TEXT NOT NULL,
    old        TEXT NOT NULL,
    new        TEXT NOT NULL,
    reason     TEXT,
    made_by    TEXT NOT NULL,
    made_at    INTEGER NOT NULL,
    until      INTEGER,
    revoked_at INTEGER
) STRICT;
