// The Node client against the real `assess`, which must be on the PATH. `cargo test` runs this.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { AssessError, Assessor, Shadow } from "../index.js";

function setUp(context, options = {}) {
  const folder = mkdtempSync(join(tmpdir(), "assess-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const db = join(folder, "assess.db");
  const read = (command) => JSON.parse(execFileSync("assess", [command, "--json", "--db", db]));
  return {
    folder,
    shadow: new Shadow({ db, closeTimeout: 120_000, ...options }),
    rows: (pick) => Object.fromEntries(read("divergences").map((row) => [row.binding, pick(row)])),
    counts: () =>
      read("readiness").surfaces.flatMap(({ comparisons }) => [comparisons.agreed, comparisons.diverged]),
  };
}

class Approved {
  order = 1;
}

class Denied {
  order = 1;
}

function fail(error) {
  throw error;
}

test("values are compared by value", async (context) => {
  const { shadow, rows, counts } = setUp(context);
  const equal = [
    [new Set([1, { a: 1, b: 2 }]), new Set([{ b: 2, a: 1 }, 1])],
    [new Map([[1, "a"]]).set(2, "b"), new Map([[2, "b"]]).set(1, "a")],
    [NaN, NaN],
    [5n, 5],
    [{ a: 1, [Symbol.toPrimitive]() {}, [Symbol.for("b")]: undefined }, { a: 1 }],
    [Object.assign([1], { next() {} }), [1]],
    [Object.assign(Object.create({ a: 1, b: 1 }), { b: 2 }), { a: 1, b: 2 }],
    [new Float64Array([1]), [1]],
    [AbortSignal.abort().reason, AbortSignal.abort().reason],
    [
      [new Approved(), new Denied()],
      [{ order: 1 }, { order: 1 }],
    ],
    [
      { a: new Approved(), b: new Denied() },
      { b: new Denied(), a: new Approved() },
    ],
    [Buffer.from("a"), new Uint8Array([97])],
    [{ a: undefined, text: '"\\\n\ud83d' }, { text: '"\\\n\ud83d' }],
    [new Date(0), new Date(0)],
    [{ $set: [new Set([1, 2])] }, { $set: [[2, 1]] }],
  ];
  const different = [
    [new Set([1]), new Set([2])],
    [new Map([["a", 1]]), new Map([["a", 2]])],
    [new Map([[1, 1]]), new Map([["1", 1]])],
    [new Map([[1, "a"]]).set("1", "b"), new Map([[1, "c"]]).set("1", "b")],
    [new Map([[1, 2]]), new Set([[1, 2]])],
    [null, NaN],
    [Infinity, -Infinity],
    [2n ** 80n, 2n ** 80n + 1n],
    [new Date(0), new Date(1)],
    [/a/, /b/],
    [new Error("a"), new Error("b")],
    [new Error("a", { cause: 1 }), new Error("a", { cause: 2 })],
    [new AggregateError([1]), new AggregateError([2])],
    [new Approved(), new Denied()],
    [new (class Late extends Error {})("a"), new (class Lost extends Error {})("a")],
    [Object.assign([1], { [Symbol.for("a")]: 1 }), [1]],
    [
      { a: new Approved(), b: new Denied() },
      { b: new Approved(), a: new Denied() },
    ],
    [{ [Symbol.for("a")]: 1 }, { [Symbol.for("a")]: 2 }],
    [Object.assign([1], { count: 1 }), Object.assign([1], { count: 2 })],
    [Object.assign(new Map(), { count: 1 }), Object.assign(new Map(), { count: 2 })],
    [Object.assign([], { 1700000000000: 1 }), Object.assign([], { 1700000000000: 2 })],
    [Object.assign(new Map(), { 17: 1 }), Object.assign(new Map(), { 17: 2 })],
    [Object.assign(new Float32Array(2), { shape: [1, 2] }), Object.assign(new Float32Array(2), { shape: [2, 1] })],
    [Object.create({ __proto__: null, a: 1 }), Object.create({ __proto__: null, a: 2 })],
    [Object.assign(Object.create({ a: 1 }), { b: 1 }), Object.assign(Object.create({ a: 2 }), { b: 1 })],
    [{ $set: [1, 2] }, { $set: [2, 1], $inc: undefined }],
    [new Map([["$set", [1]]]), [1]],
    [{ $numberDecimal: "1.5" }, 1.5],
    [{ $numberDouble: "NaN" }, NaN],
    [{ $bytes: "61" }, Buffer.from("a")],
    [{ $map: new Set([[1, 2]]) }, new Map([[1, 2]])],
  ];
  for (const [index, [old, candidate]] of [...different, ...equal].entries()) {
    assert.equal(shadow.observe(index, "s", { old: () => old, new: () => candidate }), old);
  }
  await shadow.close();
  assert.deepEqual(
    rows((row) => row.direction),
    { ...different.map(() => "changed") },
  );
  assert.deepEqual(counts(), [equal.length, different.length]);
});

test("instances with private fields never agree, but may be bindings", async (context) => {
  const { shadow, rows } = setUp(context);
  class Money {
    id = "A";
    #cents;
    constructor(cents) {
      this.#cents = cents;
    }
    get cents() {
      return this.#cents;
    }
  }
  class Price extends Money {}
  const sides = { old: () => [new Price(1)], new: () => [new Price(2)] };
  shadow.observe("whole", "s", sides);
  shadow.observe("cleaned", "s", { ...sides, clean: ([price]) => price.cents });
  const closed = (cents) => () => Object.create({ currency: "EUR", cents: () => cents });
  shadow.observe("closure", "s", { old: closed(1), new: closed(2) });
  await shadow.close();
  assert.deepEqual(
    rows((row) => row.new),
    { whole: "error:serialize", cleaned: "2", closure: "error:serialize" },
  );
  const assessor = new Assessor();
  assert.equal((await assessor.assess(new Price(1))).binding, "A");
  await assessor.close();
});

test("private fields are not overlooked in a subclass of a built-in type", async (context) => {
  const { shadow, rows } = setUp(context);
  for (const Base of [Error, Map, Array]) {
    class Hiding extends Base {
      #secret = Math.random();
      tell = () => this.#secret;
    }
    const make = () => Object.defineProperty(new Hiding(), "tell", { enumerable: false });
    shadow.observe(Base.name, "s", { old: make, new: make });
  }
  await shadow.close();
  assert.deepEqual(Object.values(rows((row) => row.new)), Array(3).fill("error:serialize"));
});

test("clean cannot call a function that is bound to the caller's value", async (context) => {
  const { shadow, rows } = setUp(context);
  class Cart {
    items = [3, 1, 2];
    sorted = () => this.items.sort();
  }
  const cart = shadow.observe("A", "s", { old: () => new Cart(), new: () => new Cart(), clean: (it) => it.sorted() });
  shadow.observe("B", "s", { old: () => ({ type: Cart }), new: () => ({}), clean: (it) => it.type === Cart });
  const queue = () => ({ [Symbol.iterator]: () => cart.items.splice(0).values() });
  shadow.observe("C", "s", { old: queue, new: queue, clean: (it) => [...it] });
  shadow.observe("D", "s", { old: queue, new: queue });
  shadow.observe("E", "s", { old: () => [new Date(), Date], new: () => [1, Date], clean: ([a, b]) => a instanceof b });
  await shadow.close();
  assert.deepEqual(cart.items, [3, 1, 2]);
  assert.deepEqual(
    rows((row) => row.old),
    { A: "error:clean", B: "true", C: "error:clean", D: "error:serialize", E: "true" },
  );
});

test("clean cannot change what the caller's value reaches through a conversion, function or prototype", async (context) => {
  const { shadow, counts } = setUp(context);
  const items = [2, 1];
  const ways = [
    [{ toJSON: () => items }, (it) => it.toJSON()],
    [{ client: Object.assign(() => 1, { items }) }, (it) => it.client.items],
    [Object.create({ items }), (it) => it.items],
    [Object.assign(new Float64Array(1), { items }), (it) => it.items],
  ];
  for (const [index, [value, reach]] of ways.entries()) {
    shadow.observe(index, "s", { old: () => value, new: () => value, clean: (it) => reach(it).sort() });
    assert.deepEqual(items, [2, 1]);
  }
  await shadow.close();
  assert.deepEqual(counts(), [ways.length, 0]);
});

test("clean cannot change the caller's bytes", async (context) => {
  const { shadow } = setUp(context);
  for (const value of [Buffer.from([2, 1]), new Float64Array([2, 1])]) {
    shadow.observe("A", "s", { old: () => value, new: () => value, clean: (items) => items.sort() });
    assert.deepEqual([...value], [2, 1]);
  }
  await shadow.close();
});

test("clean gets a copy of an instance, and can read what is hidden in it but not change it", async (context) => {
  const { shadow, rows } = setUp(context);
  const weights = new WeakMap();
  class Order {
    at = 1;
    items = [2, 1];
    self = this;
    constructor() {
      weights.set(this, 7);
    }
    get weight() {
      return weights.get(this);
    }
    get next() {
      return this.items.shift();
    }
    sort() {
      this.items.sort();
    }
  }
  class Stateless {
    unit() {
      return "kg";
    }
  }
  class Purse {
    owner = "Ann";
    #coins = [2, 1];
    get coins() {
      return this.#coins;
    }
    empty() {
      this.#coins = [];
    }
    toJSON() {
      return [this.owner, ...this.#coins];
    }
  }
  const firstOf = (cart) => cart.items.sort()[0];
  class Cart {
    items = [2, 1];
    sorted() {
      return this.items.sort();
    }
    get cheapest() {
      return this.sorted()[0];
    }
    get first() {
      return firstOf(this);
    }
  }
  const cases = {
    handedOn: [() => new Cart(), (cart) => cart.first],
    helped: [() => new Cart(), (cart) => cart.cheapest],
    fields: [() => new Order(), (order) => (order.sort(), delete order.at, delete order.self, { ...order })],
    key: [() => new Map([[new Order(), 1]]), (map) => [...map.keys()].map((order) => ++order.at)],
    weak: [() => new Order(), (order) => order.weight],
    getter: [() => new Purse(), (purse) => purse.coins.sort()],
    twice: [() => new Purse(), (purse) => (purse.coins.sort(), purse.coins)],
    taken: [() => new Order(), (order) => order.next],
    stateless: [() => new Stateless(), (scale) => scale.unit()],
    method: [() => new Purse(), (purse) => purse.empty()],
    kept: [() => ({ purse: new Purse() }), ({ purse }) => purse],
    redacted: [() => new Purse(), (purse) => (delete purse.owner, purse)],
    url: [() => new URL("a:b?t=1"), (url) => (url.searchParams.delete("t"), url)],
    error: [() => Object.assign(new RangeError("a"), { at: 1 }), (error) => (delete error.at, error)],
  };
  for (const [name, [old, clean]] of Object.entries(cases)) {
    const value = shadow.observe(name, "s", { old, new: () => fail(null), clean });
    assert.deepEqual([value, value.toJSON?.()], [old(), old().toJSON?.()], name);
  }
  const numbers = shadow.observe("iterator", "s", {
    old: () => [1, 2].values(),
    new: () => fail(null),
    clean: (items) => [...items],
  });
  assert.deepEqual([...numbers], [1, 2]);
  await shadow.close();
  assert.deepEqual(
    rows((row) => row.old),
    {
      handedOn: "error:clean",
      helped: "1",
      fields: '{"items":[1,2]}',
      key: "[2]",
      weak: "7",
      getter: "[1,2]",
      twice: "[1,2]",
      taken: "2",
      stateless: "kg",
      method: "error:clean",
      kept: '["Ann",2,1]',
      redacted: "error:serialize",
      url: "a:b",
      error: '{"message":"a","name":"RangeError"}',
      iterator: "error:clean",
    },
  );
});

test("values that differ only in what a copy cannot see never agree", async (context) => {
  const { shadow, rows } = setUp(context);
  const hidden = new WeakMap();
  class Amount {
    constructor(cents) {
      hidden.set(this, cents);
    }
    get cents() {
      return hidden.get(this) ?? 0;
    }
    read() {
      return this.cents && hidden.get(this);
    }
    toJSON() {
      return hidden.get(this);
    }
  }
  class Page extends Array {
    toJSON() {
      return this.total;
    }
  }
  class Priced {
    currency = "EUR";
    constructor(cents) {
      hidden.set(this, cents);
    }
    read() {
      return hidden.get(this);
    }
    format() {
      return `${this.read()} ${this.currency}`;
    }
  }
  class Ledger extends Map {
    constructor(cents) {
      super();
      hidden.set(this, cents);
    }
    toJSON() {
      return hidden.get(this);
    }
  }
  class Zoned extends Date {
    toJSON() {
      return this.zone;
    }
  }
  const own = (instance, cents) => hidden.get(instance) ?? hidden.set(instance, { cents }).get(instance);
  class Helped {
    currency = "EUR";
    constructor(cents) {
      own(this, cents);
    }
    get cents() {
      return own(this, 0).cents;
    }
    toJSON() {
      return own(this, 0).cents;
    }
  }
  const page = (total) => Object.assign(Page.of("item"), { total });
  const cases = {
    converted: [(cents) => [new Amount(cents)], ([amount]) => amount],
    getter: [(cents) => new Amount(cents), (amount) => amount.cents],
    method: [(cents) => new Amount(cents), (amount) => amount.read()],
    page: [page, undefined],
    cleanedPage: [page, (same) => same],
    partly: [(cents) => new Priced(cents), (price) => price.read()],
    formatted: [(cents) => new Priced(cents), (price) => price.format()],
    whole: [(cents) => new Priced(cents), undefined],
    helped: [(cents) => new Helped(cents), (same) => same],
    helpedGetter: [(cents) => new Helped(cents), (price) => price.cents],
    map: [(cents) => new Ledger(cents), (same) => same],
    date: [(zone) => Object.assign(new Zoned(0), { zone }), (same) => same],
  };
  for (const [name, [make, clean]] of Object.entries(cases)) {
    shadow.observe(name, "s", { old: () => make(1), new: () => make(2), clean });
  }
  await shadow.close();
  assert.deepEqual(
    rows((row) => row.new),
    {
      converted: "2",
      getter: "2",
      method: "error:clean",
      page: "2",
      cleanedPage: "2",
      partly: "error:clean",
      formatted: "error:clean",
      whole: "error:serialize",
      helped: "error:serialize",
      helpedGetter: "error:clean",
      map: "2",
      date: "2",
    },
  );
});

test("a field that is not listed is read only if clean asks for it, and then as a copy", async (context) => {
  const { shadow } = setUp(context);
  const session = [2, 1];
  let reads = 0;
  const row = Object.defineProperty({ id: 1 }, "session", { get: () => (reads++, session) });
  shadow.observe("A", "s", { old: () => row, new: () => row, clean: ({ id }) => id });
  assert.equal(reads, 0);
  shadow.observe("A", "s", { old: () => row, new: () => row, clean: (own) => own.session.sort() });
  assert.deepEqual([reads, session], [2, [2, 1]]);
  await shadow.close();
});

test("a candidate's failure is logged, and never reaches the caller", async (context) => {
  const { shadow, rows } = setUp(context, { timeout: 500 });
  const cycle = [];
  cycle.push(cycle, cycle);
  const { promise: late, release } = withRelease();
  const candidates = {
    late: () => late,
    hang: () => new Promise(() => {}),
    rejects: async () => fail(new (class Overdrawn extends Error {})("private")),
    throws: () => fail(null),
    cycle: () => cycle,
    huge: () => "x".repeat(20_000_000),
  };
  for (const [name, candidate] of Object.entries(candidates)) {
    assert.equal(await shadow.observe(name, "s", { old: async () => 1, new: candidate, inputs: cycle }), 1);
  }
  release(2);
  await shadow.close();
  assert.deepEqual(
    rows((row) => row.new),
    {
      late: "2",
      hang: "error:timeout",
      rejects: "error:Overdrawn",
      throws: "error:thrown",
      cycle: "error:serialize",
      huge: "error:too_large",
    },
  );
});

function withRelease() {
  let release;
  return { promise: new Promise((resolve) => (release = resolve)), release };
}

test("the old error is thrown as it was, and a rejection that is ignored stays unhandled", async (context) => {
  const { shadow, rows, folder } = setUp(context);
  const error = new RangeError("private");
  const isSame = (thrown) => thrown === error;
  assert.throws(() => shadow.observe("A", "s", { old: () => fail(error), new: () => 1 }), isSame);
  await assert.rejects(shadow.observe("B", "s", { old: async () => fail(error), new: () => 1 }), isSame);
  await shadow.close();
  assert.deepEqual(
    rows((row) => row.old),
    { A: "error:RangeError", B: "error:RangeError" },
  );
  for (const extras of ["{}", "{ cancel() {} }"]) {
    const host = `import { Shadow } from "${new URL("../index.js", import.meta.url)}";
      const old = () => Object.assign(Promise.reject(new Error("old")), ${extras});
      new Shadow().observe("A", "s", { old, new: () => 1 });`;
    const ran = spawnSync(process.execPath, ["--input-type=module", "-e", host], { cwd: folder });
    assert.deepEqual([ran.status, String(ran.stderr).includes("Error: old")], [1, true]);
  }
});

test("a promise keeps its extra methods, and a lazy query runs once", async (context) => {
  const { shadow, counts } = setUp(context);
  class Request extends Promise {
    #unit = " bytes";
    text() {
      return this.then((size) => size + this.#unit);
    }
  }
  const observe = (old) => shadow.observe("A", "s", { old, new: () => 1 });
  assert.equal(await observe(() => Request.resolve(1)), 1);
  assert.equal(await observe(() => Request.resolve(1)).text(), "1 bytes");
  await assert.rejects(observe(() => Request.reject(new RangeError())).text(), RangeError);
  assert.equal(observe(() => Object.assign(Promise.resolve(1), { pid: 7 })).pid, 7);
  let runs = 0;
  assert.equal(await observe(() => ({ then: (resolve) => resolve(++runs) })), 1);
  await shadow.close();
  assert.deepEqual([runs, counts()], [1, [4, 1]]);
});

test("values are captured at the call, and clean, again, sample and tags work", async (context) => {
  const { shadow, rows, counts } = setUp(context, { version: "v2" });
  const result = [1];
  shadow.observe("captured", "s", { old: () => [1], new: () => result }).push(2);
  result.push(3);
  const cleaned = shadow.observe("clean", "s", {
    old: () => [1, 2],
    new: () => [1, 3],
    clean: (items) => items.shift(),
  });
  let tick = 0;
  const noisy = async () => ({ n: 1, at: tick++ });
  await shadow.observe("again", "s", { old: noisy, new: noisy, again: true });
  shadow.observe("unsampled", "s", { old: () => 1, new: () => 2, sample: 0 });
  shadow.observe("tags", "s", { old: () => 1, new: () => 2, tags: { currency: "EUR" } });
  await shadow.close();
  assert.deepEqual(
    [cleaned, counts()],
    [
      [1, 2],
      [3, 1],
    ],
  );
  const { tags } = rows((row) => row.traits);
  assert.ok(tags.includes("tag.currency=EUR") && tags.includes("version=v2"), String(tags));
});

test("no wait reaches a host that lacks shared buffers, or whose clock stands still", async (context) => {
  const { shadow, folder } = setUp(context);
  await shadow.close();
  execFileSync("mkfifo", [join(folder, "never")]);
  writeFileSync(join(folder, "mute"), "#!/bin/sh\nwhile kill -0 $PPID; do sleep 0.1; done", { mode: 0o755 });
  const host = `import { Shadow } from "${new URL("../index.js", import.meta.url)}";
    import { open, openSync } from "node:fs";
    performance.now = () => 0;
    for (let thread = 0; thread < 4; thread++) open("never", () => {});
    const shadow = new Shadow({ db: "assess.db", closeTimeout: 100 });
    const value = shadow.observe("A", "s", { old: () => 7, new: () => 1 });
    process.on("exit", () => openSync("never", "r+"));
    process.exit(value);`;
  for (const flags of [[], ["--no-harmony-sharedarraybuffer"]]) {
    const ran = spawnSync(process.execPath, [...flags, "--input-type=module", "-e", host], {
      cwd: folder,
      env: { ...process.env, ASSESS_BIN: join(folder, "mute") },
      timeout: 30_000,
    });
    assert.deepEqual([ran.status, String(ran.stderr)], [7, ""]);
  }
});

test("successive observations of a binding all count", async (context) => {
  const { shadow, rows } = setUp(context);
  for (let call = 0; call < 50; call++) shadow.reconcile({ id: "A", legacy: { worker: "running" } });
  await shadow.close();
  assert.deepEqual(
    rows((row) => row.count),
    { A: 50 },
  );
});

test("questions that overlap each get their own answer, and a bad binding rejects", async () => {
  const assessor = new Assessor({ explain: true });
  const [first, bad, last] = [{ id: "A" }, {}, { id: "B" }].map((binding) => assessor.assess(binding));
  await assert.rejects(bad, { name: "AssessError", message: /id: is missing/ });
  assert.deepEqual([(await first).surfaces.worker, (await last).binding], ["none", "B"]);
  assert.deepEqual((await first).explanation.worker, ["it has no workers"]);
  await assessor.close();
});

test("an assessor rejects when it has no answer, and recovers", async (context) => {
  const { folder } = setUp(context);
  const [config, program, pid] = ["assess.toml", "program", "pid"].map((name) => join(folder, name));
  process.env.ASSESS_BIN = program;
  context.after(() => delete process.env.ASSESS_BIN);
  const assessor = new Assessor({ config, timeout: 2000 });
  await assert.rejects(assessor.assess({ id: "A" }), AssessError);
  writeFileSync(program, `#!/bin/sh\necho $$ > '${pid}'\nexec assess "$@"`, { mode: 0o755 });
  writeFileSync(config, "gate.min_aprovals = 1");
  await assert.rejects(assessor.assess({ id: "A" }), /did you mean/);
  writeFileSync(config, "");
  await assessor.assess({ id: "A" });
  process.kill(Number(readFileSync(pid)), "SIGSTOP");
  await assert.rejects(assessor.assess({ id: "B" }), /no answer in/);
  assert.equal((await assessor.assess({ id: "C" })).binding, "C");
  process.kill(Number(readFileSync(pid)), "SIGKILL");
  assert.equal((await assessor.assess({ id: "D" })).binding, "D");
  await assessor.close();
});
