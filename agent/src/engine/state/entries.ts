// The lines of the journal, whose format docs/agent.md describes. Format 2 only adds kinds of line and fields to format
// 1, so one reader opens both.

import { errorCodes, startedStates, startSteps, statuses, stopCauses } from "@guestwire/protocol";
import * as v from "valibot";
import type { ExecutionRecord, RecordChange } from "../record.ts";
import { isScriptPath } from "../start/script.ts";
import { stringMap } from "./string-map.ts";

export const FORMAT = 2;

export interface Header {
  format: number;
  bootId?: string;
  agent?: { pid: number; startTime?: number };
}

/** What is stored of an execution, beside its record. */
interface Progress {
  outputBytes: number;
  truncated: boolean;
  /** The execution may have running processes. */
  live: boolean;
  /** The start time of the record's `pid`, in clock ticks since the boot. */
  startTime?: number;
  scriptPath?: string;
}

export interface StoredExecution extends Progress {
  record: ExecutionRecord;
}

export type Entry =
  | Header
  | { execution: StoredExecution }
  | { change: Progress & { record: RecordChange } }
  | { sizes: [id: string, outputBytes: number][] }
  | { used: [id: string, use: number, generated?: boolean][] }
  | { ids: string; chosen: boolean };

/** No real line has this many characters outside its strings. */
const MAX_STRUCTURE_LENGTH = 256 * 1024;
const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

/** Returns undefined for a line that neither this agent nor an earlier one would have written. */
export function parseEntry(line: string): Entry | undefined {
  try {
    // A string takes about its own length in memory once parsed, but a long list of tiny values takes a hundred times
    // its length.
    if (line.length > MAX_STRUCTURE_LENGTH && line.replace(JSON_STRING, "").length > MAX_STRUCTURE_LENGTH)
      return undefined;
    schema ??= entrySchema();
    return v.parse(schema, JSON.parse(line));
  } catch {
    return undefined;
  }
}

/** Built at its first use, so that an agent with no state to read starts no slower for it. */
let schema: v.GenericSchema<unknown, Entry> | undefined;

function entrySchema(): v.GenericSchema<unknown, Entry> {
  const whole = (max: number): v.GenericSchema<number> =>
    v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(max));
  const [count, uint32, time] = [whole(Number.MAX_SAFE_INTEGER), whole(2 ** 32 - 1), whole(253_402_300_799_999)];
  const [text, flag] = [v.optional(v.string()), v.optional(v.boolean())];
  const processes = v.optional(v.array(v.object({ pid: uint32, name: v.string() })));
  const changing = {
    id: v.string(),
    status: v.picklist(statuses.all),
    cause: v.optional(v.picklist(stopCauses.all)),
    terminal: v.optional(v.object({ cols: uint32, rows: uint32 })),
    finishedAt: v.optional(time),
    pid: v.optional(uint32),
    exit: v.optional(
      v.variant("kind", [
        v.object({ kind: v.literal("exited"), code: whole(255) }),
        v.object({ kind: v.literal("signaled"), signal: whole(64), coreDumped: v.boolean() }),
      ]),
    ),
    exitCursor: v.optional(count),
    usage: v.optional(
      v.object({
        wallMs: v.number(),
        userCpuMs: v.number(),
        systemCpuMs: v.number(),
        peakMemoryBytes: v.optional(count),
      }),
    ),
    outputLeftOpen: flag,
    filterLeftRunning: flag,
    outputIncomplete: flag,
    killed: processes,
    survivors: processes,
    failure: v.optional(
      v.object({
        code: v.picklist(errorCodes.all),
        message: v.string(),
        facts: v.object({
          executionId: text,
          started: v.optional(v.picklist(startedStates.all)),
          step: v.optional(v.picklist(startSteps.all)),
          limitValue: v.optional(count),
          field: text,
          limit: text,
          errno: text,
          path: text,
          capability: text,
        }),
      }),
    ),
  };
  const record = v.object({
    ...changing,
    instanceId: v.string(),
    fingerprint: v.optional(v.pipe(v.string(), v.hexadecimal())),
    generatedId: flag,
    name: text,
    session: text,
    command: v.string(),
    args: v.array(v.string()),
    cwd: v.string(),
    user: v.string(),
    envNames: v.array(v.string()),
    shortened: flag,
    labels: stringMap(),
    createdAt: time,
    // A field that this schema lacked would be dropped silently when the journal is read.
  } satisfies Record<keyof ExecutionRecord, unknown>);
  const progress = {
    outputBytes: count,
    truncated: v.boolean(),
    live: v.boolean(),
    startTime: v.optional(v.number()),
    // Recovery deletes this file, so a damaged line must not be able to name any other.
    scriptPath: v.optional(v.pipe(v.string(), v.check(isScriptPath))),
  };
  return v.union([
    v.object({ change: v.object({ ...progress, record: v.object({ ...changing, command: text }) }) }),
    v.object({ execution: v.object({ ...progress, record }) }),
    v.object({ sizes: v.array(v.tuple([v.string(), count])) }),
    v.object({ used: v.array(v.tuple([v.string(), v.number(), flag])) }),
    v.object({ ids: v.string(), chosen: v.boolean() }),
    v.object({
      format: v.number(),
      bootId: text,
      agent: v.optional(v.object({ pid: v.number(), startTime: v.optional(v.number()) })),
    }),
  ]);
}
