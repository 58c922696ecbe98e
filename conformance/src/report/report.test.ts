import { expect, test } from "vitest";
import { formatHtml, formatJunit, formatScorecard, formatSummary, parseKnownFailures } from "../index.ts";
import { countVerdicts } from "../run/results.ts";
import { publicationOf } from "./publication.ts";

const hostile = '</x>"&|\n\x1b[2J![a](b)';

function report(subject, verdicts) {
  const failure = { what: "stdout", wanted: "'a'", actual: hostile };
  const results = Object.entries(verdicts).map(([name, verdict]) => ({
    ...{ name, verdict, rules: ["8.1"], durationMs: 1500, reason: "why" },
    ...(verdict === "failed" && {
      failure,
      evidence: { request: hostile, answer: "none yet" },
      ruleTexts: { 8.1: "Every `byte`." },
      rerun: `again ${name}`,
    }),
  }));
  return {
    subject,
    results,
    counts: countVerdicts(results),
    durationMs: 2000,
    startedAt: "2027-01-02T03:04:05Z",
    sections: { 8: "Output" },
  };
}

const mixed = report(hostile, { "a/1": "passed", "a/2": "failed", "b/1": "unsupported", "b/2": "broken" });

test("JUnit tells failures, errors and skips apart, and keeps a guest's text as text", () => {
  const xml = formatJunit(mixed);
  expect(xml).toContain('tests="4" failures="1" errors="1" skipped="1" time="2"');
  expect(xml).toContain('<testcase classname="a" name="a/1" time="1.5"/>');
  expect(xml).toContain("actual: &#60;/x&#62;&#34;&#38;|\n\ufffd[2J");
  expect(xml.match(/<(failure|error|skipped|\/x)\b/g)).toEqual(["<failure", "<skipped", "<error"]);
});

test("a scorecard has the areas that several tools can express, and the cases that one of them fails", () => {
  const page = formatScorecard([mixed, report("other", { "a/1": "unsupported", "a/2": "passed" })]);
  expect(page).toContain("| a | 1 passed, 1 **failed** | 1 passed, 1 unsupported |");
  expect(page).toContain("| `a/2` | 8.1 | **failed** | passed |");
  expect(page).toContain("| 1 more | 1 unsupported, 1 broken |  |");
  expect(page).not.toContain("`a/1`");
  expect(page).toContain(String.raw`| \</x\>"\&\|  \[2J!\[a\](b) |`);
});

test("a page keeps a backend's text as text", () => {
  const page = formatHtml(mixed);
  expect(page).not.toContain("</x>");
  expect(page).toContain("<h1>&#60;/x&#62;&#34;&#38;|");
  expect(page).toContain("<b>Rule 8.1</b> Every <code>byte</code>.");
  expect(page).toMatch(/2027-01-02 03:04 UTC.*8\. Output.*1 passed, 1 failed, 1 unsupported, 1 broken/s);
});

test.each([
  [{ target: "hvsock:/srv/alice/v.sock:52" }, "no such socket /srv/alice/v.sock"],
  [{ target: "https://alice.example:8443/guests/a" }, "cannot connect to alice.example:8443"],
  [{ qga: "/srv/alice/qga.sock" }, "ENOENT '/srv/alice/qga.sock'"],
  [{ viaShell: "/opt/alice/ssh -i /srv/alice/key vm" }, "ssh: cannot read /srv/alice/key"],
  [{ via: "PASSWORD=alice box" }, "no"],
])("a page says nothing of the host: %j", (backend, actual) => {
  const subject = backend.via ?? backend.viaShell ?? "agent 1";
  const results = [{ ...mixed.results[1], failure: { what: "it", wanted: "this", actual }, rerun: "again /srv/alice" }];
  expect(formatHtml({ ...mixed, subject, results, publication: publicationOf(subject, { backend }) })).not.toContain(
    "alice",
  );
});

test("the summary has each failure's rerun, then the counts", () => {
  expect(formatSummary(mixed)).toMatch(/^failed: a\/2\n {2}stdout\n {2}wanted: 'a'\n.*rerun: {2}again a\/2\n/s);
  expect(formatSummary(mixed)).toMatch(/\n1 passed, 1 failed, 1 unsupported, 1 broken in 2.0 s$/);
});

test("a known-failures file may have comments, CRLF and a byte-order mark", () => {
  expect(parseKnownFailures("\ufeffa/1\r\n# note\r\n\r\n b/* # why\r\nc")).toEqual(["a/1", "b/*", "c"]);
});
