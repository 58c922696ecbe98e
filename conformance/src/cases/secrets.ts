// Checks that no error or record reveals the value of an environment variable or an owner key.
import { inspect } from "node:util";
import type { Case, Context } from "../case.ts";
import { SLEEP } from "./support/programs.ts";
import { follow, type Start, start } from "./support/reader.ts";
import { recordOf } from "./support/records.ts";
import { waysToStart } from "./support/ways.ts";

/** Short, so that a message which quotes only the beginning of a value still holds it. */
const SECRET = "s3cr3t";

export const secrets: Case[] = [
  {
    name: "errors/keep-variables-secret",
    rules: ["2.4"],
    needs: ["protocol"],
    async run(t) {
      const env = { KEY: SECRET };
      for (const { name, run } of waysToStart(t)) {
        const { record } = await run({ command: "true", env });
        t.like(`the record of ${name}`, record, { envNames: ["KEY"] });
        hides(t, `the record of ${name}`, record);
        const faults: Record<string, Start> = {
          "a NUL in a value": { env: { KEY: `${SECRET}\0` } },
          "a bad name": { env: { "1KEY": SECRET } },
          "a value that is too long": { env: { KEY: SECRET.padEnd(t.limits.maxEnvVarBytes, "x") } },
          "the reserved name": { env: { GUESTWIRE_EXECUTION: SECRET } },
          "another value under a used id": { id: record.id, env: { KEY: `${SECRET}2` } },
          "a missing directory": { cwd: `${t.dir}/missing` },
          "a program that is not on its PATH": { env: { PATH: `/${SECRET}` } },
        };
        for (const [what, fault] of Object.entries(faults)) {
          const { message } = await t.rejects(`${name} with ${what}`, run({ command: "true", env, ...fault }));
          hides(t, `the message for ${name} with ${what}`, message);
        }
      }
    },
  },
  {
    name: "errors/keep-the-path-secret",
    rules: ["2.4", "3.9"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const files = ": > closed; mkdir folder; ln -s loop loop; echo '#!/missing' > orphan; chmod 755 orphan";
      await t.run(`mkdir ${SECRET}; cd ${SECRET} && { ${files}; }`);
      const env = { PATH: `${t.dir}/${SECRET}` };
      for (const { name, run } of waysToStart(t)) {
        // The search finds each of these, and none can be run.
        for (const command of ["closed", "folder", "loop", "orphan"]) {
          const [id, what] = [t.id(), `${name} of "${command}"`];
          const { message, facts } = await t.rejects(what, run({ id, command, env }), "START_FAILED");
          hides(t, `the error for ${what}`, { message, facts });
          if (t.has("exec")) hides(t, `the record of ${what}`, await recordOf(t, id));
        }
      }
    },
  },
  {
    name: "errors/keep-secrets",
    rules: ["2.4"],
    needs: ["exec"],
    async run(t) {
      const { process } = t;
      const request = { ...t.sh(SLEEP), id: t.id(), env: { KEY: SECRET }, ownerKey: `${SECRET}-1`, openStdin: true };
      const { id } = request;
      const other = { id, ownerKey: `${SECRET}-2` };
      hides(t, "Spawn's record", (await process.spawn(request)).record);
      const reader = await start(t, request);
      const failed = { ...request, id: t.id(), command: `${t.dir}/missing` };
      const refusals = {
        "another command": () => process.spawn({ ...request, env: { KEY: `${SECRET}2` } }),
        "a repeat with another key": () => process.spawn({ ...request, ...other }),
        "a key that is too long": () => process.spawn({ ...request, id: t.id(), ownerKey: SECRET.repeat(30) }),
        "another's Ack": () => process.ack(other),
        "another's WriteInput": () => process.writeInput({ ...other, eof: true }),
        "another's Stream": () => follow(t, id, { ownerKey: other.ownerKey }),
        "an Ack of another epoch": () => process.ack({ id, ownerKey: request.ownerKey, ownerEpoch: 7 }),
        "a failed start": () => process.spawn(failed),
      };
      for (const [what, call] of Object.entries(refusals))
        hides(t, `the error for ${what}`, await t.rejects(what, call()));
      await follow(t, id, { ownerKey: other.ownerKey, takeover: true });
      hides(t, "the error for a takeover", await t.rejects("a stream that was taken over", reader.finish()));
      hides(t, "the record of the failed start", await recordOf(t, failed.id));
      hides(t, "Cancel's record", (await process.cancel({ id })).record);
    },
  },
];

function hides(t: Context, what: string, shown: unknown): void {
  const text = inspect(shown, { depth: null, maxStringLength: null });
  t.ok(`${what} does not hold "${SECRET}"`, !text.includes(SECRET), shown);
}
