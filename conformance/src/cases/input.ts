// Checks that input reaches a program complete and in order, and that a write repeated at the same offset is not
// applied twice. input-credit.ts covers flow control, and input-end.ts the end of input.
import { randomBytes } from "node:crypto";
import type { Case } from "../case.ts";
import { write } from "./support/input.ts";
import { ALL_BYTES, MiB, range, repeats, SLEEP, seq } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { recordOf, spawnOwned } from "./support/records.ts";

export const input: Case[] = [
  {
    name: "input/none-is-end-of-file",
    rules: ["9.1"],
    async run(t) {
      const wanted = { exit: { code: 0 }, stdout: "" };
      t.like("run to its end", await t.within("cat with no input", t.exec(t.sh("exec cat"))), wanted);
      if (!t.has("stream")) return;
      t.like("streamed", await t.within("cat with no input", (await t.spawn(t.sh("exec cat"))).finish()), wanted);
    },
  },
  {
    name: "input/never-opened",
    rules: ["9.1"],
    needs: ["protocol"],
    async run(t) {
      const owner = await spawnOwned(t, t.sh(SLEEP));
      t.like("the record", await recordOf(t, owner.id), { input: undefined });
      await t.rejects("a write", write(t, owner, { data: "x" }), "INVALID_STATE");
      await t.rejects("an end of input", write(t, owner, { offset: 0n, eof: true }), "INVALID_STATE");
    },
  },
  {
    name: "input/every-byte-value",
    rules: ["9.2"],
    async run(t) {
      t.like("the result", await t.exec({ command: "cat", stdin: ALL_BYTES }), {
        exit: { code: 0 },
        stdout: ALL_BYTES,
      });
    },
  },
  {
    name: "input/ends",
    rules: ["9.2"],
    async run(t) {
      t.like("given at the start", await t.exec({ command: "sort", stdin: "b\na\n" }), { stdout: "a\nb\n" });
      if (!t.has("live-input")) return;
      const running = await t.spawn({ ...t.sh("exec sort"), openStdin: true });
      await running.write("b\n");
      await running.write("a\n");
      await running.endInput();
      t.like("written later", await t.within("the end of sort", running.finish()), { stdout: "a\nb\n" });
    },
  },
  {
    name: "input/larger-than-a-pipe",
    rules: ["9.2"],
    async run(t) {
      const { maxExecStdinBytes = Infinity, maxExecOutputBytes = Infinity } = t.has("protocol") ? t.limits : {};
      const stdin = randomBytes(Math.min(1.5 * MiB, maxExecStdinBytes, maxExecOutputBytes));
      t.like("the result", await t.exec({ command: "cat", stdin, maxOutputBytes: stdin.length }), { stdout: stdin });
    },
  },
  {
    name: "input/duplex",
    rules: ["9.2"],
    needs: ["stream", "live-input"],
    timeoutMs: 120_000,
    async run(t) {
      // A slow guest gets less, but still more than all the buffers on the way can hold.
      const data = randomBytes(Math.max(16, repeats(t, 64).length) * MiB);
      const running = await t.spawn({ ...t.sh("exec cat"), openStdin: true });
      const [result] = await Promise.all([
        t.sleep(1000).then(() => running.finish()),
        running.write(data).then(() => running.endInput()),
      ]);
      t.like("the result", result, { exit: { code: 0 }, stdout: data });
    },
  },
  {
    name: "input/left-unread",
    rules: ["9.6"],
    async run(t) {
      const command = t.sh("head -c 1; exit 3");
      const stdin = Buffer.alloc(MiB, "x");
      t.like("given at the start", await t.exec({ ...command, stdin }), { exit: { code: 3 }, stdout: "x" });
      if (!t.has("live-input")) return;
      const running = await t.spawn({ ...command, openStdin: true });
      const [result] = await Promise.all([running.finish(), running.write(stdin)]);
      t.like("written later", result, { exit: { code: 3 }, stdout: "x" });
    },
  },
  {
    name: "input/offsets",
    rules: ["9.3"],
    needs: ["protocol"],
    async run(t) {
      const owner = await spawnOwned(t, { ...t.sh("exec cat"), openStdin: true });
      const writes: [offset: bigint | undefined, data: string, accepted: bigint][] = [
        [0n, "abc", 3n],
        [0n, "abc", 3n],
        [1n, "bcde", 5n],
        [0n, "a", 5n],
        [undefined, "f", 6n],
        [6n, "", 6n],
      ];
      for (const [offset, data, accepted] of writes) {
        const answer = await t.process.writeInput({ ...owner, offset, data: Buffer.from(data) });
        t.like(`"${data}" at ${offset}`, answer.input, { offset: accepted, ended: false });
      }
      const reader = await follow(t, owner.id, { ownerKey: owner.ownerKey });
      t.like("the record that a stream begins with", reader.record, { input: { offset: 6n } });
      await t.process.writeInput({ ...owner, offset: 6n, eof: true });
      await reader.finish();
      t.bytes("what cat copied", reader.stdout, "abcdef");
    },
  },
  {
    name: "input/read-late-and-slowly",
    rules: ["9.2"],
    async run(t) {
      // The program fills both output pipes before it reads, so a backend that writes all input before it reads output
      // deadlocks.
      const command = t.sh("seq 30000; seq 30000 >&2; sleep 0.2; cat");
      const stdin = randomBytes(MiB / 2);
      const result = await t.exec({ ...command, stdin, maxOutputBytes: MiB });
      t.like("the result", result, { stdout: Buffer.concat([seq(30_000), stdin]), stderr: seq(30_000) });
    },
  },
  {
    name: "input/appends",
    rules: ["9.3", "9.2"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh("exec cat"), openStdin: true });
      for (const offset of [2n, 4n])
        t.like("the same bytes with no offset", await write(t, reader.owner, { data: "a\n" }), { offset });
      await write(t, reader.owner, { data: ALL_BYTES });
      const lines = range(1000, 1019).map((number) => `${number}\n`);
      await Promise.all(lines.map((data) => write(t, reader.owner, { data })));
      const head = Buffer.concat([Buffer.from("a\na\n"), ALL_BYTES]);
      const offset = BigInt(head.length + lines.join("").length);
      t.like("the end", await write(t, reader.owner, { eof: true }), { offset, ended: true });
      await reader.finish();
      t.bytes("what was written in order", reader.stdout.subarray(0, head.length), head);
      const rest = reader.stdout
        .subarray(head.length)
        .toString()
        .split(/(?<=\n)/);
      t.equal("what twenty calls wrote at once, sorted", rest.sort(), lines);
    },
  },
];
