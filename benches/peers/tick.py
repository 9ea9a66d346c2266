"""The least that a shadow could do: parse each binding, compare one flag, upsert."""

import json
import sqlite3
import sys
import time
from collections.abc import Iterator
from typing import Any

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS latest (
    binding TEXT PRIMARY KEY, old INTEGER, new INTEGER, diverged INTEGER, seen REAL
);
"""
UPSERT = """
INSERT INTO latest VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET old = excluded.old, new = excluded.new, diverged = diverged + excluded.diverged, seen = excluded.seen
"""


def rows(path: str) -> Iterator[tuple[str, bool, bool, bool, float]]:
    """Yield a row for each binding, or for each pull of gh's output."""
    now = time.time()
    with open(path, encoding="utf-8") as file:
        records: Any = map(json.loads, file) if path.endswith(".jsonl") else json.load(file)
        for record in records:
            if "id" in record:
                name, old, pull = record["id"], record["legacy"]["gate"], record["pulls"][0]
            else:
                name, old, pull = f"#{record['number']}", record["mergeStateStatus"] == "CLEAN", record
            new = not pull["isDraft"]
            yield name, old, new, old != new, now


def main() -> None:
    """Load INPUT into DATABASE in one transaction."""
    database = sqlite3.connect(sys.argv[2])
    database.executescript(SCHEMA)
    with database:
        database.executemany(UPSERT, rows(sys.argv[1]))
    database.close()


if __name__ == "__main__":
    main()
