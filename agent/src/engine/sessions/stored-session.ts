import type { ShellState } from "./state.ts";

/** It is a part of SHARED_FORMAT, and of the copies' format. */
export interface StoredSession {
  name: string;
  generatedName: boolean;
  /** Tells it from an earlier session of the same name. */
  serial: string;
  createdAt: number;
  user: string;
  uid: number;
  shell: string;
  login: boolean;
  env: Record<string, string>;
  state: ShellState;
  /** A line's changes could not be kept. The next start is refused to say so, and so is each repeat of that start. */
  loss?: { message: string; toldId?: string };
}
