import { machine, release } from "node:os";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import {
  type DefaultsSchema,
  PROTOCOL_REVISION,
  type SetDefaultsRequest,
  SystemService,
  TreeTracking,
  VERSION,
} from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import type { DefaultsChange } from "../../system/management.ts";
import { type Route, unary } from "../route.ts";

export function systemRoutes(agent: Agent): Route[] {
  const { engine, management, capabilities } = agent;
  const { method } = SystemService;

  const defaults = (): MessageInitShape<typeof DefaultsSchema> => ({
    envNames: Object.keys(engine.defaults.env).sort(),
    user: engine.defaults.user,
    workspace: engine.defaults.workspace,
    expiresAt: management.expiresAtMs === undefined ? undefined : timestampFromMs(management.expiresAtMs),
  });

  const toChange = ({ env, unsetEnv, user, workspace, expiry }: SetDefaultsRequest): DefaultsChange => {
    if (user) capabilities.require("user");
    const change = { env, unsetEnv, user, workspace };
    switch (expiry.case) {
      case "expiresAt":
        return { ...change, expiry: { atMs: timestampMs(expiry.value) } };
      case "expiresInMs":
        return { ...change, expiry: { inMs: Number(expiry.value) } };
      default:
        return { ...change, expiry: expiry.value ? "never" : undefined };
    }
  };

  return [
    unary(method.info, () => ({
      name: "guestwire-agent",
      version: VERSION,
      protocolRevision: PROTOCOL_REVISION,
      instanceId: engine.instanceId,
      firstInstanceId: engine.firstInstanceId,
      capabilities: capabilities.declared,
      limits: { ...engine.limits, memoryBudgetBytes: BigInt(engine.limits.memoryBudgetBytes) },
      treeTracking: engine.treeTracking === "cgroup" ? TreeTracking.CGROUP : TreeTracking.PROC,
      defaults: defaults(),
      kernelRelease: release(),
      machine: machine(),
    })),
    unary(method.restored, async (request) => {
      if (request.clock) capabilities.require("clock");
      await management.apply({
        restore: { entropy: request.entropy },
        clockMs: request.clock && timestampMs(request.clock),
        token: request.token,
        defaults: request.defaults && toChange(request.defaults),
      });
      return { instanceId: engine.instanceId };
    }),
    unary(method.setDefaults, async (request) => {
      await management.apply({ defaults: toChange(request) });
      return { defaults: defaults() };
    }),
    unary(method.shutdown, () => {
      agent.powerOff();
      return {};
    }),
  ];
}
