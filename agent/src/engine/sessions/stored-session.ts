import type { ShellState } from "./state.ts";

/** A session as it is stored. This is a part of SHARED_FORMAT, and of the format of the files in copies.ts. */
export interface StoredSession {
  name: string;
  generatedName: boolean;
  /** Tells this session from an earlier one of the same name. */
  serial: string;
  createdAt: number;
  user: string;
  uid: number;
  shell: string;
  login: boolean;
  env: Record<string, string>;
  state: ShellState;
  /**
   * Set when a line's changes could not be kept. The next start is refused with this message. Its id becomes `toldId`,
   * so that its retries are refused too.
   */
  loss?: { message: string; toldId?: string };
}
