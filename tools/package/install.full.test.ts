// Installs guestwire as its users do, outside the checkout.
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startCommand } from "@guestwire/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { copyCheckout } from "../setup/copy-checkout.ts";
import { ROOT } from "../setup/step.mjs";
import { brokenLinks } from "./links.ts";

const scratch = mkdtempSync(join(tmpdir(), "guestwire-install-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** Nothing of the npm and nx that are running this test may reach the ones that it runs. */
const OUTSIDE = [
  "env",
  ...Object.keys(process.env)
    .filter((name) => /^(NX_|INIT_CWD|npm_(command|config_(local_prefix|loglevel)))/.test(name))
    .flatMap((name) => ["-u", name]),
  `PATH=${process.env.PATH.split(":")
    .filter((folder) => !folder.startsWith(ROOT))
    .join(":")}`,
];

async function run(cwd, ...command) {
  const { code, stdout, stderr } = await startCommand([...OUTSIDE, ...command], { cwd, input: "" }).result;
  expect(code, `${command.join(" ")}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
}

async function tarball() {
  await run(ROOT, "npm", "pack", "--pack-destination", scratch);
  return join(
    scratch,
    readdirSync(scratch).find((name) => name.endsWith(".tgz")),
  );
}

async function gitUrl() {
  const repository = join(scratch, "repository");
  copyCheckout(repository);
  await run(
    repository,
    "sh",
    "-c",
    "git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm all",
  );
  return `git+file://${repository}`;
}

const PROGRAM = `import { connect, type ProcessExit, VMError } from "guestwire";
import { ProcessService } from "guestwire/proto";
import type { OutputSink } from "guestwire/temporal";
import type { Guest } from "guestwire/temporal/workflow";
import { createVM } from "guestwire/vm";

const vm = await connect("local:");
const exit: ProcessExit = (await vm.execShell("exit 3")).exit;
// @ts-expect-error The types are real ones, and not \`any\`.
const wrong: number = vm.info.version;
// These types need none of Temporal's packages.
export type Temporal = [OutputSink, Guest];
const failure = await vm.exec({ command: "no-such-program" }).catch((error: unknown) => error);
console.log(JSON.stringify([exit, failure instanceof VMError, ProcessService.typeName, typeof createVM, typeof wrong]));
await vm.close();
`;

describe.each([
  ["a tarball", tarball],
  ["a git URL", gitUrl],
])("installed from %s", (kind, source) => {
  const project = join(scratch, kind);
  const guestwire = (...args) => run(project, "node_modules/.bin/guestwire", ...args);
  let from;
  beforeAll(async () => {
    from = await source();
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), '{ "type": "module" }');
    // A tarball must need no compiler.
    await run(
      project,
      ...(source === tarball ? ["CC=false", "CXX=false"] : []),
      "npm",
      "install",
      from,
      "@types/node@20",
    );
  });

  test("runs a command, the suite and a guest, and makes a bundle", async () => {
    expect(await guestwire("exec", "--target", "local:", "--", "echo", "hi")).toBe("hi\n");
    expect(await guestwire("conformance", "--target", "local:", "exit/*code*")).toMatch(/^\d+ passed/m);
    await guestwire("bundle", "--out", "bundle");
    expect(
      await guestwire(
        "exec",
        "--target",
        "command:bundle/bin/guestwire-agent --listen stdio: --workspace .",
        "--",
        "echo",
        "hi",
      ),
    ).toBe("hi\n");
    expect(await guestwire("vm", "run", "--", "uname", "-r")).toMatch(/cloud/);
  });

  test("is imported with its types", async () => {
    writeFileSync(join(project, "main.ts"), PROGRAM);
    await run(
      project,
      join(ROOT, "node_modules/.bin/tsc"),
      "--strict",
      "--module",
      "nodenext",
      "--target",
      "es2023",
      "--types",
      "node",
      "main.ts",
    );
    expect(JSON.parse(await run(project, "node", "main.js"))).toEqual([
      { kind: "exited", code: 3 },
      true,
      "guestwire.v1.ProcessService",
      "function",
      "string",
    ]);
  });

  if (source === tarball) {
    test("runs no install script, and brings a manual whose links lead somewhere", () => {
      const { packages } = JSON.parse(readFileSync(join(project, "package-lock.json"), "utf8"));
      expect(Object.keys(packages).filter((path) => packages[path].hasInstallScript)).toEqual([]);
      expect(Object.keys(packages).filter((path) => /sqlite|temporal/.test(path))).toEqual([]);
      const home = join(project, "node_modules/guestwire");
      expect(brokenLinks(home, readdirSync(home, { recursive: true }))).toEqual([]);
    });

    test("installs SQLite at the gateway's first start, opens a stored database, and then needs no npm", async () => {
      const data = join(scratch, "data");
      cpSync(join(ROOT, "packages/front-ends/gateway/fixtures/schema-1"), data, { recursive: true });
      const serve = async (...variables) => {
        const command = [process.execPath, "--", "node_modules/.bin/guestwire", "gateway", "--data", data];
        const flags = ["--listen", "127.0.0.1:0", "--retention", "off"];
        const cache = `GUESTWIRE_CACHE_DIR=${join(scratch, "a cache")}`;
        const gateway = startCommand([...OUTSIDE, cache, ...variables, ...command, ...flags], {
          cwd: project,
        });
        await Promise.race([once(gateway.process.stdout, "data"), gateway.result]);
        const url = /http:\S+/.exec(gateway.stdout)?.[0];
        expect(url, gateway.stderr).toBeDefined();
        const headers = { authorization: `Bearer ${readFileSync(join(data, "token"), "utf8").trim()}` };
        const listing = await (await fetch(new URL("/v1/execs", url), { headers })).json();
        gateway.process.kill("SIGTERM");
        expect(listing.execs).toMatchObject([{ guest: "sample" }, { status: "exited", exitCode: 3 }]);
        return (await gateway.result).stderr;
      };
      // From source, so that only the npm registry is asked for anything.
      expect(await serve("npm_config_build_from_source=true")).toContain("installing better-sqlite3");
      expect(await serve("PATH=/no/such")).not.toContain("installing");
    }, 1_200_000);

    test("carries the schema and both addons, and passes publint and attw", async () => {
      for (const file of [
        "proto/guestwire/v1/process.proto",
        "dist/native/linux-x64/guestwire.node",
        "dist/native/linux-arm64/guestwire.node",
      ]) {
        expect(existsSync(join(project, "node_modules/guestwire", file)), file).toBe(true);
      }
      await run(ROOT, "node_modules/.bin/publint", "run", from, "--strict");
      await run(ROOT, "node_modules/.bin/attw", from, "--profile", "esm-only");
    });
  }
});
