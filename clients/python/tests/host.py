"""A host for the fault tests. For each line of input, such as `100 differ`, it makes that many calls."""

import atexit
import os
import signal
import sys
import threading
import time

# It is registered before the client's own handler, and so runs after it.
last_calls = []
atexit.register(lambda: [shadow.observe(call, "price", lambda: 1, lambda: 2) for call in last_calls])

from assess_shadow import Shadow

shadow = Shadow(db="assess.db", timeout=0.2, close_timeout=float(os.environ["CLOSE_MS"]) / 1000)


def wait():
    while not os.path.exists("go"):
        time.sleep(0.02)


CANDIDATES = {
    "differ": lambda: 2,
    "die": lambda: 2,
    # A first call waits only so long for its note. If the machine was too slow for that, the note gets more time.
    "crash": lambda: (time.sleep(3 * (time.monotonic() - asked > 0.09)), os._exit(9)),
    "throw": sys.exit,
    "hang": threading.Event().wait,
    "wait": wait,
    "opaque": object,
    "large": lambda: "x" * 25_000,
}

for line in sys.stdin:
    asked = time.monotonic()
    calls, kind = line.split()
    if kind == "exit":
        sys.exit(int(calls))
    if kind == "close":
        shadow.close()
        continue
    if kind == "umask":
        os.umask(0o77)
        continue
    if kind == "at-exit":
        last_calls += range(int(calls))
        continue
    total = 0
    for call in range(int(calls)):
        if kind == "reconcile":
            shadow.reconcile({"id": f"{line.strip()} {call}", "legacy": {"worker": "running"}})
            total += 1
        else:
            total += shadow.observe(kind, "price", lambda: 1, CANDIDATES[kind], background=kind == "hang")
    if kind == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    print(kind, total, flush=True)
