// Fetches a drawing of a terminal's present screen from the agent.
import type { VM } from "@guestwire/client";
import type { Run } from "./run.ts";

/** Bytes that draw the screen and set its modes on a fresh terminal of this size. Later output begins at `cursor`. */
export interface Screen {
  drawing: Uint8Array;
  cols: number;
  rows: number;
  cursor: number;
}

const DRAWING_WAIT_MS = 20_000;
const LOG_WAIT_MS = 10_000;

/**
 * Returns undefined if the agent cannot draw the screen, or if the screen may show a secret. The caller then replays
 * the stored log, which is masked. A drawing cannot be masked, because a secret in it may be wrapped, scrolled or
 * partly overwritten.
 */
export async function screenOf(run: Run, vm: VM | undefined): Promise<Screen | undefined> {
  if (!run.row.record.terminal || !vm?.info.capabilities.includes("screen") || run.hasHiddenOutput(0)) return undefined;
  const screen = await askForScreen(run, vm).catch(() => undefined);
  if (!screen) return undefined;
  // The drawing may include output that the gateway has not yet searched for secrets, so wait for the log to catch up.
  await run.changes.until(() => run.position >= screen.cursor || run.finished, LOG_WAIT_MS);
  return run.position < screen.cursor || run.hasHiddenOutput(screen.cursor) ? undefined : screen;
}

async function askForScreen({ row }: Run, vm: VM): Promise<Screen | undefined> {
  const signal = AbortSignal.timeout(DRAWING_WAIT_MS);
  const observer = await vm.terminal({ id: row.record.id, instanceId: row.instanceId, readOnly: true, signal });
  try {
    for await (const event of observer.events()) {
      if (event.stream === "gap" || !event.screen) break;
      return { drawing: event.bytes, ...event.screen, cursor: event.cursor };
    }
    return undefined;
  } finally {
    await observer.detach();
  }
}
