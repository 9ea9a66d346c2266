// What the Node client costs its caller. It prints the seconds for one `observe`, and for an `Assessor`'s answer.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { Assessor, Shadow } from "../../clients/node/index.js";

const BURST = 1000;

/**
 * The median of the bursts' means. The pauses let `assess` keep up, as a host's own work would.
 * @param {() => unknown} call
 * @param {number} bursts
 */
async function secondsACall(call, bursts) {
  const means = [];
  for (let burst = 0; burst < bursts; burst++) {
    const started = performance.now();
    for (let count = 0; count < BURST; count++) {
      const result = call();
      if (result instanceof Promise) await result;
    }
    means.push((performance.now() - started) / 1000 / BURST);
    await sleep(2);
  }
  return means.sort((left, right) => left - right)[bursts >> 1];
}

const binding = JSON.parse(process.argv[2]);
const shadow = new Shadow({ db: "assess.db" });
const assessor = new Assessor();
const ours = await secondsACall(
  () => shadow.observe("order-17", "price", { old: () => 1250, new: () => 1250 }),
  200,
);
const answer = await secondsACall(() => assessor.assess(binding), 10);
await Promise.all([shadow.close(), assessor.close()]);
assert.equal(shadow.lost, 0);
console.log(ours, answer);
