// Checks the basics of output: every byte arrives unchanged, in order, on the right stream, and while the program still
// runs.
import { randomBytes } from "node:crypto";
import type { Case } from "../case.ts";
import { ALL_BYTES, GATE, KiB, MiB, openGate, SLEEP, seq } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code, finalRecord, spawnOwned } from "./support/records.ts";
import { writer } from "./support/writer.ts";

export const output: Case[] = [
  {
    name: "output/no-final-newline",
    rules: ["8.1"],
    async run(t) {
      t.like("the result", await t.exec(t.sh("printf abc; exit 7")), { exit: { code: 7 }, stdout: "abc", stderr: "" });
    },
  },
  {
    name: "output/none",
    rules: ["8.1"],
    async run(t) {
      t.like("the result", await t.exec({ command: "true" }), { exit: { code: 0 }, stdout: "", stderr: "" });
    },
  },
  {
    name: "output/every-byte-value",
    rules: ["8.1"],
    async run(t) {
      const format = [...ALL_BYTES].map((value) => `\\${value.toString(8).padStart(3, "0")}`).join("");
      const result = await t.exec(t.sh('printf "$1"; printf "$1" >&2', format));
      t.like("the result", result, { stdout: ALL_BYTES, stderr: ALL_BYTES });
    },
  },
  {
    name: "output/line-ends-and-blanks",
    rules: ["8.1"],
    async run(t) {
      const text = "\n \ta\r\nb\rc \n\n";
      t.like("the result", await t.exec({ command: "printf", args: ["%s", text] }), { stdout: text });
    },
  },
  {
    // The two writes split one UTF-8 character. A backend that decodes each read as text corrupts it.
    name: "output/split-character",
    rules: ["8.1"],
    async run(t) {
      const command = t.sh('printf "\\342\\202"; sleep 0.2; printf "\\254"');
      t.like("run to its end", await t.exec(command), { stdout: "€" });
      if (t.has("stream")) t.like("streamed", await (await t.spawn(command)).finish(), { stdout: "€" });
    },
  },
  {
    name: "output/large",
    rules: ["8.1"],
    async run(t) {
      // A writer prints whole blocks, and so a little more than it is asked for.
      const most = t.has("protocol") ? t.limits.maxExecOutputBytes - 200 * KiB : Infinity;
      const program = writer(t, Math.min(3 * MiB, most));
      const result = await t.exec({ ...program.command, maxOutputBytes: program.output.length });
      t.like("the result", result, { exit: { code: 0 }, stdout: program.output });
    },
  },
  {
    name: "output/slow-reader",
    rules: ["8.1"],
    needs: ["stream"],
    async run(t) {
      const running = await t.spawn(t.sh("seq 1 200000; printf END"));
      for (let chunk = await running.read(); chunk; chunk = await running.read()) {
        await t.sleep((20 * chunk.data.length) / (32 * KiB));
      }
      const stdout = Buffer.concat([seq(200_000), Buffer.from("END")]);
      t.like("the result", await running.finish(), { exit: { code: 0 }, stdout });
    },
  },
  {
    name: "output/many-small-writes",
    rules: ["8.1", "8.2"],
    async run(t) {
      const result = await t.exec(t.sh("i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); echo $i; echo $i >&2; done"));
      t.like("the result", result, { stdout: seq(3000), stderr: seq(3000) });
    },
  },
  {
    name: "output/streams-apart",
    rules: ["8.2"],
    async run(t) {
      const command = t.sh("echo 1; echo 2 >&2; echo 3");
      const wanted = { stdout: "1\n3\n", stderr: "2\n" };
      t.like("run to its end", await t.exec(command), wanted);
      if (t.has("stream")) t.like("streamed", await (await t.spawn(command)).finish(), wanted);
    },
  },
  {
    // A backend that reads stdout to its end before it reads stderr deadlocks here.
    name: "output/stderr-fills-first",
    rules: ["8.2"],
    async run(t) {
      const result = await t.exec({ ...t.sh("seq 1 50000 >&2; seq 1 50000"), maxOutputBytes: MiB });
      t.like("the result", result, { stdout: seq(50_000), stderr: seq(50_000) });
    },
  },
  {
    name: "output/merged-in-order",
    rules: ["8.2"],
    needs: ["merge-stderr"],
    async run(t) {
      const command = t.sh("for i in $(seq 1 2 200); do echo $i; echo $((i + 1)) >&2; done");
      t.like("the result", await t.exec({ ...command, mergeStderr: true }), { stdout: seq(200), stderr: "" });
    },
  },
  {
    name: "output/prompt",
    rules: ["8.3"],
    needs: ["stream", "live-input"],
    async run(t) {
      const running = await t.spawn({ ...t.sh('printf "name? "; read n; echo "hi $n"'), openStdin: true });
      await t.within("the prompt", running.readUntil("name? "));
      await running.write("bo\n");
      t.like("the result", await running.finish(), { stdout: "name? hi bo\n" });
    },
  },
  {
    name: "output/stderr-while-running",
    rules: ["8.3"],
    needs: ["stream"],
    async run(t) {
      const running = await t.spawn(t.sh(`printf . >&2; ${SLEEP}`));
      t.like("the first chunk", await t.within("one byte of stderr", running.read()), { stream: "stderr", data: "." });
    },
  },
  {
    name: "output/event-order",
    rules: ["8.4"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh(`${GATE}; echo out; echo error >&2; exit 3`);
      const reader = await t.within("the first event of a silent program", start(t, command));
      await openGate(t);
      t.like("the final record", await reader.finish(), { exit: code(3), exitCursor: 10n, outputBytes: 10n });
      t.like("the stream", reader, { stdout: "out\n", stderr: "error\n", exit: { cursor: 10n } });
    },
  },
  {
    name: "output/from-any-cursor",
    rules: ["8.4", "8.8"],
    needs: ["protocol"],
    async run(t) {
      const stdin = randomBytes(50_000);
      const owner = await spawnOwned(t, { ...t.sh("cat; exit 3"), openStdin: true });
      await t.process.writeInput({ ...owner, data: stdin, eof: true });
      await finalRecord(t, owner.id);
      for (const cursor of [0, 1, 4097, stdin.length - 1, stdin.length]) {
        const reader = await follow(t, owner.id, { cursor: BigInt(cursor) });
        await reader.finish();
        t.like(`from ${cursor}`, reader, { stdout: stdin.subarray(cursor), exit: { exit: code(3) } });
      }
    },
  },
  {
    name: "output/one-order-for-all-readers",
    rules: ["8.8"],
    needs: ["protocol"],
    async run(t) {
      const { id } = await spawnOwned(t, t.sh("for i in $(seq 1 500); do printf o; printf e >&2; done"));
      const live = await follow(t, id);
      await live.until("half of the log", () => live.cursor >= 500n);
      const [cursor, stdout, stderr] = [live.cursor, live.stdout, live.stderr];
      const rest = await follow(t, id, { cursor });
      await rest.finish();
      t.bytes("stdout of both readers", Buffer.concat([stdout, rest.stdout]), "o".repeat(500));
      t.bytes("stderr of both readers", Buffer.concat([stderr, rest.stderr]), "e".repeat(500));
    },
  },
];
