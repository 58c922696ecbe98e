// Checks output in harder situations than output.ts: both streams at once, several readers, readers that start at any
// cursor, and heartbeats on a silent stream.
import { AfterExit } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { write } from "./support/input.ts";
import { ALL_BYTES, GATE, KiB, lineIn, meanwhile, openGate, range, SLEEP, seq } from "./support/programs.ts";
import { follow, type Reader, start } from "./support/reader.ts";
import { code, finalRecord, recordWhen, spawnOwned } from "./support/records.ts";

export const outputStreams: Case[] = [
  {
    name: "output/every-byte-value-streamed",
    rules: ["8.1"],
    needs: ["stream"],
    async run(t) {
      const format = [...ALL_BYTES].map((value) => `\\${value.toString(8).padStart(3, "0")}`).join("");
      const running = await t.spawn(t.sh('printf "$1\\r\\n"; printf "$1\\r\\n " >&2', format));
      const stdout = Buffer.concat([ALL_BYTES, Buffer.from("\r\n")]);
      t.like("the result", await running.finish(), { stdout, stderr: Buffer.concat([stdout, Buffer.from(" ")]) });
    },
  },
  {
    name: "output/long-lines-on-both-streams-at-once",
    rules: ["8.1", "8.2"],
    async run(t) {
      const command = t.sh("seq 70000 | tr '\\n' o & seq 70000 | tr '\\n' e >&2; wait");
      const line = (separator: string): string => String(seq(70_000)).replaceAll("\n", separator);
      const wanted = { stdout: line("o"), stderr: line("e") };
      t.like("run to its end", await t.exec({ ...command, maxOutputBytes: 2 * wanted.stdout.length }), wanted);
      if (t.has("stream")) t.like("streamed", await (await t.spawn(command)).finish(), wanted);
    },
  },
  {
    name: "output/one-stream-outlasts-the-other",
    rules: ["8.1", "8.2"],
    async run(t) {
      const check = async (script: string, wanted: object): Promise<void> => {
        t.like("run to its end", await t.exec(t.sh(script)), wanted);
        if (t.has("stream")) t.like("streamed", await (await t.spawn(t.sh(script))).finish(), wanted);
      };
      await Promise.all([
        check("printf a; exec >&-; sleep 0.15; seq 10000 >&2", { stdout: "a", stderr: seq(10_000) }),
        check("printf a >&2; exec 2>&-; sleep 0.15; seq 10000", { stdout: seq(10_000), stderr: "a" }),
      ]);
    },
  },
  {
    name: "output/merged-streams-share-a-pipe",
    rules: ["8.2"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh("[ /proc/$$/fd/1 -ef /proc/$$/fd/2 ] && echo one pipe >&2 || echo two pipes >&2");
      t.like("with merge_stderr", await t.exec({ ...command, mergeStderr: true }), {
        stdout: "one pipe\n",
        stderr: "",
      });
      t.like("without it", await t.exec(command), { stdout: "", stderr: "two pipes\n" });
    },
  },
  {
    name: "output/merged-when-streamed",
    rules: ["8.2"],
    needs: ["protocol"],
    async run(t) {
      const script = "for i in $(seq 1 2 200); do echo $i; echo $((i + 1)) >&2; done";
      const request = { ...t.sh(script), mergeStderr: true };
      const readers = { Stream: await start(t, request), Spawn: await follow(t, (await spawnOwned(t, request)).id) };
      for (const [call, reader] of Object.entries(readers)) {
        await reader.finish();
        t.like(`the output of a ${call}`, reader, { stdout: seq(200), stderr: "" });
      }
    },
  },
  {
    name: "output/every-write-at-once",
    rules: ["8.3"],
    needs: ["protocol"],
    async run(t) {
      const script = 'while read -r format; do printf "$format"; printf "$format" >&2; done';
      const owner = await start(t, { ...t.sh(script), openStdin: true, retainBytes: BigInt(64 * KiB) });
      const observer = await follow(t, owner.id);
      const writes: [what: string, format: string, bytes: number][] = [
        ["a line", "a\\n", 2],
        ["a second write, with no newline", "b", 1],
        ["half of a character", "\\342\\202", 2],
        ["a carriage return", "\\r", 1],
        ["half of an escape sequence", "\\033[", 2],
        ["a write that fills a common buffer exactly", "%4096s", 4096],
        ["one byte more", "c", 1],
      ];
      let total = 0n;
      for (const [what, format, bytes] of writes) {
        await write(t, owner.owner, { data: `${format}\n` });
        total += 2n * BigInt(bytes);
        await owner.until(`${what}, on both streams, for the owner`, () => owner.cursor >= total, 10_000);
        await observer.until(`${what}, on both streams, for an observer`, () => observer.cursor >= total, 10_000);
      }
    },
  },
  {
    name: "output/exit-among-the-output",
    rules: ["8.4", "8.8"],
    needs: ["protocol"],
    async run(t) {
      const { id } = await spawnOwned(t, t.sh(`(${GATE}; printf child) & printf program; exit 3`));
      await recordWhen(t, "the exit", id, ({ exit }) => exit);
      const afterTheExit = await follow(t, id, { cursor: 7n });
      await afterTheExit.until("the exit event, for a stream that began after it", () => afterTheExit.exit);
      await openGate(t);
      await finalRecord(t, id);
      // The Reader itself checks that the exit event comes at the right place in the output.
      for (const cursor of [0, 6, 7, 8, 12]) {
        const reader = await follow(t, id, { cursor: BigInt(cursor) });
        await reader.finish();
        const wanted = { stdout: "programchild".slice(cursor), exit: { exit: code(3), cursor: 7n } };
        t.like(`a stream from ${cursor}`, reader, wanted);
      }
    },
  },
  {
    name: "output/cursor-counts-both-streams",
    rules: ["8.8", "8.4"],
    needs: ["protocol"],
    async run(t) {
      const script = "read x; printf aé; read x; printf bé >&2; read x; printf cé; read x; printf dé >&2";
      const owner = await spawnOwned(t, { ...t.sh(script), openStdin: true });
      for (const count of range(1, 4)) {
        await write(t, owner, { data: "\n" });
        await recordWhen(t, `write ${count}`, owner.id, ({ outputBytes }) => outputBytes >= 3 * count);
      }
      const log = [...Buffer.from("aébécédé")].map((byte, at) => ({ byte, onStderr: Math.floor(at / 3) % 2 === 1 }));
      for (const cursor of range(0, log.length)) {
        const rest = (onStderr: boolean): Buffer =>
          Buffer.from(log.slice(cursor).flatMap((entry) => (entry.onStderr === onStderr ? [entry.byte] : [])));
        const reader = await follow(t, owner.id, { cursor: BigInt(cursor) });
        await reader.finish();
        t.like(`a stream from ${cursor}`, reader, { stdout: rest(false), stderr: rest(true) });
      }
    },
  },
  {
    name: "output/readers-come-and-go",
    rules: ["8.8", "8.12"],
    needs: ["protocol"],
    async run(t) {
      const command = { ...t.sh("exec cat"), openStdin: true, abandonAfterMs: 0, retainBytes: BigInt(64 * KiB) };
      const owner = await start(t, command);
      const readers: Reader[] = [owner];
      for (const letter of "abc") {
        const leaving = await follow(t, owner.id);
        readers.push(await follow(t, owner.id));
        leaving.close();
        await write(t, owner.owner, { data: letter });
        for (const reader of readers) await reader.untilText(letter);
      }
      await write(t, owner.owner, { eof: true });
      for (const reader of readers) {
        t.like("each reader's final record", await reader.finish(), { exit: code(0), ownerEpoch: 1 });
        t.bytes("each reader's output", reader.stdout, "abc");
      }
    },
  },
  {
    name: "output/observer-of-an-exec",
    rules: ["8.8", "8.12", "10.7"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      const script = `printf out; printf error >&2; echo yes > started; ${GATE}; printf " and more"; exit 3`;
      const call = meanwhile(t.process.exec({ ...t.sh(script), id, abandonAfterMs: 0 }));
      await lineIn(t, "started");
      (await follow(t, id)).close();
      const observer = await follow(t, id);
      await observer.until("the output so far", () => observer.cursor === 8n);
      await openGate(t);
      const wanted = { stdout: "out and more", stderr: "error" };
      t.like("Exec's answer", await call, { ...wanted, record: { exit: code(3) } });
      t.like("the observer's final record", await observer.finish(), { exit: code(3) });
      t.like("the observer's output", observer, wanted);
    },
  },
  {
    name: "output/heartbeat",
    rules: ["8.15"],
    needs: ["protocol"],
    timeoutMs: 90_000,
    run: (t) => heartbeats(t, 1),
  },
  {
    name: "output/heartbeats-go-on",
    rules: ["8.15"],
    needs: ["protocol"],
    slow: true,
    timeoutMs: 210_000,
    run: (t) => heartbeats(t, 3),
  },
];

