import type { Fault } from "./fault.ts";
import type { Tampering } from "./proxy.ts";

/** These are caught by cases that kill the serving process, so each needs an agent of its own. */
export const outlivingFaults: Fault[] = [
  {
    name: "does not count its restarts",
    caughtBy: "outlive/replaced",
    stats({ agent }) {
      if (agent) agent.restarts = 0;
    },
  },
  afterARestart("has another instance id", "outlive/instance-and-records", (restarted) => ({
    info(response) {
      if (restarted()) response.instanceId += "-next";
    },
  })),
  afterARestart("has forgotten how much input it took", "outlive/input", (restarted) => ({
    input(request) {
      if (restarted()) request.offset = undefined;
    },
  })),
  afterARestart("makes up exit code 0", "outlive/exit-in-between", (restarted) => ({
    record({ exit }) {
      if (exit && restarted()) exit.kind = { case: "code", value: 0 };
    },
  })),
  afterARestart("has forgotten the signals that it sent", "outlive/signal-once", (restarted) => ({
    signal(request) {
      if (restarted()) request.requestId = "";
    },
  })),
];

/** Builds a fault that takes effect only once Stats has reported a restart of the serving process. */
export function afterARestart(
  name: string,
  caughtBy: string,
  tampering: (restarted: () => boolean) => Tampering,
): Fault {
  let restarts = 0;
  return {
    ...tampering(() => restarts > 0),
    name: `${name} after a restart`,
    caughtBy,
    stats({ agent }) {
      restarts = agent?.restarts ?? 0;
    },
  };
}
