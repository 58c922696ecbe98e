// Programs that were written for the released commit must keep working. See docs/compatibility.md.
import { join } from "node:path";
import { shellQuote } from "@guestwire/conformance";
import { startCommand } from "@guestwire/testing";
import { DRIVERS } from "@guestwire/testing/drivers";
import { provideGo } from "@guestwire/testing/peers";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { expectOnlyDifferences, outcomesOfCases } from "./differences.ts";
import {
  BACKEND_DIFFERENCES,
  CLI_DIFFERENCES,
  CURL_DIFFERENCES,
  GATEWAY_DIFFERENCES,
  MCP_DIFFERENCES,
} from "./expected-differences.ts";
import {
  CLI_TESTS,
  CURL_TESTS,
  GATEWAY_TESTS,
  MANUAL_TESTS,
  MCP_TESTS,
  type MixedCheckout,
  releaseWithTodaysAgent,
  releaseWithTodaysProduct,
  runReleasedTests,
} from "./mixed-checkout.ts";
import { provideRelease } from "./release.ts";

/** Runs the released conformance suite against today's agent. With `--client`, it judges that client instead. */
async function runReleasedSuite(...flags: string[]) {
  const token = "the-token";
  const agent = await agentForTest({ env: { GUESTWIRE_AGENT_TOKEN: token } });
  const cli = [process.execPath, "--", join(await provideRelease(), "dist/guestwire.cjs")];
  const command = [...cli, "conformance", "--target", agent.target, "--exclusive", "--json", ...flags];
  const { stdout, stderr } = await startCommand(command, { env: { GUESTWIRE_TOKEN: token }, input: "" }).result;
  expect(stdout, stderr).not.toBe("");
  const report = JSON.parse(stdout);
  return { ...outcomesOfCases(report), results: report.results };
}

test("today's agent passes the released conformance suite", async () => {
  expectOnlyDifferences(await runReleasedSuite(), BACKEND_DIFFERENCES);
});

describe.each([
  ["the released callers with today's agent", releaseWithTodaysAgent, false],
  ["today's whole product", releaseWithTodaysProduct, true],
])("%s", (_, make, isAllNew) => {
  let checkout: MixedCheckout;
  beforeAll(async () => {
    checkout = await make();
  });
  afterAll(() => checkout?.remove());

  async function expectSuccess(command: string[], folder: string, env = {}): Promise<string> {
    const cwd = join(checkout.root, folder);
    const { code, stdout, stderr } = await startCommand(command, { cwd, env, input: "" }).result;
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  }

  test.each(["TypeScript", "Python", "Go"])("the released %s driver passes the released cases", async (language) => {
    const inPython = (path: string): string => join(checkout.root, "clients/python", path);
    const driver =
      language === "Python"
        ? ["env", `PYTHONPATH=${inPython("src")}`, checkout.python, inPython("driver/main.py")]
        : await DRIVERS[language](folderForTest(), checkout.root);
    const outcomes = await runReleasedSuite("--client", driver.map(shellQuote).join(" "));
    expectOnlyDifferences(outcomes, []);
    const notRun = outcomes.results.filter(({ verdict }) => verdict === "unsupported" || verdict === "skipped");
    expect(notRun.map(({ name }) => name)).toEqual(process.getuid() === 0 ? [] : ["client/exec/user"]);
  });

  test("the released manual's TypeScript examples work", async () => {
    expectOnlyDifferences(await runReleasedTests(checkout, MANUAL_TESTS), []);
  });

  test("the released manual's Python examples work", async () => {
    const pytest = [checkout.python, "-m", "pytest", "-q", "tests/test_manual.py", "tests/test_wheel.py"];
    expect(await expectSuccess(pytest, "clients/python")).toContain("2 passed");
  });

  test("the released manual's Go examples work", async () => {
    const examples = "^(TestANewModuleRunsTheReadmesExample|TestTheManualsExamplesPrintWhatTheirCommentsSay)$";
    const goTest = ["go", "test", "-count=1", "-vet=off", "-v", "-run", examples, "."];
    expect((await expectSuccess(goTest, "clients/go", await provideGo())).match(/^--- PASS/gm)).toHaveLength(2);
  });

  test("the released tests of the CLI pass", async () => {
    expectOnlyDifferences(await runReleasedTests(checkout, CLI_TESTS), isAllNew ? CLI_DIFFERENCES : []);
  });

  if (isAllNew) {
    test("the released manual's curl, grpcurl and buf examples work", async () => {
      expectOnlyDifferences(await runReleasedTests(checkout, CURL_TESTS), CURL_DIFFERENCES);
    });

    test("the released tests of the MCP server pass", async () => {
      expectOnlyDifferences(await runReleasedTests(checkout, MCP_TESTS), MCP_DIFFERENCES);
    });

    test("the released tests of the gateway's routes pass, with its manual's example", async () => {
      expectOnlyDifferences(await runReleasedTests(checkout, GATEWAY_TESTS), GATEWAY_DIFFERENCES);
    });
  }
});