async function heartbeats(t: Context, count: number): Promise<void> {
  const { heartbeatMs } = t.limits;
  if (heartbeatMs > 60_000) t.unsupported(`heartbeat_ms is ${heartbeatMs}, which is too long to wait for`);
  const silent = await start(t, t.sh(`exec ${SLEEP}`));
  const exited = await start(t, { ...t.sh(`${SLEEP} & echo once`), afterExit: AfterExit.FOLLOW });
  const called = await start(t, t.sh(`exec ${SLEEP}`));
  const readers = {
    "an owner": silent,
    "an observer": await follow(t, silent.id),
    "a stream past its exit": exited,
    "an owner that keeps making other calls": called,
    "an observer of that owner's execution": await follow(t, called.id),
  };
  // If heartbeats are frequent, waiting for a second one costs little.
  const wanted = Math.max(count, heartbeatMs <= 2000 ? 2 : 1);
  const ms = wanted * heartbeatMs + 5000;
  const heard = Promise.all(
    Object.entries(readers).map(([who, reader]) =>
      reader.until(`heartbeat number ${wanted} for ${who}`, () => reader.heartbeats >= wanted, ms),
    ),
  );
  // None of these calls produces an event on the stream, so none may delay a heartbeat.
  while (!(await Promise.race([heard, t.sleep(heartbeatMs / 10)]))) {
    await t.process.ack(called.owner);
    await t.process.get({ id: called.id });
    await t.process.signal({ id: called.id, signal: { case: "name", value: "CONT" } });
  }
}
