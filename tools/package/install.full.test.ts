// Installs guestwire as its users do, outside the checkout. The caller is whoever runs this test, on their own Node.
// The new user is not root, has Node 24, and begins with empty caches.
import { once } from "node:events";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { VERSION } from "@guestwire/protocol";
import { startCommand } from "@guestwire/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { copyCheckout } from "../setup/copy-checkout.ts";
import { createNewUser, type NewUser } from "../setup/new-user.ts";
import { outsideThisRun } from "../setup/outside-this-run.ts";
import { ROOT } from "../setup/step.mjs";
import { brokenLinks } from "./links.ts";

const scratch = mkdtempSync(join(tmpdir(), "guestwire-install-"));
const asCaller = outsideThisRun();
let newUser: NewUser;
let tarball: string;

beforeAll(async () => {
  // The new user reads the tarball from here.
  chmodSync(scratch, 0o755);
  await runAs(asCaller, ROOT, "npm", "pack", "--pack-destination", scratch);
  tarball = join(scratch, `guestwire-${VERSION}.tgz`);
  newUser = await createNewUser({ unprivileged: true, node24: true });
});
afterAll(() => {
  rmSync(scratch, { recursive: true, force: true });
  newUser?.remove();
});

async function runAs(prefix, cwd, ...command) {
  const { code, stdout, stderr } = await startCommand([...prefix, ...command], { cwd, input: "" }).result;
  expect(code, `${command.join(" ")}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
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
  { source: "a tarball", who: "the caller" },
  { source: "a tarball", who: "a new user" },
  { source: "a git URL", who: "a new user" },
])("installed from $source by $who", ({ source, who }) => {
  const isNewUser = who === "a new user";
  const project = join(scratch, `${source} for ${who}`);
  const prefix = () => (isNewUser ? newUser.prefix : asCaller);
  const run = (...command) => runAs(prefix(), project, ...command);
  const guestwire = (...args) => run("node_modules/.bin/guestwire", ...args);

  beforeAll(async () => {
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), '{ "type": "module" }');
    if (isNewUser) newUser.own(project);
    if (source === "a tarball") {
      // A tarball must need no compiler.
      await run("CC=false", "CXX=false", "npm", "install", tarball, "@types/node@20");
    } else {
      const repository = join(scratch, "repository");
      copyCheckout(repository);
      // git refuses to clone a repository that belongs to another user.
      newUser.own(repository);
      await run("npm", "install", `git+file://${repository}`, "@types/node@20");
    }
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
    await runAs(
      asCaller,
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
    expect(JSON.parse(await run("node", "main.js"))).toEqual([
      { kind: "exited", code: 3 },
      true,
      "guestwire.v1.ProcessService",
      "function",
      "string",
    ]);
  });

  if (source === "a tarball" && isNewUser) {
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
      newUser.own(data);
      const node = (await run("node", "--print", "process.execPath")).trim();
      const serve = async (...variables) => {
        const command = [node, "--", "node_modules/.bin/guestwire", "gateway", "--data", data];
        const flags = ["--listen", "127.0.0.1:0", "--retention", "off"];
        const cache = `GUESTWIRE_CACHE_DIR=${join(newUser.home, "a cache")}`;
        const gateway = startCommand([...prefix(), cache, ...variables, ...command, ...flags], {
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
      // It is compiled from source, so that only the npm registry is asked for anything.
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
      await runAs(asCaller, ROOT, "node_modules/.bin/publint", "run", tarball, "--strict");
      await runAs(asCaller, ROOT, "node_modules/.bin/attw", tarball, "--profile", "esm-only");
    });
  }
});
