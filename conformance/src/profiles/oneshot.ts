// Support for testing a "oneshot" backend: one that has only the calls Info and Exec.
import type { DescMethod } from "@bufbuild/protobuf";
import type { Transport } from "@connectrpc/connect";
import { type InfoResponse, rulesOf } from "@guestwire/protocol";
import { type Feature, Unsupported } from "../backend/backend.ts";

/** The rules that apply to every oneshot backend. A test compares this list with the specification's last table. */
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

/** Matches the rules of the optional capabilities that work without a stream: whole sections, and single rules. */
const RULES_OF_CAPABILITIES = /^((13|15|17|18|19|2[3-689])\.\d+|3\.1[01]|8\.14|14\.[6-9])$/;

/**
 * Whether a rule can apply to a oneshot backend. A capability's rule applies only if it is declared, which a case's
 * `needs` ensures.
 */
export function mayBindOneshot(rule: string): boolean {
  return ONESHOT_RULES.includes(rule) || RULES_OF_CAPABILITIES.test(rule);
}

export const FEATURES_BEYOND_ONESHOT: readonly Feature[] = ["stream", "live-input", "signal", "cancel"];

export function isOneshot({ capabilities }: InfoResponse): boolean {
  return capabilities.includes("oneshot") && !capabilities.includes("exec");
}

/**
 * Wraps a transport so that a call which the backend does not offer throws Unsupported without being sent. It also
 * reports the refusal to `onRefusal`, because the case might catch the error.
 */
export function oneshotTransport(
  transport: Transport,
  offers: ReadonlySet<string>,
  onRefusal: (refusal: Unsupported) => void,
): Transport {
  const check = (method: DescMethod): void => {
    const { parent, name } = method;
    const inSchema = parent.typeName.startsWith("guestwire.v1.") && parent.methods.some((each) => each.name === name);
    if (!inSchema || name === "Info" || name === "Exec" || offers.has(rulesOf(method).capability ?? "")) return;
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
