import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { runCli, startCommand } from "@guestwire/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Bundle, planBundle, writeBundle } from "./bundle.ts";
import { endOfLife } from "./end-of-life.ts";
import { link, text } from "./file-tree.ts";
import { runOnHost } from "./host-command.ts";
import { writeFolder } from "./write-folder.ts";

let scratch: string;
let bundle: Bundle;
beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), "guestwire-test-"));
  bundle = await planBundle();
});
afterAll(() => rm(scratch, { recursive: true }));

/** Returns the bundle without its Node, because compressing Node would take most of this test file's time. */
const withoutNode = () => ({ ...bundle, fixedFiles: {}, tree: { ...bundle.tree, "libexec/node": link("elsewhere") } });

test("a bundle runs after a move, on its own libraries, whatever the image's environment holds", async () => {
  await writeFolder(bundle.tree, join(scratch, "first"));
  const home = join(scratch, "moved here");
  await rename(join(scratch, "first"), home);
  const hostile = "NODE_OPTIONS=--require=/missing LD_PRELOAD=/missing.so";
  await using vm = await connect(
    `command:${hostile} exec '${home}/bin/guestwire-agent' --listen stdio: --workspace ${scratch}`,
  );
  const shown = async (line) => Buffer.from((await vm.execShell(line, { login: false })).stdout).toString();
  const { pid } = (await vm.stats()).agent;
  const mapped = (await shown(`cat /proc/${pid}/maps`)).match(/\/.*\.(so\b.*|node)$/gm);
  expect(mapped?.length).toBeGreaterThan(0);
  expect(mapped?.filter((path) => !path.startsWith(home))).toEqual([]);
  expect(await shown("env")).not.toMatch(/LD_|NODE_|OPENSSL_|moved here/);
  expect(await shown(`cat /proc/${pid}/comm`)).toBe("guestwire-agent\n");
  expect(await shown("cat /proc/$PPID/cmdline")).toBe("guestwire-keeper\0");

  const init = await startCommand([`${home}/bin/guestwire-init`]).result;
  expect(init).toMatchObject({ code: 2, stderr: expect.stringContaining("Usage") });
});

test("an archive is the same each time, belongs to root, and holds what the folder holds", async () => {
  const [a, b, folder, unpacked] = ["a.tar.gz", "b.tgz", "folder", "unpacked"].map((name) => join(scratch, name));
  for (const out of [a, b, folder]) await writeBundle(withoutNode(), out);
  const sha256 = async (file) =>
    createHash("sha256")
      .update(await readFile(file))
      .digest("hex");
  expect(await sha256(a)).toBe(await sha256(b));
  const listing = (await runOnHost(["tar", "--utc", "-tvf", a])).toString().trim().split("\n");
  expect(listing.filter((line) => !/ 0\/0 .* 1980-01-01 00:00 /.test(line))).toEqual([]);
  expect(listing).toContainEqual(expect.stringMatching(/^-rwxr-xr-x .* bin\/guestwire-agent$/));
  await mkdir(unpacked);
  await runOnHost(["tar", "-xf", a, "-C", unpacked]);
  await runOnHost(["diff", "-r", "--no-dereference", folder, unpacked]);
});

test("it carries the licences of guestwire, its dependencies and the C library", async () => {
  const paths = Object.keys(bundle.tree);
  expect(paths).toContain("licenses/guestwire/LICENSE");
  expect(paths).toContainEqual(expect.stringMatching(/^licenses\/(libc6|glibc)\//));
  const notices = await readFile(bundle.tree["licenses/guestwire/guestwire-agent.LICENSES.txt"].content.source, "utf8");
  expect(notices).toMatch(/^@connectrpc\/connect \d.*Apache-2\.0/m);
});

test("an earlier bundle is replaced, and a folder of other files is refused", async () => {
  const out = join(scratch, "again");
  await writeBundle({ ...withoutNode(), tree: { ...withoutNode().tree, "lib/old.so": text("") } }, out);
  await writeBundle(withoutNode(), out);
  expect(existsSync(join(out, "lib/old.so"))).toBe(false);

  await mkdir(join(scratch, "mine/bin"), { recursive: true });
  await expect(writeBundle(withoutNode(), join(scratch, "mine"))).rejects.toThrow("not a guestwire bundle");
  expect(existsSync(join(scratch, "mine/bin"))).toBe(true);
});

test("a Node that needs files outside the folder is refused", async () => {
  const needy = { ...bundle, fixedFiles: { "usr/share/nodejs/acorn.js": text("") } };
  await expect(writeBundle(needy, join(scratch, "needy"))).rejects.toThrow("reads /usr/share/nodejs/acorn.js");
});

test("each mistake on the command line is named, and nothing is written", async () => {
  const [out, script] = [join(scratch, "never"), join(scratch, "node.sh")];
  await writeFile(script, "#!/bin/sh\n");
  for (const [args, message] of [
    [[], "say where the bundle goes"],
    [["--out", out, "--into", out], "cannot be used with"],
    [["--into", out], "is not a folder"],
    [["--out", out, "--node", "/no/node"], "there is no Node at /no/node"],
    [["--out", out, "--node", script], `is not a Linux ${process.arch} program`],
    [["--out", out, "--node", "/bin/sh"], "is not Node"],
  ]) {
    expect(await runCli(["bundle", ...args])).toMatchObject({ code: 125, stderr: expect.stringContaining(message) });
  }
  expect(existsSync(out)).toBe(false);
});

test("a Node past its end of life draws a warning", () => {
  const days = [20, 21, 22, 23, 24, 25, 26, 27].map((major) => endOfLife(major).toISOString().slice(0, 7));
  expect(days).toEqual(["2026-04", "2024-06", "2027-04", "2025-06", "2028-04", "2026-06", "2029-04", "2030-04"]);
  expect(bundle.nodeVersion).toBe(process.versions.node);
  const expired = endOfLife(Number.parseInt(process.versions.node, 10)) < new Date();
  expect(bundle.warnings.some((warning) => warning.includes("end of life"))).toBe(expired);
});
