import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { sh, sharedGateway } from "../../fixtures/gateway.ts";
import { gatewayWithHistory } from "../../fixtures/history.ts";
import { button, SCREENS, sharedBrowser } from "../../fixtures/page/browser.ts";
import { chooseGuest, executionCases, rowsOf } from "../../fixtures/page/execution-cases.ts";
import { downloadLog, linesInView, logCases, searchLog, slowLogCases } from "../../fixtures/page/log-cases.ts";
import { slowTerminalCases, terminalCases } from "../../fixtures/page/terminal-cases.ts";

const t = sharedGateway();

describe.for(Object.keys(SCREENS))("%s", (screen) => {
  const tabs = sharedBrowser(screen);
  // page.test.ts has these on a desktop.
  if (tabs.small) for (const cases of [executionCases, logCases]) cases(tabs, t);
  terminalCases(tabs, t);
  slowLogCases(tabs, t);
  slowTerminalCases(tabs, t);

  test("a log of 100 MiB is opened, searched and downloaded, and the tab never holds it", async () => {
    const line = `seq -f '%099.0f' ${2 ** 20}`;
    const id = await t.gateway.run({ argv: sh(`${line}; ${line} | sha256sum >&2`) });
    const page = await tabs.open(t.gateway, `exec=${id}`);
    await expect
      .poll(() => t.gateway.record(id), { timeout: 300_000 })
      .toMatchObject({ exitCode: 0, truncated: false });
    const number = (value) => String(value).padStart(99, "0");
    await expect.poll(() => linesInView(page)).toContain(number(2 ** 20));
    await searchLog(page, "00987654");
    await expect.poll(() => linesInView(page), { timeout: 120_000 }).toContain(number(987_654));
    await tabs.look(page, "log-100-MiB");
    await page.getByLabel("Position in the log").fill("500");
    await expect.poll(() => linesInView(page)).toContain(number(2 ** 19 + 1));
    await button(page, "Start").click();
    await expect.poll(() => linesInView(page)).toContain(number(1));
    const file = await downloadLog(page);
    expect(file.length).toBe(100 * 2 ** 20 + 68);
    expect(file.subarray(-68).toString()).toBe(
      `${createHash("sha256").update(file.subarray(0, -68)).digest("hex")}  -\n`,
    );
    const session = await page.context().newCDPSession(page);
    await session.send("HeapProfiler.collectGarbage");
    expect((await session.send("Runtime.getHeapUsage")).usedSize).toBeLessThan(30 * 2 ** 20);
    await t.gateway.call("DELETE", `/v1/execs/${id}`);
  });
});

describe("with 100,000 executions in 100 guests", () => {
  const history = gatewayWithHistory();
  describe.for(Object.keys(SCREENS))("%s", (screen) => {
    const tabs = sharedBrowser(screen);
    test("any one is found", async () => {
      const page = await tabs.open(history.gateway);
      await page.getByRole("link", { name: "all 100,000" }).waitFor();
      if (tabs.small) await page.getByRole("button", { name: /^Guests/ }).click();
      await page.getByLabel("Order of guests").selectOption("Failed");
      await tabs.look(page, "100-guests");
      await page.getByLabel("Find a guest").fill("-42");
      if (tabs.small) await page.getByRole("button", { name: /^Guests/ }).click();
      await chooseGuest(page, tabs, "runner-42");
      await page.getByLabel("Find executions").fill("shard=42 ");
      await expect.poll(() => rowsOf(page).allTextContents()).toEqual([expect.stringMatching(/shard=42 .*runner-42/)]);
    });
  });
});
