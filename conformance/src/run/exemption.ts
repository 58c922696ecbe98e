import { type Adapter, lacking } from "../backend/adapter.ts";
import type { Case } from "../case.ts";
import { isOneshot, mayBindOneshot } from "../profiles/oneshot.ts";

/** Returns why a case does not apply to the tool, if that is known without running it. Otherwise returns undefined. */
export function exemption({ needs, revision = 0, rules }: Case, { offers, info }: Adapter): string | undefined {
  const missing = needs?.find((need) => !offers.has(need));
  if (missing) return lacking(missing).message;
  if (!info) return undefined;
  if (info.protocolRevision < revision) return `needs revision ${revision}, and declares ${info.protocolRevision}`;
  const outside = isOneshot(info) && rules.find((rule) => !mayBindOneshot(rule));
  return outside ? `declares "oneshot", so rule ${outside} does not bind it` : undefined;
}
