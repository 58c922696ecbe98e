import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { call, type ExecRecord, type GuestCounts, type GuestRecord, Refusal } from "../api.ts";
import { moveAmongLinks } from "../arrow-keys.ts";
import { usePoll } from "../poll.ts";
import { goTo, linkTo, type Route } from "../route.ts";
import { commandOf, elapsed, moment } from "../wording.ts";
import { Filters } from "./filters.tsx";
import { State } from "./state.tsx";

const POLL_MS = 1500;
/** How much of a command is put into a row. That is more than fits, and the style sheet adds an ellipsis. */
const ROW_CHARACTERS = 500;

interface Props {
  route: Route;
  guests: GuestRecord[];
  counts: GuestCounts[];
  /** A counter that increases when the user has started, cancelled or deleted an execution. */
  changes: number;
}

export function ExecList({ route, guests, counts, changes }: Props): VNode {
  const { exec: chosen, ...query } = route;
  const queryKey = JSON.stringify(query);
  const load = () => call<{ execs: ExecRecord[]; next: number | null }>("GET", "execs", { query });
  const { value, error, stale, refresh } = usePoll(load, POLL_MS, queryKey);
  useEffect(() => void (changes > 0 && refresh()), [changes]);
  const list = useRef<HTMLUListElement>(null);
  useEffect(() => list.current?.scrollTo(0, 0), [queryKey]);
  // When an execution's view closes, the focus goes back to its row.
  const lastChosen = useRef("");
  useEffect(() => {
    const row = list.current?.querySelector<HTMLElement>(`[data-id="${lastChosen.current}"]`);
    if (!chosen && document.activeElement === document.body) row?.focus();
    lastChosen.current = chosen;
  }, [chosen]);

  /** Maps each page that the Older button led to, to the page that it led from. */
  const newerPages = useRef(new Map<string, string>());
  const showOlder = (): void => {
    const before = String(value?.next);
    newerPages.current.set(before, route.before);
    goTo({ before });
  };
  const newer = newerPages.current.get(route.before);
  // If loading fails after the filter has changed, the previous filter's rows must not stay on show.
  const execs = (stale && error ? undefined : value?.execs) ?? [];
  const tabStop = execs.find(({ id }) => id === chosen) ?? execs[0];
  const filtered = Object.values(query).some(Boolean);
  return (
    <section class="execs panel" aria-label="Executions" aria-busy={stale}>
      <Filters route={route} counts={counts} />
      <div class="row heading" aria-hidden="true">
        {["Status", "Command", "Guest", "Started", "Time"].map((name) => (
          <span key={name}>{name}</span>
        ))}
      </div>
      <ul class="rows" ref={list} onKeyDown={moveAmongLinks}>
        {execs.map((exec) => (
          <li key={exec.id}>
            <a
              class="row"
              href={linkTo({ exec: exec.id })}
              data-id={exec.id}
              tabIndex={exec === tabStop ? 0 : -1}
              aria-current={exec.id === chosen}
            >
              <State exec={exec} guests={guests} />
              <code>
                {exec.terminal && <span class="tag">terminal</span>} {commandOf(exec).slice(0, ROW_CHARACTERS)}
              </code>
              <span class="guest">{exec.guest}</span>
              <time class="faint" dateTime={exec.createdAt} title={new Date(exec.createdAt).toLocaleString()}>
                {moment(exec.createdAt)}
              </time>
              <span class="faint elapsed">{elapsed(exec)}</span>
            </a>
          </li>
        ))}
      </ul>
      {error instanceof Refusal && <p class="empty failed">{error.message}</p>}
      {!stale && execs.length === 0 && <p class="empty">{filtered ? "Nothing matches." : "Nothing has run yet."}</p>}
      {(route.before || value?.next) && (
        <nav class="toolbar pager" aria-label="Pages">
          <span class="faint">{route.before ? "Older executions" : `The newest ${execs.length}`}</span>
          <button type="button" disabled={!route.before} onClick={() => goTo({ before: "" })}>
            Newest
          </button>
          <button type="button" disabled={newer === undefined} onClick={() => goTo({ before: newer })}>
            Newer
          </button>
          <button type="button" disabled={!value?.next} onClick={() => stale || showOlder()}>
            Older
          </button>
        </nav>
      )}
    </section>
  );
}
