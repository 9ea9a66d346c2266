// What the Node client costs its caller. It writes the seconds for one `observe`, and for an `Assessor`'s answer.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { Assessor, Shadow } from "../../clients/node/index.js";

const { binding, value, burst: BURST } = JSON.parse(readFileSync("work.json", "utf8"));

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

const shadow = new Shadow({ db: "assess.db" });
const assessor = new Assessor();
const ours = await secondsACall(
  () => shadow.observe("order-17", "price", { old: () => value, new: () => value }),
  200,
);
const answer = await secondsACall(() => assessor.assess(binding), 20);
await Promise.all([shadow.close(), assessor.close()]);
assert.equal(shadow.lost, 0);
writeFileSync("seconds", `${ours} ${answer}`);
