import type { Goal, ProfileResult } from "../run/results.ts";

export interface Paragraph {
  title: string;
  items: string[];
}

/** The paragraphs about the profile that all report formats share. The first title states which profile was reached. */
export function describeProfileResult({ reached, declared, next, wanted, caveats }: ProfileResult): Paragraph[] {
  const claim = reached
    ? `Profile reached: ${reached}`
    : `Profile reached: none${declared ? ` (it declares ${declared})` : ""}`;
  const missed = (goal: Goal | undefined, role: string): Paragraph[] =>
    goal?.obstacles.length ? [{ title: `What keeps it from ${goal.name}${role}`, items: goal.obstacles }] : [];
  // The obstacles to a higher profile include those to the next.
  const wantedMissed = missed(wanted, ", which was asked for");
  return [
    { title: claim, items: [] },
    ...(wantedMissed.length > 0 ? wantedMissed : missed(next, "")),
    ...(caveats.length > 0 ? [{ title: "Not checked in this run", items: caveats }] : []),
  ];
}

export function formatProfileResult(profileResult: ProfileResult): string {
  return describeProfileResult(profileResult)
    .flatMap(({ title, items }) => [items.length > 0 ? `${title}:` : title, ...items.map((item) => `  ${item}`)])
    .join("\n");
}
