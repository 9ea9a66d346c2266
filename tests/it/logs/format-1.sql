PRAGMA application_id = 1634956147;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE refinery_schema_history(
             version int4 PRIMARY KEY,
             name VARCHAR(255),
             applied_on VARCHAR(255),
             checksum VARCHAR(255));
INSERT INTO refinery_schema_history VALUES(1,'log','2027-01-02T07:08:53.601997626Z','3379182732782182974');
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
INSERT INTO assessments VALUES(2,'ENG-1',1780304400000000,X'04010000000200010000',1780304400000000,X'95a5454e472d3194a5756e6d6574a475736572c0919a07a5756e6d657495ad636865636b735f6661696c6564b66f776e65725f617070726f76616c5f6d697373696e67ad64726166745f756e6b6e6f776eb46d657267656162696c6974795f756e6b6e6f776eaf726576696577735f756e6b6e6f776ea475736572c3b66974206368616e676573206173736573732e746f6d6c000091a46c696e749092a67061726b6564a2773193a67061726b656490c295a662726561636891a87372632f612e7273909193ab6173736573732e746f6d6cad6f7574736964655f73636f7065d9386173736573732e746f6d6c206973206f757473696465207468652073636f70652c207768696368206d6179207772697465207372632f2a2ac0');
INSERT INTO assessments VALUES(3,'order-1',1780308000000000,X'0600010000',NULL,NULL);
CREATE TABLE pruned_bindings (
    hash        INTEGER PRIMARY KEY,
    last_seen   INTEGER NOT NULL,
    marks       BLOB NOT NULL,
    observed_at INTEGER
) STRICT;
INSERT INTO pruned_bindings VALUES(4456557911086347600,1777680000000000,X'0201000000',1777680000000000);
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
INSERT INTO assessment_divergences VALUES(1,'ENG-1','worker','running','parked','changed','legacy',1,1780304400000000,1780304400000000,'{"id":"ENG-1","observed_at":"2026-06-01T09:00:00Z","pulls":[{"number":7,"statusCheckRollup":[{"name":"lint","conclusion":"FAILURE"}],"files":[{"path":"assess.toml"},{"path":"src/a.rs"}]}],"workers":[{"id":"w1","status":"finished","parked":true}],"scope":{"writes":["src/**"]}}');
INSERT INTO assessment_divergences VALUES(2,'order-1','price','1','2','changed','record',1,1780308000000000,1780308000000000,'{}');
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
INSERT INTO log_state VALUES(1780304400000000,NULL,NULL,NULL,0);
CREATE TABLE surfaces (
    id     INTEGER PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE,
    answer TEXT
) STRICT;
INSERT INTO surfaces VALUES(1,'worker','worker');
INSERT INTO surfaces VALUES(2,'gate','gate');
INSERT INTO surfaces VALUES(3,'price',NULL);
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
INSERT INTO classes VALUES(1,1,'running','parked','changed',1,1780304400000000,1780304400000000);
INSERT INTO classes VALUES(2,3,'1','2','changed',1,1780308000000000,1780308000000000);
CREATE TABLE class_days (
    day      INTEGER NOT NULL,
    class_id INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (day, class_id)
) STRICT, WITHOUT ROWID;
INSERT INTO class_days VALUES(1780272000000000,1,1);
INSERT INTO class_days VALUES(1780272000000000,2,1);
CREATE TABLE sightings (
    surface_id INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    value      TEXT NOT NULL,
    last_seen  INTEGER NOT NULL,
    PRIMARY KEY (surface_id, kind, value)
) STRICT, WITHOUT ROWID;
INSERT INTO sightings VALUES(1,'answer','none',1777680000000000);
INSERT INTO sightings VALUES(1,'logic','ab62244761e74aba',1780304400000000);
INSERT INTO sightings VALUES(1,'origin','legacy',1780304400000000);
INSERT INTO sightings VALUES(2,'answer','unmet',1780304400000000);
INSERT INTO sightings VALUES(2,'logic','5a56897cf7a24f1f',1780304400000000);
INSERT INTO sightings VALUES(2,'origin','legacy',1780304400000000);
INSERT INTO sightings VALUES(2,'reason','checks_failed',1780304400000000);
INSERT INTO sightings VALUES(2,'reason','owner_approval_missing',1780304400000000);
INSERT INTO sightings VALUES(3,'logic','c407b8f658db2c86 v1',1780308000000000);
INSERT INTO sightings VALUES(3,'origin','record',1780308000000000);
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
INSERT INTO tallies VALUES(1777680000000000,1,1,0,0,1777680000000000,1777680000000000,1777680000000000,1);
INSERT INTO tallies VALUES(1780304400000000,1,0,1,0,1780304400000000,NULL,NULL,0);
INSERT INTO tallies VALUES(1780304400000000,2,1,0,0,1780304400000000,1780304400000000,1780304400000000,1);
INSERT INTO tallies VALUES(1780308000000000,3,0,1,0,1780308000000000,NULL,NULL,0);
CREATE TABLE losses (
    hour       INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    surface_id INTEGER NOT NULL,
    count      INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    PRIMARY KEY (hour, kind, surface_id)
) STRICT, WITHOUT ROWID;
INSERT INTO losses VALUES(1780308000000000,'record',0,1,1780308000000000);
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
INSERT INTO samples VALUES(1,1,'none',0,'pruned','none','none','legacy','ab62244761e74aba',1777680000000000,'{"id":"pruned","observed_at":"2026-05-02T00:00:00Z"}');
INSERT INTO samples VALUES(2,2,'checks_failed',6,'ENG-1','unmet','unmet:checks_failed','legacy','5a56897cf7a24f1f',1780304400000000,'{"id":"ENG-1","observed_at":"2026-06-01T09:00:00Z","pulls":[{"number":7,"statusCheckRollup":[{"name":"lint","conclusion":"FAILURE"}],"files":[{"path":"assess.toml"},{"path":"src/a.rs"}]}],"workers":[{"id":"w1","status":"finished","parked":true}],"scope":{"writes":["src/**"]}}');
INSERT INTO samples VALUES(3,2,'owner_approval_missing',6,'ENG-1','unmet','unmet:checks_failed','legacy','5a56897cf7a24f1f',1780304400000000,'{"id":"ENG-1","observed_at":"2026-06-01T09:00:00Z","pulls":[{"number":7,"statusCheckRollup":[{"name":"lint","conclusion":"FAILURE"}],"files":[{"path":"assess.toml"},{"path":"src/a.rs"}]}],"workers":[{"id":"w1","status":"finished","parked":true}],"scope":{"writes":["src/**"]}}');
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
INSERT INTO rulings VALUES(1,'waiver','worker','*','parked','intended','tester',1780311600000000,NULL,NULL);
INSERT INTO rulings VALUES(2,'resolve','price','*','*',NULL,'tester',1780315200000000,NULL,NULL);
CREATE INDEX divergences_by_last_seen ON assessment_divergences (last_seen);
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
COMMIT;
