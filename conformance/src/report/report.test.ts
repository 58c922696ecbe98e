import { expect, test } from "vitest";
import { formatJunit, formatScorecard, formatSummary, parseKnownFailures } from "../index.ts";
import { countVerdicts } from "../run/results.ts";

const hostile = '</x>"&|\n\x1b[2J![a](b)';

function report(subject, verdicts) {
  const failure = { what: "stdout", wanted: "'a'", actual: hostile };
  const results = Object.entries(verdicts).map(([name, verdict]) => ({
    ...{ name, verdict, rules: ["8.1"], durationMs: 1500, reason: "why" },
    ...(verdict === "failed" && { failure, rerun: `again ${name}` }),
  }));
  return { subject, results, counts: countVerdicts(results), durationMs: 2000 };
}

const mixed = report(hostile, { "a/1": "passed", "a/2": "failed", "b/1": "unsupported", "b/2": "broken" });

test("JUnit tells failures, errors and skips apart, and keeps a guest's text as text", () => {
  const xml = formatJunit(mixed);
  expect(xml).toContain('tests="4" failures="1" errors="1" skipped="1" time="2"');
  expect(xml).toContain('<testcase classname="a" name="a/1" time="1.5"/>');
  expect(xml).toContain("actual: &#60;/x&#62;&#34;&#38;|\n\ufffd[2J");
  expect(xml.match(/<(failure|error|skipped|\/x)\b/g)).toEqual(["<failure", "<skipped", "<error"]);
});

test("a scorecard compares the cases that several tools can express", () => {
  const page = formatScorecard([mixed, report("other", { "a/1": "unsupported", "a/2": "passed" })]);
  expect(page).toContain("| a | 1 passed, 1 **failed** | 1 passed, 1 unsupported |");
  expect(page).toContain("| `a/2` | **failed** | passed |");
  expect(page).not.toContain("`a/1`");
  expect(page).toContain(String.raw`| \</x\>"\&\|  \[2J!\[a\](b) |`);
});

test("the summary has each failure's rerun, then the counts", () => {
  expect(formatSummary(mixed)).toMatch(/^failed: a\/2\n {2}stdout\n {2}wanted: 'a'\n.*rerun: {2}again a\/2\n/s);
  expect(formatSummary(mixed)).toMatch(/\n1 passed, 1 failed, 1 unsupported, 1 broken in 2.0 s$/);
});

test("a known-failures file may have comments, CRLF and a byte-order mark", () => {
  expect(parseKnownFailures("\ufeffa/1\r\n# note\r\n\r\n b/* # why\r\nc")).toEqual(["a/1", "b/*", "c"]);
});
