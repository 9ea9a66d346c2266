"""The fastest thing that a team could pick: DuckDB works out a simpler gate in SQL, and stores two tables."""

import sys

import duckdb  # type: ignore

# Only the fields that the gate needs are read.
LOAD = """
CREATE TEMP TABLE judged AS
SELECT id AS binding, legacy.gate AS old,
       NOT pull.isDraft AND pull.mergeable = 'MERGEABLE'
       AND len(list_filter(pull.statusCheckRollup, lambda run: run.conclusion != 'SUCCESS')) = 0
       AND len(list_filter(pull.reviews, lambda review: review.state = 'APPROVED'
                           AND review.commit.oid = pull.headRefOid)) > 0 AS new
FROM (SELECT id, legacy, pulls[1] AS pull FROM read_json(?, format = 'newline_delimited', columns = {
    id: 'VARCHAR',
    legacy: 'STRUCT(gate BOOLEAN)',
    pulls: 'STRUCT(isDraft BOOLEAN, mergeable VARCHAR, headRefOid VARCHAR,
                   statusCheckRollup STRUCT(conclusion VARCHAR)[],
                   reviews STRUCT(state VARCHAR, commit STRUCT(oid VARCHAR))[])[]'
}))
"""
STORE = """
CREATE TABLE IF NOT EXISTS latest (binding VARCHAR PRIMARY KEY, old BOOLEAN, new BOOLEAN, seen TIMESTAMP);
CREATE TABLE IF NOT EXISTS divergences (
    binding VARCHAR, old BOOLEAN, new BOOLEAN, count BIGINT, PRIMARY KEY (binding, old, new)
);
BEGIN;
INSERT OR REPLACE INTO latest SELECT *, current_localtimestamp() FROM judged;
INSERT INTO divergences SELECT *, 1 FROM judged WHERE old != new ON CONFLICT DO UPDATE SET count = count + 1;
COMMIT;
"""


def main() -> None:
    """Load INPUT into DATABASE."""
    database = duckdb.connect(sys.argv[2])
    database.execute(LOAD, [sys.argv[1]])
    database.execute(STORE)
    database.close()


if __name__ == "__main__":
    main()
