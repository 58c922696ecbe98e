import { createHash } from "node:crypto";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { test } from "vitest";
import { fingerprint } from "./request.ts";

/**
 * Computes a fingerprint by hashing the whole request at once. Fingerprints are stored, so the agent's own code must
 * keep giving this result.
 */
function inOnePiece({ command, cwd, args, env, user, scriptArgs, mergeStderr, script, io }) {
  const fields = [
    [command, cwd, ...args].map((text) => Buffer.from(text).toString("latin1")),
    Object.entries(env).sort(([a], [b]) => (a < b ? -1 : 1)),
    [user, scriptArgs, mergeStderr, io.terminal !== undefined],
    [script?.length, io.stdin?.length],
  ];
  const hash = createHash("sha256").update(JSON.stringify(fields));
  return hash
    .update(script ?? "")
    .update(io.stdin ?? "")
    .digest("hex")
    .slice(0, 32);
}

test("a fingerprint that is hashed in pieces equals one that is hashed whole", () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.constant('é"\u0001😀'.repeat(5000)));
  const osString = fc.oneof(text, fc.uint8Array());
  const request = fc.record({
    command: osString,
    cwd: osString,
    args: fc.array(osString),
    env: fc.dictionary(fc.string(), text),
    user: text,
    scriptArgs: fc.array(text),
    mergeStderr: fc.boolean(),
    script: fc.option(fc.uint8Array(), { nil: undefined }),
    io: fc.oneof(
      fc.record({ kind: fc.constant("captured"), stdin: fc.uint8Array() }),
      fc.record({ kind: fc.constant("streamed"), terminal: fc.constantFrom(undefined, {}) }),
    ),
  });
  check(
    fc.property(request, (each) => fingerprint(each) === inOnePiece(each)),
    100,
  );
});
