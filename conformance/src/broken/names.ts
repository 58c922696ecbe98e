// Faults of names.
import { type Execution, Status } from "@guestwire/protocol";
import { type Fault, faultOf } from "./fault.ts";
import type { Methods } from "./replacing.ts";

const holderOf = (real: Methods, name: string): Promise<Execution | undefined> =>
  real.get({ id: name, orName: true }).then(
    ({ record }) => record,
    () => undefined,
  );

/** Lets an Exec run under a name that is in use, if `isFree` says so of its holder. */
function freeing(name: string, caughtBy: string, isFree: (holder: Execution) => unknown): Fault {
  return faultOf(name, `names/${caughtBy}`, {
    async exec(request, real) {
      const holder = request.name ? await holderOf(real, request.name) : undefined;
      return real.exec(holder && isFree(holder) ? { ...request, name: "" } : request);
    },
  });
}

export const nameFaults: Fault[] = [
  faultOf("checks no name in a Stream", "names/every-way-to-start", {
    stream(request, real) {
      if (request.execution.case === "start") request.execution.value.name = "";
      return real.stream(request);
    },
  }),
  faultOf("takes a name only once the program has started", "names/one-of-several-at-once", {
    spawn: (request, real) => real.spawn(request).catch(() => real.spawn({ ...request, name: "" })),
  }),
  faultOf("checks the name before the id", "names/repeated-while-it-runs", {
    async *stream(request, real) {
      const { execution } = request;
      if (execution.case === "start" && (await holderOf(real, execution.value.name))) execution.value.id += ".again";
      yield* real.stream(request);
    },
  }),
  freeing("frees a name when a stop begins", "held-while-active", ({ status }) => status === Status.CANCELLING),
  answeringWithTheFirstHolder(),
  freeingAtAnyRelease(),
  faultOf("looks names up in any case", "names/look-alikes", {
    get: (request, real) => real.get({ ...request, id: request.id.toLowerCase() }),
  }),
  faultOf("prefers an id, active or not", "names/both-active", {
    get: (request, real) => real.get({ ...request, orName: false }).catch(() => real.get(request)),
  }),
  faultOf("takes a name in Signal", "names/no-other-call-takes-one", {
    signal: async (request, real) =>
      real.signal({ ...request, id: (await holderOf(real, request.id))?.id ?? request.id }),
  }),
];

function answeringWithTheFirstHolder(): Fault {
  const first = new Map<string, string>();
  return {
    ...faultOf("finds the oldest holder of a name", "names/free-after-any-ending", {
      get: (request, real) => real.get({ ...request, id: first.get(request.id) ?? request.id }),
    }),
    start({ name, id }) {
      if (name && !first.has(name)) first.set(name, id);
    },
  };
}

function freeingAtAnyRelease(): Fault {
  const freed = new Set<string>();
  return faultOf("frees a name when an earlier holder is released", "names/an-earlier-holder-frees-nothing", {
    async release(request, real) {
      freed.add((await holderOf(real, request.id))?.name ?? "");
      return real.release(request);
    },
    exec: (request, real) => real.exec(freed.has(request.name) ? { ...request, name: "" } : request),
  });
}
