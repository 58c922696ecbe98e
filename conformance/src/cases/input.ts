import { randomBytes } from "node:crypto";
import { MIN_INPUT_CREDIT_BYTES } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { ALL_BYTES, GATE, KiB, MiB, openGate, range, repeats, SLEEP } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code, spawnOwned } from "./support/records.ts";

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
      await t.rejects("a write", t.process.writeInput({ ...owner, data: Buffer.from("x") }), "INVALID_STATE");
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
      const stdin = randomBytes(2 * MiB);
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
    name: "input/closed-by-the-program",
    rules: ["9.6"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`exec <&-; echo closed; ${GATE}; echo on; exit 3`), openStdin: true });
      await reader.untilText("closed\n");
      const write = () => t.process.writeInput({ ...reader.owner, data: Buffer.from("x") });
      await t.until("the answer `closed`", async () => (await write()).input?.closed);
      await reader.until("an input event with `closed`", () => reader.input?.closed);
      await openGate(t);
      t.like("the final record", await reader.finish(), { exit: code(3) });
      t.bytes("the output", reader.stdout, "closed\non\n");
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
    name: "input/racing-repeats",
    rules: ["9.3", "9.4"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`${GATE}; exec cat`), openStdin: true });
      const data = randomBytes(Number(reader.input?.limit) + 1536 * KiB);
      const request = { ...reader.owner, offset: 0n, data, eof: true, waitMs: t.limits.maxWaitMs };
      const writer = async (): Promise<unknown> =>
        t.until("the end of input", async () => (await t.process.writeInput(request)).input?.ended);
      await Promise.all([...range(1, 3).map(writer), openGate(t), reader.finish()]);
      t.bytes("what cat copied", reader.stdout, data);
    },
  },
  {
    name: "input/credit",
    rules: ["9.4", "9.5"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`${GATE}; exec cat`), openStdin: true });
      const limit = Number(reader.input?.limit);
      t.between("the first limit", limit, MIN_INPUT_CREDIT_BYTES, Infinity);
      const data = randomBytes(limit + 2 * MiB);
      const write = async (offset: bigint, waitMs?: number) =>
        (
          await t.process.writeInput({
            ...reader.owner,
            offset,
            data: data.subarray(Number(offset)),
            eof: true,
            waitMs,
          })
        ).input;
      let state = await write(0n, 100);
      t.between("the offset while the program reads nothing", state?.offset ?? -1, limit, data.length - 1);
      t.like("the state", state, { ended: false, closed: false });
      const rest = async (): Promise<void> => {
        while (state && !state.ended) state = await write(state.offset);
      };
      await Promise.all([rest(), openGate(t), reader.finish()]);
      t.bytes("what cat copied", reader.stdout, data);
    },
  },
  {
    name: "input/after-its-end",
    rules: ["9.5"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`cat; echo .; ${SLEEP}`), openStdin: true });
      const last = { ...reader.owner, offset: 0n, data: Buffer.from("abc"), eof: true };
      for (const what of ["the end", "the end again"]) {
        t.like(what, (await t.process.writeInput(last)).input, { offset: 3n, ended: true });
      }
      await t.rejects("new bytes", t.process.writeInput({ ...last, offset: 3n }), "INVALID_STATE");
      t.equal("the output", await reader.untilText(".\n"), "abc.\n");
      await reader.until("an input event with `ended`", () => reader.input?.ended);
    },
  },
];
