import { parseTarget, type Target, TargetTransport } from "@guestwire/transport";
import type { ConnectOptions } from "../api/options.ts";
import type { VM } from "../api/vm.ts";
import { connectOptions } from "../arguments/vm.ts";
import { VMError } from "../error.ts";
import { openVM } from "../vm.ts";
import type { Link } from "../wire/link.ts";
import { NODE_HOST } from "./host.ts";

/** Connects to the agent at `target`, and waits for one that is still booting. */
export async function connect(target: string, options: ConnectOptions = {}): Promise<VM> {
  connectOptions(options, "options");
  return openVM(target, linkTo(checkedTarget(target), options), options, NODE_HOST);
}

export function linkTo(target: Target, { ca, silenceMs }: ConnectOptions): Link {
  const transport = new TargetTransport(target, { ca, silenceMs });
  return {
    transport,
    duplex: true,
    setResumable: (resumable) => {
      if (target.kind === "command") transport.redial = resumable;
    },
    close: () => transport.close(),
  };
}

export function checkedTarget(target: string): Target {
  try {
    return parseTarget(target);
  } catch (cause) {
    throw new VMError("INVALID_ARGUMENT", (cause as Error).message, { field: "target" }, { cause });
  }
}
