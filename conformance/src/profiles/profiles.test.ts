import { readFileSync } from "node:fs";
import { startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startProxy } from "../broken/proxy.ts";
import { formatHtml, formatJunit, formatScorecard, formatSummary, runConformance } from "../index.ts";
import { ONESHOT_RULES } from "./oneshot.ts";
import { startOneshotProxy } from "./oneshot-proxy.ts";
import { PROFILES } from "./profiles.ts";

const specification = readFileSync(new URL("../../../docs/specification.md", import.meta.url), "utf8");

/** The cells of the table whose heading row begins with `head`. */
function table(head: string): string[][] {
  const text = specification.slice(specification.indexOf(`\n| ${head} |`) + 1).split("\n\n")[0];
  return text
    .trim()
    .split("\n")
    .slice(2)
    .map((row) => row.slice(2, -2).split(" | "));
}
const names = (cell: string): string[] => [...cell.matchAll(/`(.+?)`/g)].map(([, name]) => name);

test("the profiles are those of the specification", () => {
  const units = { KiB: 2 ** 10, MiB: 2 ** 20, s: 1000, min: 60_000, h: 3_600_000 };
  const limitsOf = (profile: string) =>
    table("Limit | At least")
      .filter(([, , from]) => names(from)[0] === profile)
      .map(([limit, least]) => {
        const [digits, unit] = least.replaceAll(",", "").split(" ");
        return [
          names(limit)[0].replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
          Number(digits) * (units[unit] ?? 1),
        ];
      });
  const stated = table("Profile").map(([name, , capabilities], index, rows) => ({
    name: names(name)[0],
    includes: index > 0 ? names(rows[index - 1][0])[0] : undefined,
    capabilities: names(capabilities.replace(", or `exec`", "")),
    limits: Object.fromEntries(limitsOf(names(name)[0])),
  }));
  expect(PROFILES).toEqual(stated);
});

test("the rules for oneshot are those of the specification", () => {
  const stated = table("Subject | Rules for `oneshot`")
    .flatMap(([, rules]) => rules.split(", "))
    .flatMap((range) => {
      const [[section, first], [, last] = [0, first]] = range.split(" to ").map((rule) => rule.split(".").map(Number));
      return Array.from({ length: last - first + 1 }, (_, index) => `${section}.${first + index}`);
    });
  expect([...ONESHOT_RULES].sort()).toEqual(stated.sort());
});

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

const named = (name, run = async (_t) => {}, more = {}) => ({ name, rules: ["1.1"], run, ...more });
const good = named("a/good");
const bad = named("a/bad", async (t) => t.fail("it", "this", "that"));

async function through(start, options) {
  const proxy = await start;
  onTestFinished(() => proxy.close());
  return runConformance({ backend: { target: proxy.target }, suite: [good], ...options });
}

/**
 * Runs the suite on a backend whose Info declares what the profile resumable/1 needs. `change` can then edit that Info.
 */
function judge(options = {}, change = (_info) => {}) {
  const info = (answer) => {
    answer.capabilities = ["exec", "attach", "confirm", "detach", "records", "resume"];
    change(answer);
  };
  return through(startProxy(agent.target, { info }), options);
}

test("every report names the profile, and what keeps the backend from the next", async () => {
  const report = await judge({ profile: "core" });
  expect(report).toMatchObject({
    ok: true,
    profile: { reached: "resumable/1", wanted: { name: "core/1" }, caveats: [] },
  });
  for (const text of [formatSummary(report), formatJunit(report), formatScorecard([report]), formatHtml(report)]) {
    expect(text).toMatch(/Profile reached: resumable\/1.*What keeps it from full\/1.*does not declare bytes, names,/s);
  }
});

test("a profile that is asked for needs its capabilities and limits, and those of the profiles below it", async () => {
  const report = await judge({ profile: "resumable/1" }, (info) => {
    info.capabilities = info.capabilities.filter((name) => name !== "confirm");
    Object.assign(info.limits, { maxStreams: 99, maxRunning: 16 });
  });
  expect(report).toMatchObject({ ok: false, counts: { passed: 1 }, profile: { reached: "exec/1" } });
  const obstacles = ["It does not declare confirm.", "Its max_streams is 99, and must be at least 100."];
  expect(report.profile.wanted.obstacles).toEqual(obstacles);
  expect(formatJunit(report)).toMatch(/failures="1".*name="profile\/resumable\/1" time="0"><failure/s);
  await expect(judge({ profile: "core/9" })).rejects.toThrow(/no profile "core\/9": choose from exec\/1, core\/1/);
});

