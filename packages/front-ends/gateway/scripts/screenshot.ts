// Rewrites docs/gateway.png. Its guests are agents on this machine.
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { findProgram } from "@guestwire/image";
import { startAgent, startCli } from "@guestwire/testing";
import { chromium } from "playwright-core";

const data = mkdtempSync(join(tmpdir(), "vms-"));
const agents = [];
for (const name of ["build", "web"]) {
  mkdirSync(join(data, name));
  agents.push({ name, ...(await startAgent({ dir: join(data, name) })) });
}
const guests = [...agents, { name: "nightly", target: `hvsock:${data}/nightly.sock` }];
const flags = guests.flatMap(({ name, target }) => ["--guest", `${name}=${target}`]);
const gateway = startCli(["gateway", "--data", data, "--listen", "127.0.0.1:0", ...flags]);
const browser = await chromium.launch({ executablePath: findProgram("chromium") });
try {
  while (!gateway.stdout && gateway.process.exitCode === null) await setTimeout(100);
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, colorScheme: "dark" });
  const press = (name: string | RegExp): Promise<void> => page.getByRole("button", { name }).first().click();
  await page.goto(gateway.stdout.trim());
  await page.getByLabel("Token").fill(readFileSync(join(data, "token"), "utf8").trim());
  await press("Sign in");
  const commands = [
    ["build", "git init -q app && echo '# app' > app/README.md"],
    ["build", "test -f app/Makefile"],
    ["build", "while sleep 5; do git -C app status --short; done"],
    ["web", "while sleep 1; do date; done"],
    ["build", "head -c 200M /dev/zero | sha256sum"],
  ];
  for (const [guest, line = ""] of commands) {
    await page.getByLabel("Run in").selectOption(guest as string);
    await page.getByLabel("Command", { exact: true }).fill(line);
    await press(/^Run$/);
    await page.getByLabel("Output").getByText(line).first().waitFor();
  }
  await page.getByRole("link", { name: /^build up/ }).click();
  await press("New terminal");
  await page.locator(".xterm-rows").waitFor();
  const prompt = String.raw`PS1='\[\e[1;32m\]build\[\e[0m\] \[\e[1;34m\]\W\[\e[0m\] $ '; clear`;
  for (const line of [prompt, "cd app", "ls -la --color", "git status --short --branch", "stty size"]) {
    await setTimeout(1500);
    await page.keyboard.type(`${line}\n`);
  }
  await setTimeout(3000);
  await page.screenshot({ path: join(import.meta.dirname, "../../../../docs/gateway.png") });
} finally {
  await browser.close();
  gateway.process.kill();
  await Promise.all([gateway.result, ...agents.map(({ stop }) => stop())]);
  rmSync(data, { recursive: true });
}
