// Checks that long calls are not cut off. HTTP servers and proxies have their own timeouts for writing an answer, for
// reading a request, and for silence. The calls use separate connections, so that other traffic does not keep them
// alive.
import { Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { attach, start, starting } from "./support/reader.ts";
import { code } from "./support/records.ts";

/** Past the usual timeout of 30 s. */
const BRIEF_SECONDS = 35;
/** Past the usual timeouts of 60 s and 120 s. */
const LONG_SECONDS = 130;

interface Kind {
  name: string;
  needs: "protocol" | "exec" | "attach";
  /** Returns why this kind of call cannot be tried even though the backend declares `needs`, or false if it can. */
  obstacle?(t: Context, seconds: number): string | false;
  run(t: Context, seconds: number): Promise<void>;
}

const SILENT = 'sleep "$1"; echo done';
const BUSY = 'i=0; while [ $i -lt "$1" ]; do sleep 5; echo tick; i=$((i + 5)); done; echo done';
const EXITED = { status: Status.EXITED, exit: code(0) };

const KINDS: Kind[] = [
  ...Object.entries({ silent: SILENT, busy: BUSY }).flatMap(([manner, script]): Kind[] => {
    const output = (seconds: number): string => `${script === BUSY ? "tick\n".repeat(seconds / 5) : ""}done\n`;
    return [
      {
        name: `${manner}-exec`,
        needs: "protocol",
        async run(t, seconds) {
          const timeoutMs = Math.min(t.limits.maxTimeoutMs, t.patience(seconds * 2000));
          const answer = await t.connect().process.exec({ ...t.sh(script, String(seconds)), id: t.id(), timeoutMs });
          t.like(`a ${manner} Exec of ${seconds} s`, answer, { stdout: output(seconds), record: EXITED });
        },
      },
      {
        name: `${manner}-stream`,
        needs: "exec",
        async run(t, seconds) {
          const reader = await start(t, t.sh(script, String(seconds)), {}, t.connect().process);
          while (!reader.end) await reader.next();
          t.like(`a ${manner} Stream of ${seconds} s`, reader, { stdout: output(seconds), end: EXITED });
        },
      },
    ];
  }),
  {
    name: "late-input",
    needs: "attach",
    obstacle: (t) => t.wire.http !== "2" && "a bidirectional call needs HTTP/2",
    async run(t, seconds) {
      const { reader, send } = await attach(t, {
        case: "open",
        value: starting(t, { command: "cat", openStdin: true }),
      });
      await t.sleep(seconds * 1000);
      send({ case: "input", value: { offset: 0n, data: Buffer.from("late\n"), eof: true } });
      await reader.finish();
      t.like(`an Attach whose input came after ${seconds} s`, reader, { stdout: "late\n", end: EXITED });
    },
  },
  {
    name: "cancel",
    needs: "exec",
    obstacle: (t, seconds) => t.limits.maxKillGraceMs < seconds * 1000 && "no grace may last that long",
    async run(t, seconds) {
      const { process } = t.connect();
      const reader = await start(t, t.sh("trap '' TERM; echo deaf; exec sleep 600"), {}, process);
      await reader.untilText("deaf\n");
      const { record } = await process.cancel({ id: reader.id, killGraceMs: seconds * 1000 });
      t.like(`the answer of a Cancel with a grace of ${seconds} s`, record, { status: Status.CANCELLED });
      await reader.finish();
    },
  },
];

export const longCalls: Case[] = [
  {
    name: "long-calls/half-a-minute",
    rules: ["1.13"],
    needs: ["protocol"],
    idle: true,
    timeoutMs: BRIEF_SECONDS * 3000,
    async run(t) {
      // Other cases run meanwhile, and a small `max_running` must leave them room.
      const kinds = KINDS.filter(({ name }) => t.limits.maxRunning >= 64 || /^(silent-exec|busy-stream)$/.test(name));
      const possible = kinds.filter(({ needs, obstacle }) => t.has(needs) && !obstacle?.(t, BRIEF_SECONDS));
      await Promise.all(possible.map((kind) => kind.run(t, BRIEF_SECONDS)));
    },
  },
  ...KINDS.map(
    ({ name, needs, obstacle, run }): Case => ({
      name: `long-calls/${name}`,
      rules: ["1.13"],
      needs: [needs],
      slow: true,
      idle: true,
      timeoutMs: LONG_SECONDS * 2000,
      async run(t) {
        const reason = obstacle?.(t, LONG_SECONDS);
        if (reason) t.unsupported(reason);
        await run(t, LONG_SECONDS);
      },
    }),
  ),
];
