// Draws a log's lines. Output is only ever set as text.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Line, LinePage } from "../api.ts";
import { cssColor } from "../palette.ts";
import { size } from "../wording.ts";

/** `wanted` is the text to highlight, and `found` is the sequence of the line with the current match. */
export function Lines({ page, wanted, found }: { page: LinePage; wanted: string; found?: number }): VNode {
  const draw = (line: Line): VNode => (
    <div key={line.sequence} data-sequence={line.sequence} class={line.sequence === found ? "found" : undefined}>
      {line.missingBytes ? <span class="gap">[{size(line.missingBytes)} no longer kept]</span> : spansOf(line, wanted)}
      {"\n"}
    </div>
  );
  return useMemo(() => <div>{page.lines.map(draw)}</div>, [page, wanted, found]);
}

/** Renders a line's spans with the matches highlighted. A match may cover several spans. */
function spansOf({ spans }: Line, wanted: string): VNode[] {
  const matches = matchesIn(spans.map(({ text }) => text).join(""), wanted);
  let offset = 0;
  return spans.map(({ text, stream, color, background, inverse, ...emphasis }) => {
    const parts: (string | VNode)[] = [];
    let at = 0;
    for (const match of matches) {
      const [start, end] = [Math.max(match.start - offset, 0), Math.min(match.end - offset, text.length)];
      if (start >= end) continue;
      parts.push(text.slice(at, start), <mark>{text.slice(start, end)}</mark>);
      at = end;
    }
    offset += text.length;
    const [ink, ground] = [cssColor(color), cssColor(background)];
    const style = inverse
      ? { color: ground ?? "var(--well)", background: ink ?? "var(--well-text)" }
      : { color: ink, background: ground };
    return (
      <span key={offset} class={[stream, ...Object.keys(emphasis)].join(" ")} style={style}>
        {parts}
        {text.slice(at)}
      </span>
    );
  });
}

function matchesIn(text: string, wanted: string): { start: number; end: number }[] {
  if (!wanted) return [];
  const pattern = new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu");
  return [...text.matchAll(pattern)].map(({ index, 0: match }) => ({ start: index, end: index + match.length }));
}
