// A decoded message can take a hundred times its encoded size. So each request is measured first, and is decoded only
// after that memory has been reserved. This file has what the binary and JSON decoders share.
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import { type LimitName, type LimitValues, MAX_BATCH_CALLS } from "@guestwire/protocol";
import { Fault, limitFacts } from "../../fault.ts";

/** A request that has been measured but not yet decoded. */
export interface Decoding {
  /** The memory needed during decoding, including the encoded bytes. */
  peakBytes: number;
  /** The memory that the decoded message holds. */
  keptBytes: number;
  decode(): unknown;
}

/** If `borrowed` is true, the handler keeps no part of the message, so its fields may remain views into `bytes`. */
export type Decoder = (schema: DescMessage, bytes: Buffer, limits: LimitValues, borrowed: boolean) => Decoding;

// V8's overhead for a value, a buffer and a map entry, in addition to the content.
export const VALUE_BYTES = 40;
export const BUFFER_BYTES = 256;
export const MAP_ENTRY_BYTES = 160;

export function messageBytes(schema: DescMessage): number {
  return 96 + 24 * schema.fields.length;
}

/** A list up to this length is left for its handler to check, which can give a better error. */
const SHORT_LIST = MAX_BATCH_CALLS;
/** The cap on a list that has no limit of its own. No request has a use for so many items. */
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
