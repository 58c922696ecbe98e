import { type DescMethod, getOption } from "@bufbuild/protobuf";
import type { Capability } from "./capabilities.ts";
import { capability, Repeat, repeat } from "./gen/guestwire/v1/options_pb.ts";

/** What the schema's options say of a method. */
export interface MethodRules {
  /** The capability that a backend must declare to serve the method. Undefined if every backend serves it. */
  capability: Capability | undefined;
  /**
   * Whether a call may be retried after a lost connection, provided that its request has the idempotency key that the
   * schema names.
   */
  repeatable: boolean;
}

const known = new Map<DescMethod, MethodRules>();

export function rulesOf(method: DescMethod): MethodRules {
  let rules = known.get(method);
  if (!rules) {
    rules = {
      capability: (getOption(method, capability) as Capability | "") || undefined,
      repeatable: [Repeat.SAFE, Repeat.WITH_KEY].includes(getOption(method, repeat)),
    };
    known.set(method, rules);
  }
  return rules;
}
