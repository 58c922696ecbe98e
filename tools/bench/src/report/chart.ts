import type { Result } from "../measure.ts";
import { numberText, type Report } from "./report.ts";

const MARGIN = 20;
const PANEL_WIDTH = 450;
const LABEL_WIDTH = 165;
const BAR_WIDTH = 190;
const HEAD_HEIGHT = 42;
const ROW_HEIGHT = 22;
const GAP = 20;
const STYLE = `text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 14px; font-weight: 600 }
.note { fill: #59636e } .label { text-anchor: end } .ours { fill: #0969da } .other { fill: #afb8c1 } path { stroke: #1f2328 }`;

/** A panel of bars for each charted workload, two abreast. Every scale is linear, and starts at zero. */
export function asChart({ results, machine }: Report): string {
  const charted = results.filter((result) => result.charted);
  const panels: string[] = [];
  let top = MARGIN;
  for (let index = 0; index < charted.length; index += 2) {
    const pair = charted.slice(index, index + 2);
    for (const [column, result] of pair.entries()) {
      panels.push(`<g transform="translate(${MARGIN + column * PANEL_WIDTH} ${top})">\n${panel(result)}\n</g>`);
    }
    top += HEAD_HEIGHT + ROW_HEIGHT * Math.max(...pair.map(({ figures }) => figures.length)) + GAP;
  }
  const size = `width="${2 * (MARGIN + PANEL_WIDTH)}" height="${top + MARGIN + 8}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} role="img">`,
    "<title>guestwire beside other ways to run a command</title>",
    `<style>${STYLE}</style>`,
    `<rect ${size} fill="#fff"/>`,
    ...panels,
    text("note", MARGIN, top + 8, `Bars are medians and lines are ranges. ${machine}.`),
    "</svg>\n",
  ].join("\n");
}

function panel({ title, unit, figures }: Result): string {
  const largest = Math.max(...figures.flatMap(({ rounds }) => rounds));
  const width = (value: number): number => Math.round((value / largest) * BAR_WIDTH);
  const rows = figures.flatMap(({ contender, median, rounds }, index) => {
    const y = HEAD_HEIGHT + index * ROW_HEIGHT;
    const [from, to] = [LABEL_WIDTH + width(Math.min(...rounds)), LABEL_WIDTH + width(Math.max(...rounds))];
    const kind = contender.startsWith("guestwire") ? "ours" : "other";
    return [
      text("label", LABEL_WIDTH - 8, y + 12, contender),
      `<rect class="${kind}" x="${LABEL_WIDTH}" y="${y}" width="${width(median)}" height="16"/>`,
      `<path d="M${from} ${y + 8}H${to}"/>`,
      text("value", to + 6, y + 12, numberText(median)),
    ];
  });
  const direction = `${unit}, ${unit.endsWith("/s") ? "more" : "less"} is better`;
  return [text("title", 0, 12, title), text("note", 0, 29, direction), ...rows].join("\n");
}

function text(kind: string, x: number, y: number, content: string): string {
  return `<text class="${kind}" x="${x}" y="${y}">${content.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</text>`;
}
