import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { GuestCounts, GuestRecord } from "../api.ts";
import { moveAmongLinks } from "../arrow-keys.ts";
import { linkTo } from "../route.ts";
import { count } from "../wording.ts";
import { Stats } from "./stats.tsx";

interface Props {
  guests: GuestRecord[];
  counts: GuestCounts[];
  chosen: string;
  onChoice(): void;
}

interface Entry {
  name: string;
  state: GuestRecord["state"] | "removed";
  running: number;
  failed: number;
}

const ORDERS: Record<string, (one: Entry, other: Entry) => number> = {
  Name: () => 0,
  Failed: (one, other) => other.failed - one.failed,
  Running: (one, other) => other.running - one.running,
  Down: (one, other) => Number(other.state === "down") - Number(one.state === "down"),
};
const { compare } = new Intl.Collator("en", { numeric: true });

/** Every guest with what runs and what has failed in it. A removed one is listed while its executions are kept. */
export function GuestList({ guests, counts, chosen, onChoice }: Props): VNode {
  const [wanted, setWanted] = useState("");
  const [order, setOrder] = useState("Name");
  const entries = entriesOf(guests, counts)
    .filter(({ name }) => name.toLowerCase().includes(wanted.trim().toLowerCase()))
    .sort((one, other) => ORDERS[order]?.(one, other) || compare(one.name, other.name));
  const total = (outcome: "running" | "failed"): number => counts.reduce((sum, each) => sum + each[outcome], 0);
  const tabStop = entries.some(({ name }) => name === chosen) ? chosen : "";
  const linkProps = (guest: string) => ({
    ...{ href: linkTo({ guest, before: "", exec: "" }), onClick: onChoice },
    ...{ tabIndex: guest === tabStop ? 0 : -1, "aria-current": guest === chosen },
  });
  const chosenGuest = guests.find(({ name }) => name === chosen);
  return (
    <nav class="guests" aria-label="Guests">
      <h2>
        Guests
        <span>
          {guests.filter(({ state }) => state === "up").length} of {guests.length} up
        </span>
      </h2>
      <div class="toolbar">
        <input
          type="search"
          aria-label="Find a guest"
          placeholder="Find a guest"
          onInput={(event) => setWanted(event.currentTarget.value)}
        />
        <select aria-label="Order of guests" onChange={(event) => setOrder(event.currentTarget.value)}>
          {Object.keys(ORDERS).map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </div>
      <ul class="rows" onKeyDown={moveAmongLinks}>
        <li>
          <a {...linkProps("")}>
            <strong>All guests</strong>
            <Tally running={total("running")} failed={total("failed")} />
          </a>
        </li>
        {entries.map(({ name, state, ...tally }) => (
          <li key={name}>
            <a {...linkProps(name)} title={name}>
              <span class={`dot ${state}`} />
              <strong>{name}</strong> <span class={state === "up" ? "unseen" : `faint ${state}`}>{state}</span>
              <Tally {...tally} />
            </a>
          </li>
        ))}
      </ul>
      {guests.length === 0 && <p class="empty">No guests. Add one with --guest, or POST /v1/guests.</p>}
      {chosenGuest && (
        <section class="guest-facts" aria-label={`About ${chosen}`}>
          <code title={chosenGuest.target}>{chosenGuest.target}</code>
          {chosenGuest.problem && <p class="faint">{chosenGuest.problem}</p>}
          {chosenGuest.state === "up" && chosenGuest.verbs.includes("stats") && <Stats key={chosen} name={chosen} />}
        </section>
      )}
    </nav>
  );
}

function entriesOf(guests: GuestRecord[], counts: GuestCounts[]): Entry[] {
  const entries = new Map<string, Entry>();
  for (const { guest: name, running, failed } of counts) entries.set(name, { name, state: "removed", running, failed });
  for (const { name, state } of guests) entries.set(name, { running: 0, failed: 0, ...entries.get(name), name, state });
  return [...entries.values()];
}

function Tally({ running, failed }: { running: number; failed: number }): VNode {
  return (
    <span class="tally">
      {running > 0 && <span class="running"> {count(running)} running</span>}
      {failed > 0 && <span class="failed"> {count(failed)} failed</span>}
    </span>
  );
}
