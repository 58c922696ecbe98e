// Runs the manual's TypeScript examples against the built package. Each example connects to this test's agent,
// whichever target it names.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { builtFile } from "@guestwire/linux";
import { startCommand } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { ROOT } from "../setup/step.mjs";

/** The examples that boot a guest, or need a browser, run in the tests of their own package. */
const PAGES = [
  "README.md",
  ...["typescript", "resuming", "targets", "terminals", "errors", "files", "sync", "ports", "sessions", "watch"].map(
    (name) => `docs/${name}.md`,
  ),
];
/** The expected output of the examples that print. Each key is a piece of text that identifies an example's code. */
const PRINTS = {
  "files.watch": "created src\ncreated src/notes.txt",
  'stdin: "b\\na\\n"': "a\nb\n { kind: 'exited', code: 0 }",
  "stty size": "32 120",
  "/no/such/folder": "cwd ENOENT /no/such/folder",
  "export MODE=test": "test in app",
  readStream: "the tail",
  gzip: "29 { kind: 'exited', code: 0 }",
};

const examples = PAGES.flatMap((page) =>
  [...readFileSync(join(ROOT, page), "utf8").matchAll(/^```ts\n(.*?)^```/gms)].map(([, code], index) => [
    page,
    index + 1,
    code,
  ]),
);

const SERVER = "require('http').createServer((_, response) => response.end()).listen('dev.sock')";
/** The files that the examples expect to find, on the host and in the guest. */
const FILES = {
  "package.json": JSON.stringify({ scripts: { dev: `node -e "${SERVER}"` } }),
  "disk.img": "image",
  "out.log": `${"x".repeat(1024)}the tail`,
};
/**
 * Adapts an example to run on this machine, which stands in for the guest. The test may not use the machine's ports or
 * other users, so it substitutes a Unix socket and its own uid.
 */
const localised = (code) =>
  code
    .replace(/^import .*$/gm, "")
    .replace(/\((3000|6379)\)/g, '("dev.sock")')
    .replace('user: "app"', process.getuid() === 0 ? 'user: "0"' : "user: undefined");

const program = (target, code) => `
  import { createReadStream } from "node:fs";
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
  await vm.setDefaults({ env: { PATH: process.env.PATH } });
  { ${localised(code)} }
  await vm.close();`;

test.each(examples)("%s, example %i", async (_page, _index, code) => {
  const agent = await agentForTest();
  mkdirSync(join(agent.dir, "app"));
  for (const folder of [agent.dir, agent.workspace]) {
    for (const [name, content] of Object.entries(FILES)) writeFileSync(join(folder, name), content);
  }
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
