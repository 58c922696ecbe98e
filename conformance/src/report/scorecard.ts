import { type CaseResult, countVerdicts, type Report } from "../run/results.ts";

/** Markdown for one report, or for several side by side. Headings begin at the second level. */
export function formatScorecard(reports: Report[]): string {
  const subjects = reports.map(({ subject }) => plain(subject));
  const names = [...new Set(reports.flatMap(({ results }) => results.map(({ name }) => name)))];
  const areas = [...new Set(names.map(areaOf))];
  const tallies = (belongs: (result: CaseResult) => boolean): string[] =>
    reports.map(({ results }) => tally(results.filter(belongs)));
  const verdicts = (name: string): string[] =>
    reports.map(({ results }) => results.find((result) => result.name === name)?.verdict ?? "not run");
  const failures = reports.flatMap(({ subject, results }) =>
    results.flatMap(({ name, failure }) =>
      failure ? [[subject, name, `${failure.what}: ${failure.wanted}`, failure.actual].map(plain)] : [],
    ),
  );
  // Beside other tools, a case that only one can express would be one more row that says so.
  const comparable = (name: string): boolean =>
    reports.length === 1 ||
    verdicts(name).filter((verdict) => !["unsupported", "skipped"].includes(verdict)).length > 1;
  const sections = [
    "## By area",
    table(
      ["Area", ...subjects],
      [
        ...areas.map((area) => [area, ...tallies(({ name }) => areaOf(name) === area)]),
        ["**all**", ...tallies(() => true)],
      ],
    ),
    ...(failures.length > 0 ? ["## Failures", table(["Tool", "Case", "Wanted", "Actual"], failures)] : []),
    reports.length === 1 ? "## Cases" : "## Cases that more than one tool can express",
    table(
      ["Case", ...subjects],
      names.filter(comparable).map((name) => [`\`${name}\``, ...verdicts(name).map(emphasise)]),
    ),
  ];
  return `${sections.join("\n\n")}\n`;
}

function areaOf(name: string): string {
  return name.slice(0, name.lastIndexOf("/"));
}

function tally(results: CaseResult[]): string {
  const counts = Object.entries(countVerdicts(results)).filter(([, count]) => count > 0);
  return counts.map(([verdict, count]) => `${count} ${emphasise(verdict)}`).join(", ");
}

function emphasise(verdict: string): string {
  return verdict === "failed" ? "**failed**" : verdict;
}

function table(head: string[], rows: string[][]): string {
  return [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** Text from a guest, as one cell that Markdown only displays. */
function plain(text: string): string {
  return text.replace(/\p{Cc}/gu, " ").replace(/[\\`*_[\]<>|&~$]/g, "\\$&");
}
