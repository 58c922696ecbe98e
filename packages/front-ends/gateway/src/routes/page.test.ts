import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, expect, test } from "vitest";
import { sharedGateway } from "../../fixtures/gateway.ts";
import { sharedBrowser } from "../../fixtures/page/browser.ts";
import { executionCases } from "../../fixtures/page/execution-cases.ts";
import { logCases } from "../../fixtures/page/log-cases.ts";

const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("another site"));
await once(site.listen(0, "127.0.0.1"), "listening");
const siteUrl = `http://127.0.0.1:${site.address().port}`;
const t = sharedGateway(["--allow-origin", siteUrl]);
const tabs = sharedBrowser("desktop");
afterAll(() => site.close());

// page.full.test.ts also runs these cases on a phone's screen, and runs the cases for terminals.
for (const cases of [executionCases, logCases]) cases(tabs, t);

// This script is a string, because vitest would rewrite its `import`.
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
  expect(
    await (await tabs.visit(siteUrl, [url])).evaluate(`(${USE_THE_CLIENT})(${JSON.stringify({ url, token })})`),
  ).toEqual({
    ...{ stdout: "in", exit: { kind: "exited", code: 3 }, streamed: 10_000_005 },
    ...{ shown: "\r\n40 100\r\n", failure: "START_FAILED", file: "é" },
  });
});
