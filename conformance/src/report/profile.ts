import type { Goal, Standing } from "../profiles/standing.ts";

export interface Paragraph {
  title: string;
  items: string[];
}

/** What every kind of report says of the profile. The first title is the claim itself. */
export function describeStanding({ reached, declared, next, wanted, caveats }: Standing): Paragraph[] {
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

export function formatStanding(standing: Standing): string {
  return describeStanding(standing)
    .flatMap(({ title, items }) => [items.length > 0 ? `${title}:` : title, ...items.map((item) => `  ${item}`)])
    .join("\n");
}
