"""The Python client against the real `assess`, which must be on the PATH. `cargo test` runs this."""

import asyncio
import dataclasses
import datetime as dt
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from unittest import mock

from assess_shadow import AssessError, Assessor, Shadow

NOON = dt.datetime(2026, 6, 4, 12, tzinfo=dt.UTC)


@dataclasses.dataclass
class Point:
    x: object


@dataclasses.dataclass
class Line:
    x: object


class Model:
    def __init__(self, items):
        self.items = items

    def model_dump(self):
        return {"$set": self.items}


def fail(error):
    raise error


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.db = self.folder / "assess.db"

    def shadow(self, **options):
        return self.enterContext(Shadow(self.db, close_timeout=120, **options))

    def read(self, command):
        return json.loads(subprocess.check_output(["assess", command, "--json", "--db", self.db]))

    def rows(self):
        return {row["binding"]: row for row in self.read("divergences")}

    def counts(self):
        (surface,) = self.read("readiness")["surfaces"]
        return surface["comparisons"]["agreed"], surface["comparisons"]["diverged"]


class Observing(Case):
    def test_values_are_compared_by_value(self):
        equal = [
            (Decimal("1.10"), Decimal("1.1")),
            (Decimal("1E+3"), 1000),
            (float("nan"), Decimal("NaN")),
            ({1, "a", (2, 3)}, frozenset([(2, 3), "a", 1.0])),
            (NOON, NOON.astimezone(dt.timezone(dt.timedelta(hours=2)))),
            ({(1, 2): Point(b"a"), NOON: 1}, {NOON: 1, (1, 2): Point(bytearray(b"a"))}),
            ("\ud83d", "\ud83d"),
            ([Point(1), Line(2)], [{"x": 1}, {"x": 2}]),
            ({"a": Point(1), "b": Line(1)}, {"b": Line(1), "a": Point(1)}),
            ({1: "a", "1": "b"}, {"1": "b", 1: "a"}),
            ({"$set": [{1, "a"}, Decimal("1.50")]}, {"$set": [["a", 1], 1.5]}),
        ]
        different = [
            (Decimal("0.10000000000000000001"), Decimal("0.1")),
            (float("nan"), None),
            (True, 1),
            ({1, 2}, {1, 3}),
            (b"a", "a"),
            (dt.date(2026, 6, 4), dt.date(2026, 6, 5)),
            (Point({1}), Point({2})),
            (Point(1), Line(1)),
            (Model([1, 2]), Model([2, 1])),
            ({"a": Point(1), "b": Line(1)}, {"b": Point(1), "a": Line(1)}),
            (2**80, 2**80 + 1),
            ({1: "a"}, {"1": "a"}),
            ({1: "a"}, {"(1)": "a"}),
            ({1: "a", "1": "b"}, {1: "c", "1": "b"}),
            ([{"a": 0, -1.5e-7: 0}], [{"a": 0, "-1.5e-07": 0}]),
            (Point({None: 0}), Point({"null": 0})),
            *(({key: 0}, {json.dumps(key): 0}) for key in (True, False, *map(float, ("nan", "inf", "-inf")))),
            ({(1, 2): 0}, {"[1,2]": 0}),
            ({"$set": [1, 2]}, {"$set": [2, 1]}),
            (Point({"$set": (1,)}), Point([1])),
            ({"$numberDecimal": "1.5"}, Decimal("1.5")),
            ({"$numberDouble": "NaN"}, float("nan")),
            ({"$bytes": "61"}, b"a"),
        ]
        with self.shadow() as shadow:
            for index, (old, new) in enumerate(different + equal):
                self.assertIs(shadow.observe(index, "s", lambda old=old: old, lambda new=new: new), old)
        self.assertEqual(sorted(map(int, self.rows())), list(range(len(different))))
        self.assertEqual(self.counts(), (len(equal), len(different)))
        self.assertNotIn("error", {row["direction"] for row in self.rows().values()})

    def test_a_key_that_looks_like_a_stand_in_can_be_ignored_by_its_own_name(self):
        policy = self.folder / "assess.toml"
        policy.write_text('surfaces.s.ignore = ["/$set/*/token"]')
        with self.shadow(config=policy) as shadow:
            shadow.observe("A", "s", lambda: {"$set": [{"token": 1}]}, lambda: {"$set": [{"token": 2}]})
        self.assertEqual(self.counts(), (1, 0))

    def test_what_cannot_be_sent_is_an_error_on_its_side_and_is_left_as_it_was(self):
        cycle = []
        cycle.append(cycle)
        deep = "[" * 130 + "]" * 130
        with self.shadow() as shadow:
            shadow.observe("deep", "s", lambda: 1, lambda: json.loads(deep), inputs=json.loads(deep))
            for agrees in (deep, json.loads(deep[10:-10])):
                shadow.observe("shallow", "s", lambda it=agrees: it, lambda it=agrees: it)
            numbers = shadow.observe("iterator", "s", lambda: iter([1, 2]), lambda: [1, 2])
            shadow.observe("cycle", "s", lambda: 1, lambda: cycle, inputs=cycle)
            shadow.observe("huge", "s", lambda: 1, lambda: "x" * 20_000_000)
        self.assertEqual(list(numbers), [1, 2])
        self.assertEqual(
            {name: (row["old"], row["new"]) for name, row in self.rows().items()},
            {
                "iterator": ("error:serialize", "[1,2]"),
                "cycle": ("1", "error:serialize"),
                "deep": ("1", "error:serialize"),
                "huge": ("1", "error:too_large"),
            },
        )
        self.assertEqual(self.counts(), (2, 4))

    def test_the_old_error_is_raised_and_only_its_kind_is_logged(self):
        error = KeyError("private")
        with self.shadow() as shadow, self.assertRaises(KeyError) as caught:
            shadow.observe("A", "s", lambda: fail(error), lambda: fail(OSError("private")))
        self.assertIs(caught.exception, error)
        self.assertIsNone(error.__context__)
        self.assertEqual(
            [self.rows()["A"][side] for side in ("old", "new")], ["error:KeyError", "error:OSError"]
        )

    def test_ctrl_c_and_a_signal_handlers_exit_still_reach_the_host(self):
        # A shell's background job starts with SIGINT ignored, and Python then sets no handler for it.
        handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: lambda *_: sys.exit(3)}
        for number, handler in handlers.items():
            self.addCleanup(signal.signal, number, signal.signal(number, handler))
        shadow = self.shadow()
        for error, number in [(KeyboardInterrupt, signal.SIGINT), (SystemExit, signal.SIGTERM)]:
            with self.assertRaises(error), mock.patch.object(self, "number", number, create=True):
                shadow.observe("A", "s", lambda: 1, lambda: signal.raise_signal(self.number))
        self.assertEqual(shadow.lost, 2)

    def test_a_signal_handlers_error_reaches_the_host_while_a_value_is_encoded(self):
        class Interrupted:
            def tolist(self):
                signal.raise_signal(signal.SIGALRM)

        before = signal.signal(signal.SIGALRM, lambda *_: fail(ValueError("too slow")))
        self.addCleanup(signal.signal, signal.SIGALRM, before)
        shadow = self.shadow()
        self.assertRaises(ValueError, shadow.reconcile, {"id": Interrupted()})
        self.assertRaises(ValueError, shadow.observe, "A", "s", int, int, inputs=Interrupted())
        self.assertRaises(ValueError, shadow.observe, "A", "s", int, Interrupted)
        self.assertEqual(shadow.lost, 3)

    def test_a_call_that_is_cancelled_while_the_old_code_runs_again_is_lost(self):
        runs = iter([int, lambda: fail(asyncio.CancelledError())])
        shadow = self.shadow(again=True)
        with self.assertRaises(asyncio.CancelledError):
            asyncio.run(shadow.observe_async("A", "s", lambda: next(runs)(), int))
        self.assertEqual(shadow.lost, 1)

    def test_a_cycle_cannot_overflow_the_stack_of_a_host_with_a_high_recursion_limit(self):
        self.addCleanup(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(10**6)
        cycle = []
        cycle.append(cycle)
        with self.shadow() as shadow:
            shadow.observe("A", "s", lambda: 1, lambda: cycle)
        self.assertEqual(self.rows()["A"]["new"], "error:serialize")

    def test_a_binding_may_begin_like_a_report_of_losses(self):
        with mock.patch.dict(os.environ, ASSESS_BIN="/nowhere/assess"), self.shadow() as shadow:
            shadow.reconcile({"lost": False, "id": "A"})
        (note,) = os.listdir(f"{self.db}.lost")
        self.assertRegex(note, "^reconcile-1-")

    def test_values_are_captured_at_the_call(self):
        result = [1]
        with self.shadow() as shadow:
            shadow.observe("A", "s", lambda: [1], lambda: result).append(2)
            result.append(3)
        self.assertEqual(self.counts(), (1, 0))

    def test_clean_again_sample_and_tags(self):
        state = random.getstate()
        ticks = iter(range(3))
        with self.shadow(version="v2") as shadow:
            value = shadow.observe(
                "clean", "s", lambda: [1, 2], lambda: [1, 3], clean=lambda items: items.pop(0)
            )
            noisy = lambda: {"n": 1, "at": next(ticks)}
            shadow.observe("again", "s", noisy, noisy, again=True)
            shadow.observe("unsampled", "s", lambda: 1, lambda: 2, sample=0)
            shadow.observe("tags", "s", lambda: 1, lambda: 2, tags={"currency": "EUR"})
        self.assertEqual((value, random.getstate()), ([1, 2], state))
        self.assertEqual(self.counts(), (2, 1))
        self.assertLessEqual({"tag.currency=EUR", "version=v2"}, set(self.rows()["tags"]["traits"]))

    def test_an_async_candidate_is_not_waited_for_and_has_a_timeout(self):
        async def throw():
            raise SystemExit

        async def main():
            shadow = self.shadow(timeout=1)
            old = lambda: asyncio.sleep(0, 1)
            release = asyncio.Event()
            for name, new in {"late": release.wait, "hang": asyncio.Event().wait, "throw": throw}.items():
                self.assertEqual(await shadow.observe_async(name, "s", old, new), 1)
            self.assertEqual(shadow.observe("from plain code", "s", lambda: 1, throw), 1)
            release.set()
            await shadow.aclose()

        asyncio.run(main())
        self.assertEqual(
            {name: row["new"] for name, row in self.rows().items()},
            {
                "late": "true",
                "hang": "error:timeout",
                "throw": "error:SystemExit",
                "from plain code": "error:SystemExit",
            },
        )

    def test_a_call_may_have_its_own_timeout(self):
        async def main():
            shadow = self.shadow(timeout=1000)
            shadow.observe("plain", "s", int, asyncio.Event().wait, timeout=0)
            await shadow.observe_async("async", "s", int, asyncio.Event().wait, timeout=0)
            await shadow.aclose()

        asyncio.run(main())
        self.assertEqual([row["new"] for row in self.rows().values()], ["error:timeout"] * 2)

    def test_a_candidate_that_its_loop_left_behind_is_lost(self):
        shadow = self.shadow()
        asyncio.run(shadow.observe_async("A", "s", lambda: 1, asyncio.Event().wait))
        self.assertEqual(shadow.lost, 1)

    def test_threads_share_one_shadow(self):
        with self.shadow() as shadow, ThreadPoolExecutor(8) as threads:
            observe = lambda n: shadow.observe(n, "s", lambda: n, lambda: n, background=n % 2 == 0)
            self.assertEqual(list(threads.map(observe, range(4000))), list(range(4000)))
        self.assertEqual(self.counts(), (4000, 0))

    def test_forked_workers_never_tear_each_others_lines_and_need_no_close(self):
        def work(letter):
            for call in range(100):
                shadow.observe(call, "s", lambda: letter * 25_000, lambda: letter * 25_000)

        with self.shadow() as shadow:
            work("p")
            workers = [
                multiprocessing.get_context("fork").Process(target=work, args=[name]) for name in "abcd"
            ]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        self.assertEqual(self.counts(), (500, 0))

    def test_a_worker_that_is_killed_once_it_has_handed_its_calls_over_loses_none(self):
        def work():
            for call in range(50):
                shadow.observe(call, "s", int, int)
            os.kill(os.getpid(), signal.SIGKILL)

        with self.shadow() as shadow:
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
        deadline = time.monotonic() + 60
        while os.listdir(f"{self.db}.lost") and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual((os.listdir(f"{self.db}.lost"), self.counts()), ([], (50, 0)))

    def test_successive_observations_of_a_binding_all_count(self):
        with self.shadow() as shadow:
            for _ in range(50):
                shadow.reconcile({"id": "A", "legacy": {"worker": "running"}})
        self.assertEqual(self.rows()["A"]["count"], 50)

    def test_failures_go_to_the_hosts_function_which_may_raise(self):
        told = threading.Event()
        with mock.patch.dict(os.environ, ASSESS_BIN="/nowhere/assess"):
            shadow = self.shadow(on_failure=lambda message: fail(told.set() or ValueError(message)))
            self.assertEqual(shadow.observe("A", "s", lambda: 1, lambda: 2), 1)
            self.assertTrue(told.wait(60))
        shadow.close()
        self.assertEqual(self.counts(), (0, 1))


class Answering(Case):
    def test_threads_each_get_their_own_answer_and_a_bad_binding_raises(self):
        with Assessor(explain=True) as assessor, ThreadPoolExecutor(4) as threads:
            with self.assertRaisesRegex(AssessError, "id: is missing"):
                assessor.assess({})
            answers = list(
                threads.map(lambda n: assessor.assess({"id": n, "body": "x" * 50_000 * n}), range(40))
            )
        self.assertEqual([answer["binding"] for answer in answers], [str(n) for n in range(40)])
        self.assertEqual(answers[0]["surfaces"]["worker"], "none")
        self.assertEqual(answers[0]["explanation"]["worker"], ["it has no workers"])

    def test_it_raises_without_an_answer_and_recovers(self):
        policy = self.folder / "assess.toml"
        policy.write_text("gate.min_aprovals = 1")
        with Assessor(policy, timeout=2) as assessor:
            with self.assertRaisesRegex(AssessError, "did you mean"):
                assessor.assess({"id": "A"})
            policy.write_text("")
            with mock.patch.dict(os.environ, ASSESS_BIN="/nowhere"), self.assertRaises(AssessError):
                assessor.assess({"id": "A"})
            assessor.assess({"id": "A"})
            os.kill(assessor._child._process.pid, signal.SIGSTOP)
            with self.assertRaisesRegex(AssessError, "no answer in"):
                assessor.assess({"id": "B"})
            self.assertEqual(assessor.assess({"id": "C"})["binding"], "C")
            os.kill(assessor._child._process.pid, signal.SIGKILL)
            self.assertEqual(assessor.assess({"id": "D"})["binding"], "D")
