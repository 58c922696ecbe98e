// A terminal's present screen, from its agent.
import type { VM } from "@guestwire/client";
import type { Run } from "./run.ts";

/** Bytes that draw the screen and set its modes on a fresh terminal of this size. The log goes on from `cursor`. */
export interface Screen {
  drawing: Uint8Array;
  cols: number;
  rows: number;
  cursor: number;
}

const DRAWING_WAIT_MS = 20_000;
const LOG_WAIT_MS = 10_000;

/**
 * Undefined if the agent cannot draw one, or if it may show a secret. A drawing cannot be masked: a value in it may be
 * wrapped, scrolled or partly overwritten. The caller then replays the stored log, which is masked.
 */
export async function screenOf(run: Run, vm: VM | undefined): Promise<Screen | undefined> {
  if (!run.row.record.terminal || !vm?.info.capabilities.includes("screen") || run.hasHiddenOutput(0)) return undefined;
  const screen = await askForScreen(run, vm).catch(() => undefined);
  if (!screen) return undefined;
  // The screen may be ahead of what the gateway has searched for secrets.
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
