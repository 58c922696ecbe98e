import type { Capability } from "@guestwire/protocol";
import type { Controller } from "../engine/tree/cgroup-root.ts";
import { Fault, quote } from "../fault.ts";
import type { Feature, Settings } from "../settings/schema.ts";

export interface Environment {
  /** True for a private agent, which serves one pipe and exits when that closes. */
  private: boolean;
  root: boolean;
  controllers: readonly Controller[];
}

interface Absence {
  code: "UNSUPPORTED" | "DISABLED";
  reason: string;
}

/** The capabilities that this agent declares and, for every other one, the reason why it is absent. */
export class Capabilities {
  readonly declared: Capability[];
  readonly #absences: Map<string, Absence | undefined>;

  constructor(settings: Settings, environment: Environment) {
    const unless = (present: unknown, code: Absence["code"], reason: string): Absence | undefined =>
      present ? undefined : { code, reason };
    const feature = (name: Feature): Absence | undefined =>
      unless(
        !settings.disable?.includes(name),
        "DISABLED",
        `the agent runs with --disable ${name}; restart it without`,
      );
    const exec = feature("exec");
    const files = feature("files");
    const tunnel = feature("tunnel");
    const shared = unless(
      !environment.private,
      "UNSUPPORTED",
      "an agent on stdio: ends with its connection; reach a running one with --relay",
    );
    const managed = unless(settings.manageGuest, "DISABLED", "the agent runs without --manage-guest");
    const controller = (name: Controller): Absence | undefined =>
      exec ??
      unless(
        environment.controllers.includes(name),
        "UNSUPPORTED",
        `the agent needs a --cgroup-root with the ${name} controller`,
      );
    const absences: Record<Capability, Absence | undefined> = {
      exec,
      oneshot: { code: "UNSUPPORTED", reason: 'it is declared only in place of "exec", which includes it' },
      attach: exec,
      bytes: exec,
      confirm: exec,
      detach: exec ?? shared,
      names: exec,
      outlive: exec ?? shared,
      ready: exec,
      records: exec,
      resume: (files && exec) ?? shared,
      screen: exec,
      script: exec,
      sessions: exec,
      state: exec ?? unless(settings.stateDir, "UNSUPPORTED", "the agent runs without --state-dir"),
      terminal: exec,
      truncate: exec,
      user:
        (files && exec) ?? unless(environment.root, "UNSUPPORTED", "only an agent that runs as root can change user"),
      "limits.memory": controller("memory"),
      "limits.pids": controller("pids"),
      "limits.cpus": controller("cpu"),
      "limits.rlimits": exec,
      files,
      "files.edit": files,
      "files.find": files,
      "files.sync": files,
      "files.watch": files,
      tunnel,
      "tunnel.reverse": tunnel,
      stats: undefined,
      restored: undefined,
      snapshots: shared,
      defaults: undefined,
      clock: managed,
      shutdown: managed,
      health: undefined,
      reflection: undefined,
      "wire.frames": undefined,
      "wire.json": undefined,
      "wire.grpc": undefined,
      "wire.grpc-web": undefined,
      "wire.http1": undefined,
    };
    this.#absences = new Map(Object.entries(absences));
    this.declared = (Object.keys(absences) as Capability[]).filter((name) => !absences[name]);
  }

  require(capability: Capability | (string & {})): void {
    const absence = this.#absences.has(capability)
      ? this.#absences.get(capability)
      : { code: "UNSUPPORTED" as const, reason: "this agent does not know it; use a newer one" };
    if (!absence) return;
    const message = `the capability ${quote(capability)} is ${absence.code.toLowerCase()}: ${absence.reason}`;
    throw new Fault(absence.code, message, { capability: capability.slice(0, 200) });
  }
}
