import { type CaseResult, countVerdicts, type Report } from "../run/results.ts";
import { factsOf, verdictOf, withoutLinks } from "./detail.ts";
import { describeProfileResult } from "./profile.ts";

/** Markdown for one report in full, or for several side by side in short. Headings begin at the second level. */
export function formatScorecard(reports: Report[]): string {
  const [only] = reports;
  return `${(only && reports.length === 1 ? inFull(only) : sideBySide(reports)).join("\n\n")}\n`;
}

function inFull(report: Report): string[] {
  const { results, profile, subject } = report;
  const failures = results.filter(({ failure }) => failure);
  const profileResult = (profile ? describeProfileResult(profile) : []).flatMap(({ title, items }) =>
    items.length > 0 ? [`${title}:`, items.map((item) => `- ${plain(item)}`).join("\n")] : [`**${title}**`],
  );
  return [
    ...profileResult,
    "## By area",
    byArea(
      [report],
      areasOf(results).map((area) => [area, (result) => areaOf(result) === area]),
    ),
    ...(failures.length > 0 ? ["## Failures", ...failures.flatMap(failureInFull)] : []),
    "## Cases",
    table(
      ["Case", plain(subject)],
      results.map((result) => [`\`${result.name}\``, emphasise(verdictOf(result))]),
    ),
  ];
}

function failureInFull(result: CaseResult): string[] {
  const rules = Object.entries(result.ruleTexts ?? {});
  return [
    `### \`${result.name}\``,
    `${emphasise(verdictOf(result))}: ${plain(result.failure?.what ?? "")}`,
    factsOf(result)
      .map(([label, text]) => `- ${label}: ${plain(text)}`)
      .join("\n"),
    ...rules.map(([number, text]) => `**${number}** ${withoutLinks(text)}`.replace(/^/gm, "> ")),
  ];
}

/**
 * Compares several reports. The areas in which at most one tool was judged have nothing to compare, so they share one
 * row.
 */
function sideBySide(reports: Report[]): string[] {
  const all = reports.flatMap(({ results }) => results);
  const judges = ({ results }: Report, area: string): boolean =>
    results.some((result) => areaOf(result) === area && !["unsupported", "skipped"].includes(result.verdict));
  const shared = areasOf(all).filter((area) => reports.filter((report) => judges(report, area)).length > 1);
  const rows = shared.map((area): Row => [area, (result) => areaOf(result) === area]);
  const others = areasOf(all).length - shared.length;
  if (others > 0) rows.push([`${others} more`, (result) => !shared.includes(areaOf(result))]);
  const profiles = reports.map(({ subject, profile }) => [
    plain(subject),
    profile?.reached ? `\`${profile.reached}\`` : "none",
    plain([...(profile?.next?.obstacles ?? []), ...(profile?.caveats ?? [])].join(" ")),
  ]);
  const failing = new Map(all.filter(({ failure }) => failure).map(({ name, rules }) => [name, rules]));
  const failures = [...failing].map(([name, rules]) => [
    `\`${name}\``,
    rules.join(", "),
    ...reports.map(({ results }) => emphasise(results.find((result) => result.name === name)?.verdict ?? "not run")),
  ]);
  const subjects = reports.map(({ subject }) => plain(subject));
  return [
    "## Profiles",
    table(["Tool", "Reached", "What is missing, or was not checked"], profiles),
    "## By area",
    byArea(reports, rows),
    ...(failures.length > 0 ? ["## Failures", table(["Case", "Rules", ...subjects], failures)] : []),
  ];
}

type Row = [title: string, belongs: (result: CaseResult) => boolean];

function byArea(reports: Report[], rows: Row[]): string {
  const withTotal: Row[] = [...rows, ["**all**", () => true]];
  return table(
    ["Area", ...reports.map(({ subject }) => plain(subject))],
    withTotal.map(([title, belongs]) => [title, ...reports.map(({ results }) => tally(results.filter(belongs)))]),
  );
}

function areasOf(results: CaseResult[]): string[] {
  return [...new Set(results.map(areaOf))];
}

function areaOf({ name }: CaseResult): string {
  return name.slice(0, name.lastIndexOf("/"));
}

function tally(results: CaseResult[]): string {
  const counts = Object.entries(countVerdicts(results)).filter(([, count]) => count > 0);
  return counts.map(([verdict, count]) => `${count} ${emphasise(verdict)}`).join(", ");
}

function emphasise(verdict: string): string {
  return verdict.startsWith("failed") ? `**${verdict}**` : verdict;
}

function table(head: string[], rows: string[][]): string {
  return [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** Escapes text from a guest, so that it stays in one table cell and Markdown shows it literally. */
function plain(text: string): string {
  return text.replace(/\p{Cc}/gu, " ").replace(/[\\`*_[\]<>|&~$]/g, "\\$&");
}
