// The conformance driver of the TypeScript client. docs/drivers.md has the line protocol.
import { createInterface } from "node:readline";
import { VMError } from "../src/index.ts";
import { NoSuchMethod } from "./by-name.ts";
import { describeResult } from "./describe.ts";
import { OPERATIONS } from "./operations.ts";

const underWay = new Map<number, AbortController>();

createInterface(process.stdin)
  .on("line", async (line) => {
    const { ref, op, noTimeout, ...fields } = JSON.parse(line);
    if (noTimeout) fields.timeoutMs = Number.POSITIVE_INFINITY;
    const controller = new AbortController();
    underWay.set(ref, controller);
    const answer = await perform(op, fields, controller.signal).catch(describeError);
    underWay.delete(ref);
    process.stdout.write(`${JSON.stringify({ ref, ...answer })}\n`);
  })
  .on("close", () => process.exit());

async function perform(op: string, fields: { of: number }, signal: AbortSignal): Promise<object> {
  if (op === "abort") return { ok: underWay.get(fields.of)?.abort() ?? {} };
  const operation = OPERATIONS[op];
  return operation ? { ok: (await operation(fields as never, signal)) ?? {} } : { unsupported: true };
}

function describeError(error: unknown): object {
  if (error instanceof NoSuchMethod) return { unsupported: true };
  if (!(error instanceof VMError)) return { error: { message: String(error) } };
  const { result, ...detail } = error.detail;
  return { error: { code: error.code, message: error.message, detail, result: result && describeResult(result) } };
}
