// Follows docs/tutorial.md command by command, so that the page cannot drift from what works.
//
// Three things differ from what a reader does. Debian with Python, packed as `docker save` would pack it, stands in for
// the image that Docker downloads. The command line is started directly, where the page says `npm start`. And the
// forward listens on any free port of the host.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runOnHost } from "@guestwire/image";
import { startCli, startCommand } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { dockerFiles, tarOf } from "../../../foundations/image/test/archives.ts";
import { PATIENTLY } from "../test/guest.ts";
import { withRoot, writeDebian } from "../test/images.ts";

const ROOT = join(import.meta.dirname, "../../../..");
const PAGE = readFileSync(join(ROOT, "docs/tutorial.md"), "utf8");
const BLOCKS = [...PAGE.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block]) => block);

function savePythonImage(archive: string): Promise<void> {
  return withRoot(async (root) => {
    await writeDebian(root, ["python3-venv", "git"]);
    await runOnHost(["tar", "--create", "--file", `${root}.tar`, "--directory", root, "."]);
    writeFileSync(archive, tarOf(dockerFiles({ name: "python:3.13-slim", layers: [readFileSync(`${root}.tar`)] })));
  });
}

test("the tutorial does what it says", { timeout: 1_800_000 }, async () => {
  const [boot, setUp, greet, project, sync, kill, follow, serve, forward, cleanUp, ...untested] = BLOCKS;
  expect(untested).toEqual([]);
  const folder = folderForTest();
  const archive = join(folder, "python.tar");
  await savePythonImage(archive);

  const bootArgs = /^npm start -- (.*)$/m.exec(boot)[1].replace("/tmp/python.tar", archive).split(" ");
  const firstTerminal = startCli(bootArgs);
  onTestFinished(() => void firstTerminal.process.kill());
  await expect.poll(() => firstTerminal.stdout, { timeout: 900_000 }).toMatch(/^hvsock:.*\n$/);

  /** Types blocks of the page into a new second terminal. */
  function start(...blocks: string[]) {
    const script = ["shopt -s expand_aliases", setUp.replace(/hvsock:.*/, firstTerminal.stdout), ...blocks].join("\n");
    return startCommand(["bash", "-e", "-c", script], { cwd: ROOT, env: { TMPDIR: folder }, input: "" });
  }
  async function run(...blocks: string[]) {
    const result = await start(...blocks).result;
    expect(result.code, result.stderr).toBe(0);
    return result;
  }

  expect((await run(greet)).stdout).toMatch(/^Python 3\..*\nworking in \/workspace\n$/);
  expect((await run(project, sync)).stdout).toMatch(/(^|\n)\.gitignore\nbuild\.sh\npage\.html\n$/);

  expect((await run(kill)).stderr).toMatch(/reconnecting/);
  const steps = Array.from({ length: 30 }, (_, index) => `step ${index + 1} of 30\n`).join("");
  expect((await run(follow)).stdout).toMatch(new RegExp(`^${steps}exited.*\\nagent pid .*restarts 1\\n$`));

  await run(serve);
  const forwarding = start(`trap 'kill $!' TERM; ${forward.trim().replace("8000", "0:8000")} & wait`);
  onTestFinished(() => void forwarding.process.kill());
  const address = /127\.0\.0\.1:\d+/;
  await expect.poll(() => forwarding.stdout, PATIENTLY).toMatch(address);
  const page = await fetch(`http://${address.exec(forwarding.stdout)[0]}`);
  expect(await page.text()).toBe("<h1>Hello from the guest</h1>\n");

  expect((await run(cleanUp)).stdout).toMatch(/web +cancelled/);
  firstTerminal.process.kill("SIGINT");
  await firstTerminal.result;
  expect(await start("guestwire health").result).toMatchObject({ code: 125 });
});
