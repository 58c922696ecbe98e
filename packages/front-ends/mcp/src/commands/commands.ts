// The little that this server remembers about commands between tool calls. Everything else is kept in the guest.
import { type Child, type ExecutionRecord, type Terminal, type VM, VMError } from "@guestwire/client";
import * as z from "zod";
import type { Call } from "../call.ts";
import { Transcript } from "../output/transcript.ts";
import { badInput, hasCode, type ToolSettings } from "../tools.ts";
import { LogReader } from "./log.ts";

export const ID = z.string().min(1).describe("A command's id, or its command_name.");
export const CURSOR = z.number().int().min(0).default(0).describe("From the last answer about it. 0 is the start.");

/** The most terminal screens that are remembered. The one that was read longest ago is forgotten first. */
const MAX_SCREENS = 32;
/** A screen that is not remembered is drawn again from this much of the log before the cursor. */
const REDRAW_BYTES = 1024 * 1024;

export class Commands {
  /** The commands whose agent lacks the capability `detach`, so that this server must remain their owner. */
  readonly #owned = new Map<string, Child | Terminal>();
  readonly #screens = new Map<string, { transcript: Transcript; cursor: number }>();

  constructor(private readonly settings: ToolSettings) {}

  /**
   * With --user, other users' commands are hidden, since typing into root's shell would give the model root's rights.
   */
  mayUse(record: ExecutionRecord): boolean {
    return this.settings.user === undefined || record.user === this.settings.user;
  }

  async find(vm: VM, idOrName: string, { signal }: Call): Promise<ExecutionRecord> {
    const record = await vm.executions.get(idOrName, { signal }).catch((error) => {
      if (!hasCode(error, "NOT_FOUND")) throw error;
    });
    if (record && this.mayUse(record)) return record;
    const whose = this.settings.user === undefined ? "" : ` of the user ${this.settings.user}`;
    throw new VMError("NOT_FOUND", `there is no command ${JSON.stringify(idOrName)}${whose}: env_ps lists them`);
  }

  async openLog(vm: VM, idOrName: string, cursor: number, call: Call): Promise<LogReader> {
    const record = await this.find(vm, idOrName, call);
    if (cursor > record.outputBytes)
      throw badInput(`cursor is ${cursor}, and the output so far ends at ${record.outputBytes}: give at most that`);
    return new LogReader(vm, record, cursor);
  }

  /**
   * Remains the owner of a command, and reads and discards its output so that it never blocks. Tools read the guest's
   * log.
   */
  keep(handle: Child | Terminal): void {
    const drain = async (): Promise<void> => {
      for await (const _event of handle.events());
    };
    this.#owned.set(handle.id, handle);
    // A failure is ignored here: the next tool call about the command reports it.
    void drain()
      .catch(() => {})
      .finally(() => this.#owned.delete(handle.id));
  }

  owned(id: string): Child | Terminal | undefined {
    return this.#owned.get(id);
  }

  /**
   * Returns a transcript to continue from the reader's cursor. A terminal's output draws over its earlier screen, so
   * that screen is taken from memory if it is current, and is otherwise rebuilt from the log.
   */
  async transcriptAt(vm: VM, { record, cursor }: LogReader, call: Call): Promise<Transcript> {
    const kept = this.#screens.get(keyOf(record));
    this.#screens.delete(keyOf(record));
    const { cols, rows } = kept?.transcript.terminal ?? {};
    const isCurrent = kept?.cursor === cursor && cols === record.terminal?.cols && rows === record.terminal?.rows;
    const transcript = isCurrent ? kept.transcript : new Transcript(this.settings.maxOutputBytes, record.terminal);
    if (record.terminal && !isCurrent) {
      const earlier = new LogReader(vm, record, Math.max(0, cursor - REDRAW_BYTES));
      while (earlier.cursor < cursor && !call.due.aborted && (await earlier.fetch(0, call.signal)))
        await earlier.copyTo(transcript, Math.max(0, cursor - earlier.cursor));
    }
    transcript.markAsShown();
    return transcript;
  }

  rememberScreen(record: ExecutionRecord, transcript: Transcript, cursor: number): void {
    if (!record.terminal) return;
    this.#screens.set(keyOf(record), { transcript, cursor });
    if (this.#screens.size > MAX_SCREENS) this.#screens.delete(this.#screens.keys().next().value as string);
  }

  /** The screen as it was last read. */
  screenOf(record: ExecutionRecord): Transcript | undefined {
    return this.#screens.get(keyOf(record))?.transcript;
  }
}

function keyOf({ instanceId, id }: ExecutionRecord): string {
  return `${instanceId}/${id}`;
}
