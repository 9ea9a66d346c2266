// A small reconcile loop that retires two checks of its own. It plays a week of a made-up fleet in a moment.
//
//   npm install && npm run build
//   node dist/loop.js shadow       the old checks decide, and the assessment runs beside them
//   assess readiness --db assess.db --check
//   node dist/loop.js switched     the assessment decides

import { Assessor, Shadow } from "assess-shadow";

const HOUR = 3_600_000;
const HOURS = 7 * 24;

interface Ticket {
  id: string;
  observed_at: number;
  workers: { status: "running" | "finished"; parked: boolean }[];
  pulls: {
    number: number;
    isDraft: boolean;
    mergeable: string;
    headRefOid: string;
    author: { login: string };
    files: { path: string }[];
    statusCheckRollup: { name: string; conclusion: "SUCCESS" | "FAILURE" }[];
    reviews: {
      state: "APPROVED";
      author: { login: string };
      authorAssociation: string;
      commit: { oid: string };
    }[];
  }[];
}

interface Answers {
  isBusy: boolean;
  mayMerge: boolean;
}

/** A ticket is opened each hour. It is worked on, fails its test if it is unlucky, is fixed, and is approved. */
function ticketAt(number: number, age: number, now: number): Ticket {
  const approval = { author: { login: "reviewer" }, authorAssociation: "MEMBER", commit: { oid: "abc1234" } };
  const pull: Ticket["pulls"][number] = {
    number,
    isDraft: age < 1,
    mergeable: "MERGEABLE",
    headRefOid: "abc1234",
    author: { login: "agent" },
    files: [{ path: "src/cart.ts" }],
    statusCheckRollup: [{ name: "test", conclusion: number % 3 === 0 && age < 4 ? "FAILURE" : "SUCCESS" }],
    reviews: age < 3 ? [] : [{ state: "APPROVED", ...approval }],
  };
  const status = age < 2 ? "running" : "finished";
  return { id: `T-${number}`, observed_at: now, workers: [{ status, parked: age === 2 }], pulls: [pull] };
}

function isBusy(ticket: Ticket): boolean {
  return ticket.workers.some((worker) => worker.status === "running");
}

function mayMerge(ticket: Ticket): boolean {
  return ticket.pulls.every(
    (pull) =>
      !pull.isDraft &&
      pull.reviews.length > 0 &&
      pull.statusCheckRollup.every((check) => check.conclusion === "SUCCESS"),
  );
}

async function runLoop(ask: (ticket: Ticket) => Answers | Promise<Answers>): Promise<void> {
  const start = Date.now() - HOURS * HOUR;
  const open = new Set<number>();
  for (let hour = 1; hour <= HOURS; hour++) {
    open.add(hour);
    for (const number of open) {
      const ticket = ticketAt(number, hour - number, start + hour * HOUR);
      const answers = await ask(ticket);
      if (answers.mayMerge && !answers.isBusy) {
        console.log(`hour ${hour}: merge ${ticket.id}`);
        open.delete(number);
      }
    }
  }
}

if (process.argv[2] === "switched") {
  const assessor = new Assessor({ config: "assess.toml" });
  await runLoop(async (ticket) => {
    const { surfaces } = await assessor.assess(ticket);
    // Null means that the answer is unknown, and then the loop waits.
    return { isBusy: surfaces.workerBusy !== "false", mayMerge: surfaces.gate === "met" };
  });
  await assessor.close();
} else {
  const shadow = new Shadow({
    db: "assess.db",
    config: "assess.toml",
    closeTimeout: 60_000,
    onFailure: console.error,
  });
  await runLoop((ticket) => {
    const answers = { isBusy: isBusy(ticket), mayMerge: mayMerge(ticket) };
    shadow.reconcile({ ...ticket, legacy: { workerBusy: answers.isBusy, gate: answers.mayMerge } });
    return answers;
  });
  await shadow.close();
}
