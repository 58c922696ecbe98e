// What this server remembers about commands from one call to the next. All else is in the guest.
import { type Child, type ExecutionRecord, type Terminal, type VM, VMError } from "@guestwire/client";
import * as z from "zod";
import type { Call } from "../call.ts";
import { Transcript } from "../output/transcript.ts";
import { badInput, hasCode, type ToolSettings } from "../tools.ts";
import { LogReader } from "./log.ts";

export const ID = z.string().min(1).describe("A command's id, or its command_name.");
export const CURSOR = z.number().int().min(0).default(0).describe("From the last answer about it. 0 is the start.");

/** Past this many, the screen that was read longest ago is forgotten. */
const MAX_SCREENS = 32;
/** A screen that is not remembered is drawn again from this much of the log before the cursor. */
const REDRAW_BYTES = 1024 * 1024;

export class Commands {
  /** The commands that this server must own, because their agent cannot detach. */
  readonly #owned = new Map<string, Child | Terminal>();
  readonly #screens = new Map<string, { transcript: Transcript; cursor: number }>();

  constructor(private readonly settings: ToolSettings) {}

  /** Under --user, another user's command is out of reach: typing into root's shell would give root's rights. */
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

  /** Stays the owner of a command, and drops its output so that it never blocks. The guest keeps that as history. */
  keep(handle: Child | Terminal): void {
    const drain = async (): Promise<void> => {
      for await (const _event of handle.events());
    };
    this.#owned.set(handle.id, handle);
    // Whatever ends the stream, the next call about the command reports it.
    void drain()
      .catch(() => {})
      .finally(() => this.#owned.delete(handle.id));
  }

  owned(id: string): Child | Terminal | undefined {
    return this.#owned.get(id);
  }

  /** A transcript that goes on from the reader's cursor. Output to a terminal draws on what was there before. */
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
