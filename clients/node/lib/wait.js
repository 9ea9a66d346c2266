// Waits that end even in a host with fake timers, or without shared buffers.

import { uptime } from "node:os";

/** In milliseconds, to within ten. A host's tests may stop the usual clocks. */
export function steadyNow() {
  return uptime() * 1000;
}

/**
 * For when the event loop cannot turn.
 * @param {() => unknown} isDone
 * @param {number} limit
 */
export function blockUntil(isDone, limit) {
  const deadline = steadyNow() + limit;
  const never = typeof SharedArrayBuffer === "function" && new Int32Array(new SharedArrayBuffer(4));
  while (!isDone() && steadyNow() < deadline) if (never) Atomics.wait(never, 0, 0, 1);
}
