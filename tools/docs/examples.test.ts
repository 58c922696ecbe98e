// Runs the manual's TypeScript examples on the built package. Whatever target one names, it gets this test's agent.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { builtFile } from "@guestwire/linux";
import { startCommand } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { ROOT } from "../setup/step.mjs";

/** The examples that boot a guest, or need a server in one, run in the tests of their own package. */
const PAGES = [
  "README.md",
  ...["typescript", "resuming", "targets", "terminals", "errors"].map((name) => `docs/${name}.md`),
];
/** What an example that prints must print. */
const PRINTS = {
  'stdin: "b\\na\\n"': "a\nb\n { kind: 'exited', code: 0 }",
  "stty size": "32 120",
  "/no/such/folder": "cwd ENOENT /no/such/folder",
  gzip: "29 { kind: 'exited', code: 0 }",
};

const examples = PAGES.flatMap((page) =>
  [...readFileSync(join(ROOT, page), "utf8").matchAll(/^```ts\n(.*?)^```/gms)].map(([, code], index) => [
    page,
    index + 1,
    code,
  ]),
);

const program = (target, code) => `
  import { connect as dial, VMError } from ${JSON.stringify(builtFile("index.js"))};
  import { createClient, createTransport as transportTo, ProcessService } from ${JSON.stringify(builtFile("proto.js"))};
  const target = ${JSON.stringify(target)};
  const connect = (_, options) => dial(target, options);
  const createTransport = () => transportTo(target);
  const [token, freshToken, source, readFile] = ["token", "fresh", "echo $1", () => undefined];
  const vm = await connect();
  // Only a guest's clock may be set.
  const restored = vm.restored.bind(vm);
  vm.restored = (options) => restored({ ...options, clock: undefined });
  { ${code.replace(/^import .*$/gm, "")} }`;

test.each(examples)("%s, example %i", async (_page, _index, code) => {
  const agent = await agentForTest();
  const file = join(agent.dir, "example.mjs");
  writeFileSync(file, transformSync(program(agent.target, code), { loader: "ts", target: "node20" }).code);
  const {
    code: exitCode,
    stdout,
    stderr,
  } = await startCommand([process.execPath, file], { cwd: agent.dir, env: { NO_COLOR: "1" } }).result;
  expect(exitCode, stderr).toBe(0);
  for (const [mark, printed] of Object.entries(PRINTS))
    if (code.includes(mark)) expect(stdout + stderr).toContain(printed);
});
