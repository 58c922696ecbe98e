// The parts of the WebSocket protocol that both the gateway and the page import.

export const MAX_FRAME_BYTES = 32 * 1024;

// Close codes.
export const OBSERVER_WROTE = 4403;
export const SECOND_WRITER = 4409;
export const TAKEN_OVER = 4410;

export interface StatusFrame {
  kind: "status";
  /** Whether the guest is answering, so that input would reach the program. */
  reachable: boolean;
  hasWriter: boolean;
  /** How much input the gateway has received on this socket. */
  inputBytes: number;
  size: { cols: number; rows: number } | null;
}
