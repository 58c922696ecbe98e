// The timing of long polls: calls that the backend holds open until something happens, and that the client repeats.

/** How long the waits for a port or for a line of output last, unless the caller gives a timeout. */
export const DEFAULT_READY_TIMEOUT_MS = 30_000;
/** The longest time that one call asks to be held. It is short enough that a proxy does not time the call out. */
export const LONGEST_HOLD_MS = 20_000;
/** The pause after a poll that found nothing. It prevents a busy loop if the backend answers without waiting. */
export const EMPTY_POLL_PAUSE_MS = 20;

/** Returns how long the next call should ask to be held, given a deadline on the clock of `performance.now()`. */
export function holdMsUntil(deadline: number): number {
  return Math.ceil(Math.min(Math.max(0, deadline - performance.now()), LONGEST_HOLD_MS));
}
