import { chmodSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { busyboxRoot, parseArchitecture } from "@guestwire/image";
import { CLI_COMMAND, runCli, startCommand } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import {
  dir,
  dockerFiles,
  file,
  type Image,
  ociFiles,
  symlink,
  tar,
  tarOf,
} from "../../../foundations/image/test/archives.ts";
import { buildForArm64 } from "../test/arm64.ts";
import { expectPowerOff, sh } from "../test/guest.ts";
import { node24 } from "../test/images.ts";
import { createVM } from "./index.ts";

const NOTE = `two\nlines, "double" 'single' \`back\` $HOME \\n #, é `;
const PATH = "/app/tools:/bin";
/** cap_dac_override, effective. */
const READS_ANYTHING = Buffer.from("0100000202000000000000000000000000000000", "hex").toString("latin1");

/** busybox, and above it an application whose profile resets PATH, as Debian's does. */
async function application(config: Image["config"], arch = parseArchitecture()): Promise<Image> {
  const base = Object.entries(await busyboxRoot(arch)).map(([name, entry]) => {
    if (entry.kind === "link") return symlink(name, entry.target);
    if (entry.kind === "folder") return dir(name, { mode: entry.mode, uid: entry.owner });
    const { content, mode } = entry;
    return file(name, Buffer.isBuffer(content) ? content : readFileSync(content.source), { mode });
  });
  const busybox = base.find(({ name }) => name === "bin/busybox")?.content;
  const app = [
    dir("app", { uid: 1000, gid: 1000 }),
    file("app/tools/whereabouts", '#!/bin/sh\necho "$(id -u):$(id -g) $(pwd) $HOME $PATH"', { mode: 0o755 }),
    file("app/able/cat", busybox, { mode: 0o755, pax: { "SCHILY.xattr.security.capability": READS_ANYTHING } }),
    file("etc/secret", "for root", { mode: 0 }),
    file("etc/profile", "export PATH=/bin\n"),
    file("bin/.wh.vi"),
    file("workspace/of-the-image"),
  ];
  const platform = arch === "x64" ? "linux/amd64" : "linux/arm64";
  return {
    layers: [tar(...base), tar(...app)],
    config: { Env: [`PATH=${PATH}`, `NOTE=${NOTE}`], ...config },
    platform,
  };
}

function save(archive: Buffer, folder = folderForTest()): string {
  writeFileSync(join(folder, "image.tar"), archive);
  return join(folder, "image.tar");
}

test("a container image boots with its PATH, USER and WORKDIR in force, and the second time from the cache", async () => {
  const image = save(tarOf(ociFiles(await application({ User: "guest", WorkingDir: "/app" }))));
  const steps = [];
  const vm = await createVM({ image, onProgress: (step) => steps.push(step) });
  onTestFinished(() => vm.dispose());
  expect(steps).toEqual(expect.arrayContaining(["reading layer 2 of 2", "writing the disk"]));
  const wanted = `1000:1000 /app /home/guest ${PATH}`;
  expect(Buffer.from((await vm.exec({ command: "whereabouts" })).stdout).toString()).toBe(`${wanted}\n`);
  expect(await sh(vm, "whereabouts", { login: true })).toBe(wanted);
  expect(await sh(vm, 'printf "%s|" "$NOTE"')).toBe(`${NOTE}|`);
  expect(await sh(vm, "touch made && test ! -e /bin/vi && ! /bin/cat /etc/secret && able/cat /etc/secret")).toBe(
    "for root",
  );
  await expectPowerOff(vm);

  const again = await runCli(["vm", "run", "--image", image, "--read-only", "--", "sh", "-c", "ls; touch x"], {
    input: "",
  });
  expect(again).toMatchObject({ code: 1, stdout: "able\ntools\n", stderr: expect.stringContaining("Read-only") });
  expect(again.stderr).not.toContain("writing the disk");
});

test("a user who is not root makes a disk from a pipe, and a WORKDIR with content keeps its owner", async () => {
  const folder = folderForTest();
  chmodSync(folder, 0o777);
  const [node, , cli] = CLI_COMMAND;
  // Another user may not be able to reach the checkout, or this Node.
  cpSync(dirname(cli), join(folder, "dist"), { recursive: true });
  cpSync(join(dirname(cli), "../LICENSE"), join(folder, "LICENSE"));
  cpSync(node, join(folder, "node"));
  const asNobody = process.getuid() === 0 ? ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] : [];
  const input = gzipSync(tarOf(dockerFiles(await application({ User: "4242", WorkingDir: "/workspace" }))));
  const command = [...asNobody, "./node", "dist/guestwire.cjs", "image", "-", "--out", "disk", "--size", "300M"];
  const built = await startCommand(command, { cwd: folder, input, env: { GUESTWIRE_CACHE_DIR: join(folder, "cache") } })
    .result;
  expect(built, built.stderr).toMatchObject({ code: 0, stderr: expect.stringContaining("a sparse disk of 300.0 MiB") });

  const vm = await createVM({ rootfs: join(folder, "disk") });
  onTestFinished(() => vm.dispose());
  expect(await sh(vm, "whereabouts")).toBe(`4242:0 /workspace / ${PATH}`);
  expect(await sh(vm, "stat -c '%u %a' . /app /etc/secret /opt/guestwire")).toBe("0 755\n1000 755\n0 0\n0 755");
});

test("--arch boots the arm64 image of an archive that has both, with --node", { timeout: 1_800_000 }, async () => {
  await buildForArm64();
  const image = save(tarOf(ociFiles(await application({}, "x64"), await application({}, "arm64"))));
  const flags = ["--image", image, "--arch", "arm64", "--node", await node24("arm64")];
  const { stdout, stderr } = await runCli(["vm", "run", ...flags, "--", "sh", "-c", "uname -m; whereabouts"], {
    input: "",
  });
  expect(stdout, stderr).toBe(`aarch64\n0:0 /workspace /root ${PATH}\n`);
});
