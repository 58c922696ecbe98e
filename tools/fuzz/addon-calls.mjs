// `addon-calls.mjs ADDON PARAMETERS` fuzzes the native addon under AddressSanitizer. It calls the addon's functions
// with valid and invalid arguments, and prints how many calls each function accepted and refused. It skips the
// functions without arguments, and vsockListen, vsockConnect and setClock, which may run only in a guest.
import { readFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";

const [path = "", parameters = ""] = process.argv.slice(2);
/** @type {{ exports: Record<string, Function & ((...args: unknown[]) => any)> }} */
const addon = { exports: {} };
process.dlopen(addon, path);
const native = /** @type {any} */ (addon.exports);
if (!readFileSync("/proc/self/maps", "utf8").includes("libasan")) throw new Error("AddressSanitizer is not loaded");

const detached = new Uint8Array(64);
structuredClone(detached.buffer, { transfer: [detached.buffer] });
/** Invalid arguments. None of the numbers is a file descriptor that this process has open. */
const wrong = fc.constantFrom(
  ...[undefined, null, true, "3", 3n, {}, [], Symbol(), -2, 0.5, NaN, Infinity, 2 ** 31, 2 ** 32, 2 ** 53, -(2 ** 63)],
  ...[detached, new ArrayBuffer(8), new DataView(new ArrayBuffer(8)), new Float64Array(2), new Uint32Array(1)],
);
const DONE = "a callback";
const OWN = ["read end", "write end", "master", "slave"];
const fd = fc.constantFrom(...OWN, 1_000_000, 2 ** 31 - 1);
const stdio = fc.oneof(fc.constant(-1), fd);
const small = fc.oneof(fc.nat(8), fc.nat(300));
const size = fc.oneof(small, fc.constantFrom(65_535, 65_536));
/** A view that ends where its allocation ends, so that AddressSanitizer sees an overrun of even one byte. */
const bytes = fc.tuple(fc.nat(300), fc.nat(8)).map(([length, at]) => new Uint8Array(at + length).subarray(at));
/** @param {string[]} words */
const strings = (...words) =>
  fc.array(fc.constantFrom(...words.map((word) => `${word}\0`), "x"), { maxLength: 4 }).map((all) => {
    return new Uint8Array(Buffer.from(all.join("")));
  });
const ids = fc.oneof(fc.constant(new Uint32Array()), fc.uint32Array({ maxLength: 5, max: 70_000 }));
// File call 3 is lseek and 5 is fsync, which take no pointer. 20 is not a valid call.
const fileCall = fc
  .tuple(fc.constantFrom(3, 5, 20, "3", null), fd, fc.array(fc.oneof(small, bytes, wrong), { maxLength: 5 }))
  .map(([number, first, rest]) => [number, first, ...rest]);

/** @type {Record<string, fc.Arbitrary<unknown>[]>} */
const FUNCTIONS = {
  read: [fd, bytes, small, small],
  write: [fd, bytes, small, small],
  pipeSize: [fd, size],
  openPty: [size, size],
  resizePty: [fd, size, size],
  watch: [fd, fc.nat(8)],
  close: [fc.constantFrom(1_000_000, 2 ** 31 - 1)],
  reap: [fd],
  pidfdOpen: [fc.constantFrom(process.pid, 0, 2 ** 31 - 1)],
  pidfdSignal: [fd, fc.nat(65)],
  socketError: [fd],
  hangUpResetVsock: [fd],
  reseedKernel: [fd, bytes],
  vsockAccept: [fd],
  listenOnLoopback: [fc.nat(2), fc.constantFrom(0, 65_536), small],
  acceptConnection: [fd],
  stopListening: [fd],
  moveDescriptor: [fd, fd],
  openPtySlave: [fd],
  setInherited: [fd, fc.nat(2)],
  splice: [fd, fd, size, fc.uint32Array({ maxLength: 3 })],
  sendMessage: [fd, fc.float64Array(), fc.int32Array({ maxLength: 300, size: "max" }), fc.nat(1)],
  receiveMessage: [fd, fc.float64Array(), fc.nat(300).map((length) => new Int32Array(length)), fc.nat(1)],
  memoryMap: [fd, size, size],
  memoryRelease: [bytes],
  execve: [strings("/no/such", ""), strings("true", ""), strings("A=b", "")],
  lockPages: [size, size],
  abortSpawn: [small],
  spawn: [
    ...[strings("/bin/true", "/no/such", ""), strings("true", ""), strings("A=b", ""), strings(".", "/no/such")],
    ...[stdio, stdio, stdio, fc.constant(-1), fc.nat(3), ids],
    fc.oneof(fc.constant(new BigUint64Array()), fc.bigUint64Array({ maxLength: 6 })),
    // With room for its progress, the child would be the test runner's.
    fc.constantFrom(0, 0, 0, 3).map((length) => new Int32Array(length)),
    fc.constant(DONE),
  ],
  fileCalls: [fc.array(fileCall, { maxLength: 3 }), fc.nat(3), ids, fc.nat(1), fc.constant(DONE)],
};

const anyCall = fc.oneof(
  ...Object.entries(FUNCTIONS).map(([name, rights]) =>
    fc.record({
      name: fc.constant(name),
      args: fc.tuple(...rights),
      flaw: fc.option(fc.tuple(fc.nat(rights.length), wrong), { freq: 2 }),
      missing: fc.constantFrom(0, 0, 0, 0, 1, 13),
    }),
  ),
);

/** @type {Record<string, { taken: number, refused: number }>} */
const tally = {};

/** Makes one call, waits for it to finish, and releases the descriptors and processes that it created. */
async function call(/** @type {string} */ name, /** @type {unknown[]} */ args) {
  const counts = tally[name] ?? { taken: 0, refused: 0 };
  tally[name] = counts;
  /** @type {(outcome: number[]) => void} */
  let finish = () => {};
  const finished = new Promise((resolve) => {
    finish = resolve;
  });
  let result;
  try {
    result = native[name](...args.map((arg) => (arg === DONE ? (/** @type {number[]} */ ...all) => finish(all) : arg)));
    counts.taken++;
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    counts.refused++;
    return;
  }
  if (name === "listenOnLoopback" && Array.isArray(result)) native.close(result[0]);
  if (["openPty", "openPtySlave", "pidfdOpen"].includes(name))
    for (const made of [result].flat()) if (made >= 0) native.close(made);
  if (name === "fileCalls") await finished;
  if (name !== "spawn") return;
  if (result % 3 === 0) native.abortSpawn(result);
  const [errno, , pidfd] = await finished;
  if (errno !== 0) return;
  while (native.reap(pidfd) === 0) await setImmediate();
  native.close(pidfd);
}

native.onReady(() => {});
await fc.assert(
  fc.asyncProperty(fc.array(anyCall, { minLength: 1 }), async (calls) => {
    const own = [...native.pipe(), ...native.openPty(80, 24)];
    // Watching makes them non-blocking.
    for (const each of own) native.watch(each, 0);
    /** @type {(arg: unknown) => unknown} */
    const real = (arg) => (Array.isArray(arg) ? arg.map(real) : (own[OWN.indexOf(/** @type {string} */ (arg))] ?? arg));
    try {
      for (const { name, args, flaw, missing } of calls) {
        const given = args.map(real).slice(0, Math.max(0, args.length - missing));
        if (flaw) given[flaw[0]] = flaw[1];
        await call(name, given);
      }
    } finally {
      for (const each of own) native.close(each);
    }
  }),
  JSON.parse(parameters),
);
console.log(JSON.stringify(tally));
