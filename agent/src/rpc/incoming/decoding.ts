// A message can take a hundred times its bytes once it is decoded, so each is sized first, and decoded when there is room.
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import { type LimitName, type LimitValues, MAX_BATCH_CALLS } from "@guestwire/protocol";
import { Fault, limitFacts } from "../../fault.ts";

/** A request that has been sized and not yet decoded. */
export interface Decoding {
  /** What is held while it is decoded, with the bytes that it came in. */
  peakBytes: number;
  /** What the decoded message holds. */
  keptBytes: number;
  decode(): unknown;
}

/** With `borrowed`, the message may be left as views of `bytes`, since its handler keeps none of it. */
export type Decoder = (schema: DescMessage, bytes: Buffer, limits: LimitValues, borrowed: boolean) => Decoding;

// What V8 takes for each thing, beside its content.
export const VALUE_BYTES = 40;
export const BUFFER_BYTES = 256;
export const MAP_ENTRY_BYTES = 160;

export function messageBytes(schema: DescMessage): number {
  return 96 + 24 * schema.fields.length;
}

/** A list this short is left for its handler to judge, which can say more about it. */
const SHORT_LIST = MAX_BATCH_CALLS;
/** For a list that no limit is about. No request has a use for so many. */
const LONGEST_LIST = 65_536;
const LIST_LIMITS: Readonly<Record<string, LimitName>> = {
  args: "maxArgs",
  args_bytes: "maxArgs",
  script_args: "maxArgs",
  env: "maxEnvVars",
  labels: "maxLabels",
};

/** Throws once a list or a map is known to have more items than its handler would take. */
export function checkItems({ name }: DescField, count: number, limits: LimitValues): void {
  if (count <= SHORT_LIST) return;
  const limit = LIST_LIMITS[name];
  const max = limit ? limits[limit] : name === "calls" ? MAX_BATCH_CALLS : LONGEST_LIST;
  if (count <= max) return;
  const facts = limit && limitFacts(limit, max);
  const problem = facts ? `, and ${facts.limit} is ${max}: give fewer` : `: give at most ${max}`;
  throw new Fault("INVALID_ARGUMENT", `${name} has more than ${max} items${problem}`, { field: name, ...facts });
}
