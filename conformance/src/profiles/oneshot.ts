// How a backend that has only Info and Exec is judged.
import type { DescMethod } from "@bufbuild/protobuf";
import type { Transport } from "@connectrpc/connect";
import type { InfoResponse } from "@guestwire/protocol";
import { type Feature, Unsupported } from "../backend/backend.ts";

/** The specification's last table: the only rules that bind such a backend. A test holds the two equal. */
export const ONESHOT_RULES: readonly string[] = Object.entries({
  1: [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13],
  2: [1, 2, 3, 4, 5],
  3: [1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 15],
  4: [1, 2, 3, 4, 6, 7],
  5: [1, 2, 3, 4, 6, 7, 11, 13],
  6: [1, 2, 3, 6],
  8: [1, 2, 13, 18],
  9: [1, 2, 6],
  10: [8],
  14: [1, 2, 4, 5],
  16: [1],
}).flatMap(([section, rules]) => rules.map((rule) => `${section}.${rule}`));

export const FEATURES_BEYOND_ONESHOT: readonly Feature[] = ["stream", "live-input", "signal", "cancel"];

export function isOneshot({ capabilities }: InfoResponse): boolean {
  return capabilities.includes("oneshot") && !capabilities.includes("exec");
}

/** Refuses the schema's other methods without sending them, and tells `onRefusal`, as a case may swallow the error. */
export function oneshotTransport(transport: Transport, onRefusal: (refusal: Unsupported) => void): Transport {
  const check = ({ parent, name }: DescMethod): void => {
    const inSchema = parent.typeName.startsWith("guestwire.v1.") && parent.methods.some((each) => each.name === name);
    if (!inSchema || name === "Info" || name === "Exec") return;
    const refusal = new Unsupported(`declares "oneshot", and the case calls ${name}`);
    onRefusal(refusal);
    throw refusal;
  };
  return {
    async unary(method, ...rest) {
      check(method);
      return transport.unary(method, ...rest);
    },
    async stream(method, ...rest) {
      check(method);
      return transport.stream(method, ...rest);
    },
  };
}
