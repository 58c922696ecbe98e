import { type DescMethod, getOption } from "@bufbuild/protobuf";
import type { Capability } from "./capabilities.ts";
import { capability, Repeat, repeat } from "./gen/guestwire/v1/options_pb.ts";

/** What the schema's options say of a method. */
export interface MethodRules {
  /** What a backend must declare to serve it. Undefined if every backend does. */
  capability: Capability | undefined;
  /** It may be sent again after a lost connection, given that its request has the key that the schema names. */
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
