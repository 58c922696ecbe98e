// Checks the two ways in which input stops. It is `ended` when the caller sends end-of-file, and `closed` when no
// process is left to read it.
import { AfterExit, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { PIECE_BYTES, useUpCredit, type Write, write } from "./support/input.ts";
import { lookUntil } from "./support/looking.ts";
import { GATE, lineIn, MiB, meanwhile, openGate, range, SLEEP } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { code, recordOf } from "./support/records.ts";

export const inputEnds: Case[] = [
  {
    name: "input/after-its-end",
    rules: ["9.5"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`cat; echo .; ${SLEEP}`), openStdin: true });
      const harmless: [what: string, write: Write][] = [
        ["the end", { offset: 0n, data: "abc", eof: true }],
        ["the end again", { offset: 0n, data: "abc", eof: true }],
        ["the end with no data", { offset: 3n, eof: true }],
        ["the end with no offset", { eof: true }],
        ["a late repeat of earlier bytes", { offset: 0n, data: "ab" }],
      ];
      for (const [what, fields] of harmless)
        t.like(what, await write(t, reader.owner, fields), { offset: 3n, ended: true });
      const refused: [what: string, write: Write][] = [
        ["new bytes", { offset: 3n, data: "d" }],
        ["new bytes with a new end", { offset: 3n, data: "d", eof: true }],
        ["new bytes after old ones", { offset: 2n, data: "cd" }],
        ["new bytes with no offset", { data: "d" }],
      ];
      for (const [what, fields] of refused) await t.rejects(what, write(t, reader.owner, fields), "INVALID_STATE");
      t.equal("the output", await reader.untilText(".\n"), "abc.\n");
    },
  },
  {
    name: "input/end-with-nothing-new",
    rules: ["9.5", "9.9"],
    needs: ["protocol"],
    async run(t) {
      for (const data of ["", "abc"]) {
        const reader = await start(t, { ...t.sh(`cat; echo .; exec ${SLEEP}`), openStdin: true });
        await write(t, reader.owner, { offset: 0n, data });
        const state = await write(t, reader.owner, { offset: 0n, data, eof: true });
        t.like(`"${data}" again, now with eof`, state, { offset: BigInt(data.length), ended: true });
        t.equal("the output", await reader.untilText(".\n"), `${data}.\n`);
        await reader.until("an input event with `ended`", () => reader.input?.ended, 10_000);
      }
    },
  },
  {
    name: "input/end-behind-unread-bytes",
    rules: ["9.2", "9.5"],
    needs: ["protocol"],
    async run(t) {
      const endings: Record<string, (offset: bigint) => Write> = {
        "an end by itself": (offset) => ({ offset, eof: true }),
        "an end with no offset": () => ({ eof: true }),
        "an end with the last byte again": (offset) => ({ offset: offset - 1n, data: "\0", eof: true }),
      };
      for (const [what, ending] of Object.entries(endings)) {
        const reader = await start(t, { ...t.sh(`${GATE}; exec wc -c`), openStdin: true });
        const { offset } = await useUpCredit(t, reader.owner);
        const state = await write(t, reader.owner, { ...ending(offset), waitMs: 0 });
        t.like(`${what}, while the program has read nothing`, state, { offset, ended: true, closed: false });
        await openGate(t);
        await reader.finish();
        t.equal(`the count of bytes read after ${what}`, Number(reader.stdout.toString()), Number(offset));
      }
    },
  },
  {
    name: "input/end-at-a-stale-offset",
    rules: ["9.10"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const reader = await start(t, { ...t.sh("exec cat"), openStdin: true });
      await write(t, reader.owner, { offset: 0n, data: "abc" });
      for (const data of ["", "ab"]) {
        const stale = write(t, reader.owner, { offset: 0n, data, eof: true });
        await t.rejects(`an end at ${data.length}, after 3 bytes`, stale, "INVALID_STATE");
      }
      const state = await write(t, reader.owner, { offset: 3n, data: "d", eof: true });
      t.like("the true end", state, { offset: 4n, ended: true });
      await reader.finish();
      t.bytes("what cat copied", reader.stdout, "abcd");
      const late = write(t, reader.owner, { offset: 4n, data: "e" });
      await t.rejects("new bytes after the end of input and the exit", late, "INVALID_STATE");
    },
  },
  {
    name: "input/end-repeated-after-the-exit",
    rules: ["9.5", "9.6"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh("exec cat"), openStdin: true });
      const last = { offset: 0n, data: "abc", eof: true };
      await write(t, reader.owner, last);
      const wanted = { offset: 3n, ended: true, closed: true };
      t.like("the final record", await reader.finish(), { input: wanted });
      t.like("the last write, repeated", await write(t, reader.owner, last), wanted);
    },
  },
  {
    name: "input/closed-by-the-program",
    rules: ["9.6", "9.9"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`exec <&-; echo closed; ${GATE}; echo on; exit 3`), openStdin: true });
      await reader.untilText("closed\n");
      const writeByte = () => write(t, reader.owner, { data: "x" });
      await lookUntil(t, "the answer `closed`", writeByte, ({ closed }) => closed);
      await reader.until("an input event with `closed`", () => reader.input?.closed, 10_000);
      for (const _ of range(1, 2)) {
        const large = write(t, reader.owner, { data: Buffer.alloc(PIECE_BYTES), waitMs: t.limits.maxWaitMs });
        t.like(
          "a large write",
          await t.within("the answer to a write that is dropped, and so needs no credit", large),
          { closed: true },
        );
      }
      t.like("an end of input", await write(t, reader.owner, { eof: true }), { closed: true });
      await openGate(t);
      t.like("the final record", await reader.finish(), { exit: code(3) });
      t.bytes("the output", reader.stdout, "closed\non\n");
    },
  },
  {
    name: "input/closed-with-the-final-status",
    rules: ["9.6"],
    needs: ["protocol"],
    async run(t) {
      // A shell gives a background job /dev/null as stdin, so pass the real stdin through descriptor 3.
      const command = t.sh(`exec 3<&0; ${SLEEP} <&3 >/dev/null 2>&1 & exit 3`);
      const reader = await start(t, { ...command, openStdin: true, afterExit: AfterExit.LEAVE });
      const record = await t.within("the end, while a child holds only the input", reader.finish());
      t.like("the final record", record, { exit: code(3), input: { closed: true, ended: false } });
      t.like("a write", await write(t, reader.owner, { offset: 0n, data: "x" }), { closed: true });
    },
  },
  {
    name: "input/closed-with-bytes-unread",
    rules: ["9.6"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh(`exec 3<&0; ${SLEEP} <&3 >/dev/null 2>&1 & ${GATE}; exit 3`);
      const reader = await start(t, { ...command, openStdin: true, afterExit: AfterExit.LEAVE });
      const { offset } = await useUpCredit(t, reader.owner);
      const request = { offset, data: Buffer.alloc(PIECE_BYTES), waitMs: t.limits.maxWaitMs };
      const waiting = meanwhile(write(t, reader.owner, request));
      await openGate(t);
      const record = await t.within("the end, while a child holds input that it does not read", reader.finish());
      t.like("the final record", record, { exit: code(3), input: { closed: true } });
      t.like("a write that was waiting", await t.within("the answer to a waiting write", waiting), { closed: true });
      t.like("a later write", await write(t, reader.owner, { data: "x", waitMs: 0 }), { closed: true });
    },
  },
  {
    name: "input/passed-on-to-a-child",
    rules: ["9.11"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const reader = await start(t, { ...t.sh("exec 3<&0; cat <&3 & exit 3"), openStdin: true });
      await reader.until("the exit", () => reader.exit);
      await t.sleep(50);
      t.like("the record", await recordOf(t, reader.id), { status: Status.RUNNING, input: { closed: false } });
      t.like("a write after the exit", await write(t, reader.owner, { data: "late\n" }), { offset: 5n, closed: false });
      await reader.untilText("late\n");
      await write(t, reader.owner, { eof: true });
      t.like("the final record", await t.within("the child's end", reader.finish()), { exit: code(3) });
    },
  },
  {
    name: "input/unread-and-held-by-a-child",
    rules: ["9.6", "5.7"],
    async run(t) {
      const command = t.sh(`exec 3<&0; ${SLEEP} <&3 >/dev/null 2>&1 & echo $! > child; exit 3`);
      const call = t.exec({ ...command, stdin: Buffer.alloc(MiB) });
      t.like("the result", await t.within("an answer while a child holds unread input", call), { exit: { code: 3 } });
      t.ok("the child runs on", await t.alive(await lineIn(t, "child")));
    },
  },
  {
    name: "input/refused-while-the-program-runs-on",
    rules: ["9.6"],
    async run(t) {
      const command = t.sh("exec <&-; sleep 0.2; echo on; exit 3");
      const result = await t.exec({ ...command, stdin: Buffer.alloc(MiB) });
      t.like("the result", result, { status: "exited", exit: { code: 3 }, stdout: "on\n", stderr: "" });
    },
  },
  {
    name: "input/writes-under-way-at-its-close",
    rules: ["9.12"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const reader = await start(t, { ...t.sh("exit 3"), openStdin: true });
      await reader.finish();
      for (const offset of [0n, 3n, 6n])
        t.like(`a write at ${offset}`, await write(t, reader.owner, { offset, data: "abc" }), {
          offset: 0n,
          closed: true,
        });
    },
  },
];
