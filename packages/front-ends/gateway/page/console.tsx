// The page's frame. A small screen shows one of its three panes at a time: guests, executions, or one execution.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { call, type GuestCounts, type GuestRecord, isRefusal } from "./api.ts";
import { Detail } from "./execs/detail.tsx";
import { Launcher } from "./execs/launcher.tsx";
import { ExecList } from "./execs/list.tsx";
import { GuestList } from "./guests/list.tsx";
import { usePoll } from "./poll.ts";
import { goTo, useRoute } from "./route.ts";
import { Brand } from "./sign-in.tsx";

const POLL_MS = 1500;

async function loadFleet(): Promise<{ guests: GuestRecord[]; counts: GuestCounts[] }> {
  const [{ guests }, { counts }] = await Promise.all([
    call<{ guests: GuestRecord[] }>("GET", "guests"),
    call<{ counts: GuestCounts[] }>("GET", "counts"),
  ]);
  return { guests, counts };
}

export function Console({ leave }: { leave(wrongToken: boolean): void }): VNode {
  const route = useRoute();
  const [showsGuests, setShowsGuests] = useState(false);
  const [changes, setChanges] = useState(0);
  const changed = (): void => setChanges((count) => count + 1);
  const { value: fleet, error } = usePoll(loadFleet, POLL_MS, String(changes));
  useEffect(() => {
    if (isRefusal(error, 401)) leave(true);
  }, [error, leave]);
  useEffect(() => setShowsGuests(false), [route.exec]);

  const upCount = fleet?.guests.filter(({ state }) => state === "up").length;
  const close = (): void => goTo({ exec: "" });
  return (
    <div class="console" data-pane={showsGuests ? "guests" : route.exec ? "detail" : "list"}>
      <header>
        <Brand />
        <button
          type="button"
          class="small-only"
          aria-expanded={showsGuests}
          onClick={() => setShowsGuests(!showsGuests)}
        >
          Guests <span class="faint">{fleet && `${upCount}/${fleet.guests.length} up`}</span>
        </button>
        <button type="button" onClick={() => leave(false)}>
          Sign out
        </button>
      </header>
      {error && (
        <p class="outage" role="alert">
          {error.message} What is shown may be out of date. Trying again.
        </p>
      )}
      {fleet && (
        <>
          <GuestList {...fleet} chosen={route.guest} onChoice={() => setShowsGuests(false)} />
          <main>
            <Launcher guests={fleet.guests} shownGuest={route.guest} changed={changed} />
            <ExecList {...fleet} route={route} changes={changes} />
            {route.exec && <Detail key={route.exec} id={route.exec} guests={fleet.guests} {...{ changed, close }} />}
          </main>
        </>
      )}
    </div>
  );
}
