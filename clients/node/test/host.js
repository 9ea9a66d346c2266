// A host for the fault tests. For each line of input, such as `100 differ`, it makes that many calls.

import { existsSync, open } from "node:fs";
import { createInterface } from "node:readline";

import { Shadow } from "../index.js";

const shadow = new Shadow({ db: "assess.db", timeout: 200, closeTimeout: Number(process.env.CLOSE_MS) });
const sleep = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
let asked;
const candidates = {
  differ: () => 2,
  die: () => 2,
  block: () => 2,
  // A first call waits only so long for its note. If the machine was too slow for that, the note gets more time.
  crash: () => (sleep(performance.now() - asked > 90 ? 3000 : 0), process.reallyExit(9)),
  quit: () => process.exit(9),
  throw: () => Promise.reject(Object.assign(new Error(), { name: "SystemExit" })),
  hang: () => new Promise(() => {}),
  opaque: () => new WeakMap(),
  slow: () => sleep(500),
  wait: () => {
    while (!existsSync("go")) sleep(20);
  },
  large: () => "x".repeat(25_000),
};

for await (const line of createInterface({ input: process.stdin })) {
  asked = performance.now();
  const [calls, kind] = line.split(" ");
  if (kind === "exit") process.exit(Number(calls));
  if (kind === "close") {
    await shadow.close();
    continue;
  }
  if (kind === "take-threads") {
    for (let thread = 0; thread < Number(calls); thread++) open("never", () => {});
    continue;
  }
  if (kind === "umask") {
    process.umask(0o77);
    continue;
  }
  if (kind === "at-exit") {
    for (let call = 0; call < Number(calls); call++)
      process.on("exit", () => shadow.observe(kind, "price", { old: () => 1, new: () => 2 }));
    continue;
  }
  let total = 0;
  for (let call = 0; call < Number(calls); call++) {
    if (kind === "reconcile") {
      shadow.reconcile({ id: `${line} ${call}`, legacy: { worker: "running" } });
      total += 1;
    } else {
      total += shadow.observe(kind, "price", { old: () => 1, new: candidates[kind] });
    }
  }
  if (kind === "block") sleep(Infinity);
  if (kind === "die") process.kill(process.pid, "SIGKILL");
  console.log(kind, total);
}
