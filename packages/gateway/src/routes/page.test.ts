import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { findProgram } from "@guestwire/image";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { sharedGateway, untilFile } from "../../fixtures/gateway.ts";

const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("another site"));
await once(site.listen(0, "127.0.0.1"), "listening");
const siteUrl = `http://127.0.0.1:${site.address().port}`;
const t = sharedGateway(["--allow-origin", siteUrl]);
let browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: findProgram("chromium"), args: ["--disable-gpu"], timeout: 0 });
});
afterAll(() => Promise.all([browser?.close(), site.close()]));

/** A tab, which must end with no error in a script and no request to anywhere else. */
async function open(url) {
  const page = await browser.newPage();
  const trouble = [];
  page.setDefaultTimeout(100_000);
  page.on("pageerror", (error) => trouble.push(error));
  page.on(
    "request",
    (request) => [t.gateway.url, siteUrl].includes(new URL(request.url()).origin) || trouble.push(request.url()),
  );
  onTestFinished(() => page.close().then(() => expect(trouble).toEqual([])));
  await page.goto(url);
  return page;
}

async function signIn(page, token = t.gateway.token) {
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
  return page;
}

test("the page asks for the token, shows guests, and follows and cancels a command whose output stays text", async () => {
  const page = await signIn(await open(t.gateway.url), "wrong");
  await page.getByText("not this gateway's token").waitFor();
  await signIn(page);
  await page.getByRole("progressbar", { name: "Memory" }).waitFor();
  const markup = "<img id=planted src=x onerror=alert(1)>";
  await page.getByLabel("Command").fill(`echo '${markup}'; ${untilFile("more")}; echo more >&2; sleep 600`);
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await expect.poll(() => page.getByRole("log").textContent()).toBe(`${markup}\n`);
  writeFileSync(join(t.agent.workspace, "more"), "");
  await expect.poll(() => page.getByRole("log").textContent()).toBe(`${markup}\nmore\n`);
  expect(await page.locator("#planted").count()).toBe(0);
  await page.getByRole("button", { name: "Cancel", exact: true }).click();
  await page.getByLabel("Executions").getByText("cancelled").waitFor();
  await page.getByRole("button", { name: "Delete" }).click();
  await page.getByText("Nothing has run yet").waitFor();
});

test("a terminal survives a reload and a restart of the gateway, and a second window only watches", async () => {
  const page = await signIn(await open(t.gateway.url));
  const shows = (text, tab = page) => tab.locator(".xterm-rows").getByText(text).waitFor();
  const type = async (line) => {
    await page.locator(".xterm-rows").waitFor();
    await page.getByRole("status").waitFor({ state: "hidden" });
    await page.locator(".xterm-helper-textarea").focus();
    await page.keyboard.insertText(line);
    await page.keyboard.press("Enter");
  };
  await page.getByRole("button", { name: "New terminal" }).click();
  await type("kept=$((6 * 7)); echo first-$kept");
  await shows("first-42");
  await page.reload();
  await shows("first-42");
  await type("echo second-$kept");
  await shows("second-42");

  await t.gateway.kill("SIGKILL");
  await page.getByText("Reconnecting").waitFor();
  await t.gateway.start();
  await type("echo third-$kept");
  await shows("third-42");

  const other = await signIn(await open(page.url()));
  await other.getByText("another window has the keyboard").waitFor();
  await shows("third-42", other);
});

// As text, since vitest would rewrite the import.
const USE_THE_CLIENT = `async ({ url, token }) => {
  const { connect, VMError } = await import(url + "/guestwire.js");
  const text = (bytes) => new TextDecoder().decode(bytes);
  const vm = await connect(url + "/guests/box", { token });
  const { stdout, exit } = await vm.execShell("cat; exit 3", { stdin: "in" });
  const child = await vm.spawn({ command: "sh", args: ["-c", "cat; head -c 10000000 /dev/zero"] });
  const streamed = new Response(child.stdout).arrayBuffer();
  await new Blob(["piped"]).stream().pipeTo(child.stdin);
  const terminal = await vm.terminal({ command: "sh", args: ["-c", "read x; stty size"] });
  await terminal.resize(100, 40);
  await terminal.write("\\n");
  let shown = "";
  for await (const bytes of terminal) shown += text(bytes);
  await vm.files.writeText("from-a-browser", "é");
  const failure = await vm.exec({ command: "no-such-program" }).catch((error) => error instanceof VMError && error.code);
  const answer = { stdout: text(stdout), exit, streamed: (await streamed).byteLength, shown, failure };
  const file = await vm.files.readText("from-a-browser");
  await vm.dispose();
  return { ...answer, file };
}`;

test("the browser client works from a page of an allowed origin", async () => {
  const { url, token } = t.gateway;
  expect(await (await open(siteUrl)).evaluate(`(${USE_THE_CLIENT})(${JSON.stringify({ url, token })})`)).toEqual({
    ...{ stdout: "in", exit: { kind: "exited", code: 3 }, streamed: 10_000_005 },
    ...{ shown: "\r\n40 100\r\n", failure: "START_FAILED", file: "é" },
  });
});
