// A host for the fault tests. For each line of input, such as `100 differ`, it makes that many calls.

import { createInterface } from "node:readline";

import { Shadow } from "../index.js";

const shadow = new Shadow({ db: "assess.db", timeout: 200, closeTimeout: Number(process.env.CLOSE_MS) });
const candidates = {
  differ: () => 2,
  die: () => 2,
  block: () => 2,
  throw: () => Promise.reject(Object.assign(new Error(), { name: "SystemExit" })),
  hang: () => new Promise(() => {}),
  opaque: () => new WeakMap(),
  slow: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500),
  large: () => "x".repeat(25_000),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [calls, kind] = line.split(" ");
  if (kind === "exit") process.exit(Number(calls));
  if (kind === "close") {
    await shadow.close();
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
  if (kind === "block") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  if (kind === "die") process.kill(process.pid, "SIGKILL");
  console.log(kind, total);
}
