import type { Figure, Result, Verdict } from "../measure.ts";
import { numberText, type Report } from "./report.ts";

export function asText(result: Result): string {
  const figures = result.figures.map(
    (figure) =>
      `  ${figure.contender.padEnd(36)}${numberText(figure.median).padStart(8)} ${result.unit}  (${spread(figure)})`,
  );
  const verdicts = result.verdicts.map(
    (verdict) => `  ${verdict.met ? "met   " : "MISSED"} ${verdict.of}: ${comparison(verdict, result)}`,
  );
  return [`${result.name}: ${result.title}`, ...figures, ...verdicts, ""].join("\n");
}

export function asMarkdown({ machine, results }: Report): string {
  const rows = results.flatMap((result) =>
    result.figures.map((figure, index) => [
      index === 0 ? `**${result.title}** (\`${result.name}\`)` : "",
      figure.contender,
      `${numberText(figure.median)} ${result.unit}`,
      spread(figure),
      result.verdicts
        .filter((verdict) => verdict.of === figure.contender)
        .map((verdict) => `${verdict.met ? "met" : "**missed**"}: ${comparison(verdict, result)}`)
        .join("<br>"),
    ]),
  );
  const head = [line(["Work", "Contender", "Median", "Range", "Target"]), "|---|---|--:|--:|---|"];
  return [`Measured on ${machine}.`, "", ...head, ...rows.map(line)].join("\n");
}

/** The README's table: each charted workload that OpenSSH takes part in. */
export function asHeadlines({ results }: Report): string {
  const columns = ["guestwire", "OpenSSH", "sandboxd", "qemu-guest-agent"];
  const rows = results
    .filter(({ charted, figures }) => charted && figures.some(({ contender }) => contender === "OpenSSH"))
    .map(({ title, unit, figures }) => [
      title,
      ...columns
        .map((name) => figures.find(({ contender }) => contender === name))
        .map((figure) => (figure ? `${numberText(figure.median)} ${unit}` : "")),
    ]);
  return [line(["", ...columns]), `|---|${"--:|".repeat(columns.length)}`, ...rows.map(line)].join("\n");
}

function line(cells: string[]): string {
  return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
}

function spread({ rounds }: Figure): string {
  if (rounds.length === 1) return "one round";
  return `${numberText(Math.min(...rounds))} to ${numberText(Math.max(...rounds))}`;
}

function comparison({ measured, by, against, atMost, atLeast }: Verdict, { unit }: Result): string {
  const bound = atMost === undefined ? `at least ${numberText(atLeast ?? 0)}` : `at most ${numberText(atMost)}`;
  if (against === undefined) return `${bound} ${unit}`;
  const relation = by === "difference" ? `${numberText(measured)} ${unit} over` : `${measured.toFixed(2)} ×`;
  return `${relation} ${against} (${bound})`;
}
