// Checks which error a call gets when several things are wrong with it. access.ts and capacity.ts cover where the token
// and `max_running` come in that order.
import type { ErrorCodeName } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { SLEEP } from "./support/programs.ts";
import type { Start } from "./support/reader.ts";
import { spawnOwned } from "./support/records.ts";
import { waysToStart } from "./support/ways.ts";

const MALFORMED = { timeoutMs: 0 };
const UNSERVED = { requiredCapabilities: ["no-such-thing"] };
const STALE = { instanceId: "another" };

export const errorOrder: Case[] = [
  {
    name: "errors/order-in-a-start",
    rules: ["2.5"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const missing = { command: `${t.dir}/missing` };
      for (const { name, run } of waysToStart(t)) {
        const used = { command: "true", id: t.id() };
        await run(used);
        const starts: [string, Start, ErrorCodeName][] = [
          ["a malformed repeat", { ...used, ...MALFORMED }, "INVALID_ARGUMENT"],
          ["a repeat that requires too much", { ...used, ...UNSERVED }, "UNSUPPORTED"],
          ["a malformed command under a used id", { ...used, cwd: "relative" }, "INVALID_ARGUMENT"],
          ["a malformed start under another instance", { ...missing, ...MALFORMED, ...STALE }, "INVALID_ARGUMENT"],
          ["too much required of another instance", { ...missing, ...UNSERVED, ...STALE }, "UNSUPPORTED"],
          ["a malformed start of a missing program", { ...missing, ...MALFORMED }, "INVALID_ARGUMENT"],
          ["too much required for a missing program", { ...missing, ...UNSERVED }, "UNSUPPORTED"],
          ["a missing program under a used id", { ...used, ...missing }, "ALREADY_EXISTS"],
          ["a missing directory under a used id", { ...used, cwd: missing.command }, "ALREADY_EXISTS"],
          ["a missing program under another instance", { ...missing, ...STALE }, "INTERRUPTED"],
        ];
        if (t.has("exec")) {
          const barred = { ...missing, id: t.id() };
          await t.process.cancel({ id: barred.id });
          starts.push(["a missing program after its Cancel", barred, "ABORTED"]);
          starts.push(["a malformed start after its Cancel", { ...barred, ...MALFORMED }, "INVALID_ARGUMENT"]);
        }
        for (const [what, fields, code] of starts) await t.rejects(`${what}, by ${name}`, run(fields), code);
      }
    },
  },
  {
    name: "errors/order-in-other-calls",
    rules: ["2.5"],
    needs: ["exec"],
    revision: 3,
    async run(t) {
      const { process } = t;
      const owner = await spawnOwned(t, t.sh(SLEEP));
      const other = { id: owner.id, ownerKey: "another" };
      const waitMs = t.limits.maxWaitMs + 1;
      await t.rejects("another's malformed write", process.writeInput({ ...other, waitMs }), "INVALID_ARGUMENT");
      await t.rejects("a malformed write with no input", process.writeInput({ ...owner, waitMs }), "INVALID_ARGUMENT");
      for (const when of ["while it runs", "after its end"]) {
        const write = process.writeInput({ ...other, eof: true });
        await t.rejects(`another's write with no open input, ${when}`, write, "ALREADY_ATTACHED");
        const signal = process.signal({ id: owner.id, signal: { case: "number", value: 65 } });
        await t.rejects(`signal 65, ${when}`, signal, "INVALID_ARGUMENT");
        const cancel = process.cancel({ id: owner.id, killGraceMs: t.limits.maxKillGraceMs + 1 });
        await t.rejects(`Cancel with too long a grace, ${when}`, cancel, "INVALID_ARGUMENT");
        await process.cancel({ id: owner.id });
      }
    },
  },
];
