// Faults of terminals, users, rlimits, the defaults and statistics.
import { create } from "@bufbuild/protobuf";
import { ResizeResponseSchema, SignalScope, type SpawnRequest, TerminalSchema } from "@guestwire/protocol";
import { OWNER } from "../cases/support/reader.ts";
import { type Fault, faultOf } from "./fault.ts";
import type { Tampering } from "./proxy.ts";

const starting = (name: string, caughtBy: string, start: Tampering["start"]): Fault => ({ name, caughtBy, start });
const withTerminal = (name: string, caughtBy: string, change: (request: SpawnRequest) => void): Fault =>
  starting(name, caughtBy, (request) => "terminal" in request && request.terminal && change(request));

const terminalFaults: Fault[] = [
  faultOf("gives a Spawn's terminal the default size", "terminal/by-spawn", {
    spawn: (request, real) => real.spawn({ ...request, terminal: create(TerminalSchema) }),
  }),
  faultOf("cuts a size to 16 bits", "terminal/resize-again", {
    resize: (request, real) => real.resize({ ...request, cols: request.cols & 0xffff }),
  }),
  faultOf("sends SIGWINCH itself, to the program's group", "terminal/resize-reaches-the-foreground-job", {
    async resize({ id }, real) {
      await real.signal({ id, signal: { case: "name", value: "WINCH" }, scope: SignalScope.PROCESS_GROUP });
      return create(ResizeResponseSchema);
    },
  }),
  resizingTheNewest(),
  faultOf("stops the program at a hang_up", "terminal/hang-up-is-no-stop", {
    async writeInput(request, real) {
      const answer = await real.writeInput(request);
      if (request.hangUp) await real.cancel({ id: request.id });
      return answer;
    },
  }),
  {
    name: "lets anybody hang up",
    caughtBy: "terminal/hang-up-by-another",
    input(request) {
      if (request.hangUp) request.ownerKey = OWNER;
    },
  },
  {
    name: "ends a terminal's output when no process has it open",
    caughtBy: "terminal/opened-again",
    async *events(events) {
      for await (const event of events) {
        const { kind } = event;
        if (kind.case === "output" && Buffer.from(kind.value.data).includes("last")) continue;
        yield event;
      }
    },
  },
  {
    name: "takes a terminal's last bytes for text",
    caughtBy: "terminal/last-bytes-before-a-signal",
    async *events(events) {
      for await (const event of events) {
        if (event.kind.case === "output")
          event.kind.value.data = event.kind.value.data.map((byte) => (byte === 0xc3 ? 0x3f : byte));
        yield event;
      }
    },
  },
  withTerminal("gives every user /bin/sh for a login shell", "terminal/login-shell-of-a-user", (request) => {
    request.command ||= "/bin/sh";
  }),
  withTerminal("starts a login shell in place of a script", "terminal/with-a-script", (request) => {
    Object.assign(request, { script: undefined, command: "/bin/sh" });
  }),
  withTerminal("keeps little of a detached terminal", "terminal/goes-on-while-detached", (request) => {
    request.retainBytes = 4096n;
  }),
  faultOf("hangs up when the owner's connection is lost", "terminal/outlasts-its-connection", {
    async *stream(request, real) {
      try {
        yield* real.stream(request);
      } finally {
        const { execution } = request;
        if (execution.case === "start")
          await real.writeInput({ id: execution.value.id, ownerKey: OWNER, hangUp: true }, {});
      }
    },
  }),
];

function resizingTheNewest(): Fault {
  let newest = "";
  return {
    ...faultOf("resizes the terminal that it opened last", "terminal/two-at-once", {
      resize: (request, real) => real.resize({ ...request, id: newest }),
    }),
    start(request) {
      if ("terminal" in request && request.terminal) newest = request.id;
    },
  };
}

const userFaults: Fault[] = [
  withTerminal("ignores the user of a terminal", "user/every-way-to-start", (request) => {
    request.user = "";
  }),
  starting("ignores a user's group", "user/side-by-side", (request) => {
    request.user = request.user.split(":")[0] ?? "";
  }),
  starting("cuts a uid to 32 bits", "user/never-root-by-mistake", (request) => {
    request.user = request.user.replace(/^\d+/, (uid) => String(Number(uid) >>> 0));
  }),
  starting("finds a user by the start of its name", "user/unknown", (request) => {
    if (request.user !== "" && "root".startsWith(request.user)) request.user = "root";
  }),
  starting("searches PATH with its own rights", "user/rights-on-the-way", (request) => {
    if (request.env.PATH) request.command = `${request.env.PATH.split(":")[0]}/${request.command}`;
  }),
  starting("cuts an rlimit to 32 bits", "resources/every-rlimit", ({ limits }) => {
    const { fsize } = limits?.rlimits ?? {};
    if (fsize) Object.assign(fsize, { soft: 2n ** 32n - 1n, hard: 2n ** 32n - 1n });
  }),
  starting("takes an rlimit of 0 for none", "resources/absent-and-zero", ({ limits }) => {
    for (const [name, { hard }] of Object.entries(limits?.rlimits ?? {})) if (hard === 0n) delete limits?.rlimits[name];
  }),
];

const managingFaults: Fault[] = [
  faultOf("resets the workspace when a request has none", "defaults/merge", {
    setDefaults: (request, real) => real.setDefaults({ ...request, workspace: request.workspace ?? "" }),
  }),
  faultOf("sets variables one by one, up to a bad one", "defaults/environment", {
    async setDefaults(request, real) {
      for (const [name, value] of Object.entries(request.env)) await real.setDefaults({ env: { [name]: value } });
      return real.setDefaults(request);
    },
  }),
  faultOf("applies the defaults of a Restored that it refuses", "restored/all-or-nothing", {
    async restored(request, real) {
      if (request.entropy.length > 0 && request.defaults) await real.setDefaults(request.defaults);
      return real.restored(request);
    },
  }),
  faultOf("forgets its expiry when a request has none", "defaults/expiry-in-the-past", {
    setDefaults: (request, real) =>
      real.setDefaults(request.expiry.case ? request : { ...request, expiry: { case: "neverExpires", value: true } }),
  }),
  faultOf("cuts an expiry to 32 bits", "defaults/expiry-moved", {
    setDefaults(request, real) {
      if (request.expiry.case === "expiresInMs") request.expiry.value &= 0xffff_ffffn;
      return real.setDefaults(request);
    },
  }),
  {
    name: "gives its free memory in KiB and its time in ms",
    caughtBy: "stats/every-kernel-figure",
    stats({ time, memory }) {
      if (time) time.seconds *= 1000n;
      if (memory) memory.freeBytes /= 1024n;
    },
  },
  {
    name: "gives a disk's size in blocks",
    caughtBy: "stats/disks",
    stats({ disks }) {
      for (const disk of disks)
        for (const field of ["totalBytes", "usedBytes", "availableBytes"] as const) disk[field] /= 4096n;
    },
  },
  {
    name: "does not count its uploads",
    caughtBy: "stats/own-counts",
    stats({ agent }) {
      if (agent) agent.uploads = 0;
    },
  },
];

export const settingFaults: Fault[] = [...terminalFaults, ...userFaults, ...managingFaults];
