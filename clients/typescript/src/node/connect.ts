import { parseTarget, type Target } from "@guestwire/transport";
import type { ConnectOptions } from "../api/options.ts";
import type { VM } from "../api/vm.ts";
import { connectOptions } from "../arguments/vm.ts";
import { VMError } from "../error.ts";
import { openVM } from "../vm.ts";
import { NODE_HOST } from "./host.ts";
import { Http2Link } from "./http2-link.ts";

/** Connects to the agent at `target`, and waits for one that is still booting. */
export async function connect(target: string, options: ConnectOptions = {}): Promise<VM> {
  connectOptions(options, "options");
  return openVM(target, new Http2Link(checkedTarget(target), options), options, NODE_HOST);
}

export function checkedTarget(target: string): Target {
  try {
    return parseTarget(target);
  } catch (cause) {
    throw new VMError("INVALID_ARGUMENT", (cause as Error).message, { field: "target" }, { cause });
  }
}
