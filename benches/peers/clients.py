"""What the Python client costs its caller, and `laboratory` with a publisher that does nothing.

It writes the seconds for one call: of `observe`, of `laboratory`, and of an `Assessor`'s answer.
"""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import laboratory  # type: ignore
from assess_shadow import Assessor, Shadow

WORK = json.loads(Path("work.json").read_text())
VALUE = WORK["value"]
# Equal, but not the same object.
NEW_VALUE = json.loads(json.dumps(VALUE))
BURST: int = WORK["burst"]


class Unpublished(laboratory.Experiment):  # type: ignore
    def publish(self, result: object) -> None:
        pass


def old() -> object:
    return VALUE


def new() -> object:
    return NEW_VALUE


def with_laboratory() -> object:
    experiment = Unpublished("price")
    experiment.control(old)
    experiment.candidate(new)
    return experiment.conduct()


def seconds_a_call(call: Callable[[], object], bursts: int) -> float:
    """The median of the bursts' means. The pauses let `assess` keep up, as a host's own work would."""
    means = []
    for _ in range(bursts):
        started = time.perf_counter()
        for _ in range(BURST):
            call()
        means.append((time.perf_counter() - started) / BURST)
        time.sleep(0.002)
    return statistics.median(means)


def main() -> None:
    with Shadow("assess.db") as shadow, Assessor() as assessor:
        ours = seconds_a_call(partial(shadow.observe, "order-17", "price", old, new), 200)
        theirs = seconds_a_call(with_laboratory, 200)
        answer = seconds_a_call(partial(assessor.assess, WORK["binding"]), 20)
    assert shadow.lost == 0
    Path("seconds").write_text(f"{ours} {theirs} {answer}")


if __name__ == "__main__":
    main()
