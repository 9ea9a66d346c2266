-- A log that release 0.1.0 wrote, with pruned classes, recorded values, waivers and a resolution.
PRAGMA application_id = 1634956147;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE refinery_schema_history(
             version int4 PRIMARY KEY,
             name VARCHAR(255),
             applied_on VARCHAR(255),
             checksum VARCHAR(255));
INSERT INTO refinery_schema_history VALUES(1,'log','2027-01-02T11:10:55.637570911Z','3379182732782182974');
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
INSERT INTO assessments VALUES(3,'moved-on',1780275600000000,X'0201000180c8ceb40d00',1780275600000000,X'95a86d6f7665642d6f6e94a36d6574c0c0919a07a36d657490c0c2c00100909092a46e6f6e65c093a469646c6590c295a46e6f6e65909090c0');
INSERT INTO assessments VALUES(4,'drafted',1780275600000000,X'0200010000',1780275600000000,X'95a76472616674656494a5756e6d6574c0c0919a07a5756e6d657491a56472616674c0c2c00100909092a46e6f6e65c093a469646c6590c295a46e6f6e65909090c0');
INSERT INTO assessments VALUES(5,'failing',1780275600000000,X'0200010000',1780275600000000,X'95a76661696c696e6794a5756e6d6574c0c0919a07a5756e6d657491ad636865636b735f6661696c6564c0c2c0010091a46c696e749092a46e6f6e65c093a469646c6590c295a46e6f6e65909090c0');
INSERT INTO assessments VALUES(6,'refused',1780275600000000,X'0201000000',1780275600000000,X'95a77265667573656494a5756e6d6574c0c0919a07a5756e6d657491ad636865636b735f6661696c6564c0c2c0010091a46c696e749092a46e6f6e65c093a469646c6590c295a46e6f6e65909090c0');
INSERT INTO assessments VALUES(7,'unknown',1780275600000000,X'0200000100',1780275600000000,X'95a7756e6b6e6f776e94a7756e6b6e6f776ec0c0919a07a7756e6b6e6f776e91b46d657267656162696c6974795f756e6b6e6f776ec0c2c00100909092a46e6f6e65c093a7756e6b6e6f776e90c295a46e6f6e65909090c0');
INSERT INTO assessments VALUES(9,'order-1',1780275600000000,X'0400010000',NULL,NULL);
INSERT INTO assessments VALUES(10,'order-2',1780272000000000,X'0400010000',NULL,NULL);
INSERT INTO assessments VALUES(11,'order-3',1780272000000000,X'0400000100',NULL,NULL);
INSERT INTO assessments VALUES(12,'order-4',1780282800000000,X'0401000000',NULL,NULL);
INSERT INTO assessments VALUES(13,'order-5',1780286400000000,X'0401000000',NULL,NULL);
CREATE TABLE pruned_bindings (
    hash        INTEGER PRIMARY KEY,
    last_seen   INTEGER NOT NULL,
    marks       BLOB NOT NULL,
    observed_at INTEGER
) STRICT;
INSERT INTO pruned_bindings VALUES(-2835323617746151875,1778544000000000,X'0200010000',1778544000000000);
INSERT INTO pruned_bindings VALUES(-402346809108466632,1778544000000000,X'0400010000',NULL);
INSERT INTO pruned_bindings VALUES(4408628640189285958,1778544000000000,X'0200010000',1778544000000000);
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
INSERT INTO assessment_divergences VALUES(3,'moved-on','gate','met','unmet:checks_failed','stricter','legacy',1,1780272000000000,1780272000000000,'{"id":"moved-on","observed_at":"2026-06-01T00:00:00Z","phase":"review","pulls":[{"number":7,"isDraft":false,"author":{"login":"agent"},"headRefOid":"h","mergeable":"MERGEABLE","reviews":[{"author":{"login":"r"},"state":"APPROVED","commit":{"oid":"h"}}],"statusCheckRollup":[{"name":"ok","conclusion":"SUCCESS"},{"name":"e2e","conclusion":"FAILURE"},{"name":"coverage","conclusion":"FAILURE"}],"labels":[{"name":"#56cc318023b12a24"}],"files":[{"path":"src/a.rs"}]}]}');
INSERT INTO assessment_divergences VALUES(4,'drafted','gate','met','unmet:draft','stricter','legacy',2,1780272000000000,1780275600000000,'{"id":"drafted","observed_at":"2026-06-01T01:00:00Z","phase":"review","pulls":[{"number":7,"isDraft":true,"author":{"login":"agent"},"headRefOid":"h","mergeable":"MERGEABLE","reviews":[{"author":{"login":"r"},"state":"APPROVED","commit":{"oid":"h"}}],"statusCheckRollup":[{"name":"ok","conclusion":"SUCCESS"}],"labels":[{"name":"#56cc318023b12a24"}],"files":[{"path":"src/a.rs"}]}]}');
INSERT INTO assessment_divergences VALUES(5,'failing','gate','met','unmet:checks_failed','stricter','legacy',1,1780275600000000,1780275600000000,'{"id":"failing","observed_at":"2026-06-01T01:00:00Z","phase":"review","pulls":[{"number":7,"isDraft":false,"author":{"login":"agent"},"headRefOid":"h","mergeable":"MERGEABLE","reviews":[{"author":{"login":"r"},"state":"APPROVED","commit":{"oid":"h"}}],"statusCheckRollup":[{"name":"ok","conclusion":"SUCCESS"},{"name":"lint","conclusion":"FAILURE"}],"labels":[{"name":"#56cc318023b12a24"}],"files":[{"path":"src/a.rs"}]}]}');
INSERT INTO assessment_divergences VALUES(7,'order-1','price','1250','1249','changed','record',2,1780272000000000,1780275600000000,'{}');
INSERT INTO assessment_divergences VALUES(8,'order-2','price','{"a":[1,2]}','{"a":[2,1]}','changed','record',1,1780272000000000,1780272000000000,'{"differs":["/a/0","/a/1"],"k":1}');
INSERT INTO assessment_divergences VALUES(9,'order-3','price','5','error:Timeout','error','record',1,1780272000000000,1780272000000000,'{}');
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
INSERT INTO log_state VALUES(1780272000000000,NULL,NULL,NULL,0);
CREATE TABLE surfaces (
    id     INTEGER PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE,
    answer TEXT
) STRICT;
INSERT INTO surfaces VALUES(1,'gate','gate');
INSERT INTO surfaces VALUES(2,'price',NULL);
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
INSERT INTO classes VALUES(1,1,'unmet','met','looser',1,1778544000000000,1778544000000000);
INSERT INTO classes VALUES(2,1,'met','unmet:checks_failed','stricter',3,1778544000000000,1780275600000000);
INSERT INTO classes VALUES(3,1,'met','unmet:draft','stricter',2,1780272000000000,1780275600000000);
INSERT INTO classes VALUES(4,2,'70','71','changed',1,1778544000000000,1778544000000000);
INSERT INTO classes VALUES(5,2,'1250','1249','changed',2,1780272000000000,1780275600000000);
INSERT INTO classes VALUES(6,2,'{"a":[1,2]}','{"a":[2,1]}','changed',1,1780272000000000,1780272000000000);
INSERT INTO classes VALUES(7,2,'5','error:Timeout','error',1,1780272000000000,1780272000000000);
CREATE TABLE class_days (
    day      INTEGER NOT NULL,
    class_id INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (day, class_id)
) STRICT, WITHOUT ROWID;
INSERT INTO class_days VALUES(1778544000000000,1,1);
INSERT INTO class_days VALUES(1778544000000000,2,1);
INSERT INTO class_days VALUES(1778544000000000,4,1);
INSERT INTO class_days VALUES(1780272000000000,2,2);
INSERT INTO class_days VALUES(1780272000000000,3,2);
INSERT INTO class_days VALUES(1780272000000000,5,2);
INSERT INTO class_days VALUES(1780272000000000,6,1);
INSERT INTO class_days VALUES(1780272000000000,7,1);
CREATE TABLE sightings (
    surface_id INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    value      TEXT NOT NULL,
    last_seen  INTEGER NOT NULL,
    PRIMARY KEY (surface_id, kind, value)
) STRICT, WITHOUT ROWID;
INSERT INTO sightings VALUES(1,'answer','met',1780275600000000);
INSERT INTO sightings VALUES(1,'answer','unmet',1780275600000000);
INSERT INTO sightings VALUES(1,'logic','b24165ad632330d9',1780275600000000);
INSERT INTO sightings VALUES(1,'origin','legacy',1780275600000000);
INSERT INTO sightings VALUES(1,'reason','checks_failed',1780275600000000);
INSERT INTO sightings VALUES(2,'answer','1',1780282800000000);
INSERT INTO sightings VALUES(2,'answer','2',1780286400000000);
INSERT INTO sightings VALUES(2,'logic','c407b8f658db2c86 v1',1780286400000000);
INSERT INTO sightings VALUES(2,'origin','record',1780286400000000);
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
INSERT INTO tallies VALUES(1778544000000000,1,0,2,0,1778544000000000,NULL,NULL,0);
INSERT INTO tallies VALUES(1778544000000000,2,0,1,0,1778544000000000,NULL,NULL,0);
INSERT INTO tallies VALUES(1780272000000000,1,0,2,0,1780272000000000,NULL,NULL,0);
INSERT INTO tallies VALUES(1780272000000000,2,0,3,0,1780272000000000,NULL,NULL,0);
INSERT INTO tallies VALUES(1780275600000000,1,2,2,1,1780275600000000,1780275600000000,1780275600000000,1);
INSERT INTO tallies VALUES(1780275600000000,2,0,1,0,1780275600000000,NULL,NULL,0);
INSERT INTO tallies VALUES(1780282800000000,2,1,0,0,1780282800000000,1780282800000000,1780282800000000,1);
INSERT INTO tallies VALUES(1780286400000000,2,1,0,0,1780286400000000,1780286400000000,1780286400000000,1);
CREATE TABLE losses (
    hour       INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    surface_id INTEGER NOT NULL,
    count      INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    PRIMARY KEY (hour, kind, surface_id)
) STRICT, WITHOUT ROWID;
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
INSERT INTO samples VALUES(1,1,'met',15,'moved-on','met','met','legacy','b24165ad632330d9',1780275600000000,'{"id":"moved-on","observed_at":"2026-06-01T01:00:00Z","phase":"review","pulls":[{"number":7,"isDraft":false,"author":{"login":"agent"},"headRefOid":"h","mergeable":"MERGEABLE","reviews":[{"author":{"login":"r"},"state":"APPROVED","commit":{"oid":"h"}}],"statusCheckRollup":[{"name":"ok","conclusion":"SUCCESS"}],"labels":[{"name":"#56cc318023b12a24"}],"files":[{"path":"src/a.rs"}]}]}');
INSERT INTO samples VALUES(2,1,'checks_failed',13,'refused','unmet','unmet:checks_failed','legacy','b24165ad632330d9',1780275600000000,'{"id":"refused","observed_at":"2026-06-01T01:00:00Z","phase":"review","pulls":[{"number":7,"isDraft":false,"author":{"login":"agent"},"headRefOid":"h","mergeable":"MERGEABLE","reviews":[{"author":{"login":"r"},"state":"APPROVED","commit":{"oid":"h"}}],"statusCheckRollup":[{"name":"ok","conclusion":"SUCCESS"},{"name":"lint","conclusion":"FAILURE"}],"labels":[{"name":"#56cc318023b12a24"}],"files":[{"path":"src/a.rs"}]}]}');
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
INSERT INTO rulings VALUES(1,'waiver','gate','unmet','met','blanket','tester',1780279200000000,NULL,NULL);
INSERT INTO rulings VALUES(2,'waiver','gate','*','unmet:draft','drafts','tester',1780279200000000,NULL,NULL);
INSERT INTO rulings VALUES(3,'waiver','price','70','*','pruned','tester',1780279200000000,NULL,NULL);
INSERT INTO rulings VALUES(4,'waiver','price','*','error:*','revoked','tester',1780279200000000,NULL,1780279200000000);
INSERT INTO rulings VALUES(5,'resolve','price','1250','*',NULL,'tester',1780279200000000,NULL,NULL);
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
