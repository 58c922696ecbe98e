import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { OUTCOMES, type Outcome } from "../../src/execs/outcome.ts";
import type { GuestCounts } from "../api.ts";
import { goTo, linkTo, type Route } from "../route.ts";
import { count } from "../wording.ts";

const TYPING_PAUSE_MS = 250;

export function Filters({ route, counts }: { route: Route; counts: GuestCounts[] }): VNode {
  const input = useRef<HTMLInputElement>(null);
  const pause = useRef<ReturnType<typeof setTimeout> | undefined>(undefined);
  useEffect(() => {
    if (input.current && pause.current === undefined) input.current.value = route.command;
  }, [route.command]);
  const search = (command: string): void => {
    clearTimeout(pause.current);
    pause.current = setTimeout(() => {
      pause.current = undefined;
      goTo({ command, before: "" }, { replace: route.command !== "" });
    }, TYPING_PAUSE_MS);
  };
  const shown = counts.filter(({ guest }) => guest === (route.guest || guest));
  const total = (outcomes: readonly Outcome[]): number =>
    shown.flatMap((each) => outcomes.map((outcome) => each[outcome])).reduce((sum, part) => sum + part, 0);
  return (
    <div class="toolbar filters">
      <nav class="tabs" aria-label="Outcome">
        {(["", ...OUTCOMES] as const).map((outcome) => (
          <a key={outcome} href={linkTo({ outcome, before: "" })} aria-current={outcome === route.outcome}>
            {outcome || "all"} <span class={outcome}>{count(total(outcome ? [outcome] : OUTCOMES))}</span>
          </a>
        ))}
      </nav>
      <input
        ref={input}
        type="search"
        aria-label="Find executions"
        placeholder={`Find a command in ${route.guest || "all guests"}`}
        maxLength={1000}
        autocapitalize="off"
        onInput={(event) => search(event.currentTarget.value)}
      />
    </div>
  );
}