test.concurrent.for([
  [{ suite: [good, bad] }, "1 case failed: a/bad."],
  [{ suite: [good, bad], knownFailures: ["a/bad"] }, "1 case failed, as was known: a/bad."],
  [
    { suite: [named("a/untidy", async (t) => t.defer(() => Promise.reject(new Error("no"))))] },
    "1 case could not be judged: a/untidy.",
  ],
  [{ suite: [good, bad], skip: ["a/bad"] }, "1 case did not run, for the selection was partial: a/bad."],
  [{ suite: [good, bad], cases: [good, named("a/bad")] }, "1 case did not run, for the selection was partial: a/bad."],
])("no profile is claimed after: %# ", async ([options, obstacle], { expect }) => {
  const { ok, profile } = await runConformance({ backend: { target: agent.target }, profile: "exec", ...options });
  expect({ ok, ...profile }).toMatchObject({
    ok: false,
    reached: null,
    next: { name: "exec/1", obstacles: [obstacle] },
  });
});

test("a claim says what was not checked, and needs no case that does not bind the backend", async () => {
  const suite = [
    { ...bad, name: "a/alone", exclusive: true },
    { ...bad, name: "a/slow", slow: true },
    { ...bad, name: "a/undeclared", needs: ["files"], exclusive: true },
    { ...bad, name: "a/skipped", needs: ["files"] },
    named("a/no-perl", async (t) => t.unsupported("the guest has no perl")),
  ];
  expect((await judge({ suite, skip: ["a/skipped"] })).profile).toMatchObject({
    reached: "resumable/1",
    caveats: [
      "1 case did not run without --exclusive: a/alone.",
      "1 case did not run without --slow: a/slow.",
      "1 case could not be tried with this guest or set-up: a/no-perl.",
    ],
  });
});

test("a claim says that an early revision has spared the backend some cases", async () => {
  const suite = [
    { ...bad, revision: 3 },
    { ...bad, name: "a/undeclared", needs: ["files"], revision: 3 },
  ];
  const { profile } = await judge({ suite }, (info) => Object.assign(info, { protocolRevision: 2 }));
  expect(profile.caveats).toEqual(["1 case did not run, for the backend declares only revision 2: a/bad."]);
});

test("a backend with Exec alone is also judged by the other capabilities that it declares", async () => {
  const suite = [
    { ...bad, name: "a/user", rules: ["13.1"], needs: ["user"] },
    { ...bad, name: "a/script", rules: ["3.10"], needs: ["script"] },
    named("a/stats", (t) => t.system.stats({}), { rules: ["19.1"], needs: ["stats"] }),
  ];
  const report = await judge({ suite }, (info) => Object.assign(info, { capabilities: ["oneshot", "user", "stats"] }));
  expect(report.results.map(({ verdict }) => verdict)).toEqual(["failed", "unsupported", "passed"]);
  expect(report.profile.reached).toBe(null);
});

test("a tool that does not speak the protocol reaches no profile", async () => {
  const report = await runConformance({ backend: { via: "env" }, suite: [good], profile: "exec" });
  expect(report).toMatchObject({ ok: false, profile: { reached: null, declared: null } });
});

test("a backend with Exec alone is judged by its own rules, with no other call", async () => {
  const suite = [
    named("a/exec", async (t) => t.equal("stdout", await t.run("echo hi"), "hi\n")),
    named("a/clean-up", async (t) => t.defer(() => t.process.cancel({ id: t.id() }))),
    { ...bad, name: "a/other-rule", rules: ["8.1", "8.5"] },
    named("a/spawn", (t) => t.spawn(t.sh(":"))),
    named("a/swallows", (t) => t.process.get({ id: t.id() }).catch(() => t.fail("Get", "an answer", "an error"))),
  ];
  const report = await through(startOneshotProxy(agent.target), { suite, profile: "exec", trace: true });
  expect(report.results.map(({ verdict, reason }) => reason ?? verdict)).toEqual([
    "passed",
    "passed",
    'declares "oneshot", so rule 8.5 does not bind it',
    'declares "oneshot", and the case calls Stream',
    'declares "oneshot", and the case calls Get',
  ]);
  expect(report).toMatchObject({
    ok: true,
    profile: { reached: "exec/1", next: { obstacles: ["It does not declare exec."] } },
  });
  const methods = report.results.flatMap(({ trace = [] }) =>
    trace.flatMap((line) => /#\d+ (\w+)/.exec(line)?.[1] ?? []),
  );
  expect(new Set(methods)).toEqual(new Set(["Info", "Exec"]));
});
