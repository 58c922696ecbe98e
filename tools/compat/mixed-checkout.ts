// The released commit's tests are programs that were written against its manual, and some of them run that manual's
// examples. They find the agent, the CLI and the libraries by their paths in the checkout. So a copy of that checkout, in
// which some of those paths lead to today's product, runs the released tests unchanged against today's product.
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, relative } from "node:path";
import { builtFile } from "@guestwire/linux";
import { startCommand } from "@guestwire/testing";
import { DRIVERS } from "@guestwire/testing/drivers";
import { outsideThisRun } from "../setup/outside-this-run.ts";
import { ROOT } from "../setup/step.mjs";
import type { Outcomes } from "./differences.ts";
import { provideRelease, provideReleasedPython } from "./release.ts";

// The released test files that are run. Name only files that boot no guest and give each agent a --listen, because the
// agent's default is to listen on this machine's vsock.
export const MANUAL_TESTS = ["tools/docs/examples.test.ts"];
export const CURL_TESTS = ["conformance/src/outside-clients.test.ts"];
export const MCP_TESTS = ["packages/mcp/src/mcp.test.ts"];
export const CLI_TESTS = ["exec", "exec-pipeline", "files-and-ports", "records", "shell"].map(
  (name) => `packages/cli/src/verbs/${name}.test.ts`,
);
export const GATEWAY_TESTS = ["routes/execs", "routes/one-shot", "sockets/sockets"].map(
  (name) => `packages/gateway/src/${name}.test.ts`,
);

export interface MixedCheckout {
  root: string;
  /** An interpreter that has pytest, and the packages that the checkout's Python client needs. */
  python: string;
  remove(): void;
}

/** The released clients, CLI and gateway, with today's agent. */
export async function releaseWithTodaysAgent(): Promise<MixedCheckout> {
  const checkout = await copyRelease(await provideReleasedPython());
  // Node follows the link, so the agent finds its other files in today's dist/.
  replaceWithLink(join(checkout.root, "dist/guestwire-agent.cjs"), builtFile("guestwire-agent.cjs"));
  return checkout;
}

/** The released tests and agent, with today's CLI. */
export async function releaseWithTodaysCli(): Promise<MixedCheckout> {
  const checkout = await copyRelease(await provideReleasedPython());
  replaceWithLink(join(checkout.root, "dist/guestwire.cjs"), builtFile("guestwire.cjs"));
  return checkout;
}

/** The released tests, drivers and manual, with today's agent, CLI, gateway and three libraries. */
export async function releaseWithTodaysProduct(): Promise<MixedCheckout> {
  const [python = ""] = await DRIVERS.Python();
  const checkout = await copyRelease(python);
  const inCopy = (path: string): string => join(checkout.root, path);
  replaceWithLink(inCopy("dist"), join(ROOT, "dist"));
  writeFileSync(inCopy("clients/typescript/src/index.ts"), `export * from ${JSON.stringify(builtFile("index.js"))};\n`);

  for (const path of ["clients/python/src", "clients/python/pyproject.toml"]) {
    rmSync(inCopy(path), { recursive: true });
    cpSync(join(ROOT, path), inCopy(path), { recursive: true });
  }

  // Go keeps a library in one module with the programs that use it, so the files are exchanged one by one.
  const [released, todays] = [inCopy("clients/go"), join(ROOT, "clients/go")];
  for (const path of filesBelow(released)) if (!usesPublicGoApi(released, path)) rmSync(join(released, path));
  for (const path of filesBelow(todays)) {
    if (!usesPublicGoApi(todays, path) && !path.endsWith("_test.go")) cpSync(join(todays, path), join(released, path));
  }
  return checkout;
}

function usesPublicGoApi(module: string, path: string): boolean {
  if (path === "README.md" || path.startsWith("internal/driver/")) return true;
  return /^package guestwire_test$/m.test(readFileSync(join(module, path), "utf8"));
}

/** Runs test files of the released commit with its own vitest. A test's name is `FILE: TITLE`, without the file's folder. */
export async function runReleasedTests({ root }: MixedCheckout, files: string[]): Promise<Outcomes> {
  const report = join(mkdtempSync(join(root, "report-")), "report.json");
  const flags = ["--reporter=json", `--outputFile=${report}`];
  const vitest = [...outsideThisRun(), "node_modules/.bin/vitest", "run", ...flags, ...files];
  const { stderr } = await startCommand(vitest, { cwd: root, input: "" }).result;
  const { testResults }: VitestReport = JSON.parse(readFileSync(report, "utf8"));
  if (testResults.length !== files.length) throw new Error(`vitest did not run each of ${files}: ${stderr}`);
  const outcomes: Outcomes = { passed: [], failed: {} };
  for (const { name, message, assertionResults } of testResults) {
    const file = basename(name);
    // The file could not be loaded, or one of its hooks failed.
    if (message) outcomes.failed[file] = message;
    for (const { fullName: title, status, failureMessages } of assertionResults) {
      if (status === "passed") outcomes.passed.push(`${file}: ${title}`);
      if (status === "failed") outcomes.failed[`${file}: ${title}`] = failureMessages.join("\n");
    }
  }
  return outcomes;
}

interface VitestReport {
  testResults: {
    name: string;
    message: string;
    assertionResults: { fullName: string; status: string; failureMessages: string[] }[];
  }[];
}

async function copyRelease(python: string): Promise<MixedCheckout> {
  const release = await provideRelease();
  const root = mkdtempSync(join(tmpdir(), "guestwire-compat-"));
  const packages = join(release, "node_modules");
  // The workspaces in node_modules/@guestwire are relative links, so their copies lead into the new checkout.
  cpSync(release, root, { recursive: true, verbatimSymlinks: true, filter: (path) => path !== packages });
  mkdirSync(join(root, "node_modules"));
  for (const name of readdirSync(packages)) {
    const [from, to] = [join(packages, name), join(root, "node_modules", name)];
    if (name === "@guestwire") cpSync(from, to, { recursive: true, verbatimSymlinks: true });
    else symlinkSync(from, to);
  }
  return { root, python, remove: () => rmSync(root, { recursive: true }) };
}

function replaceWithLink(path: string, target: string): void {
  rmSync(path, { recursive: true });
  symlinkSync(target, path);
}

function filesBelow(folder: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)));
}
