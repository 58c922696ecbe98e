// Checks authentication: a backend that has a token must refuse every call without it, on every wire, before any other
// check. The cases are unsupported if the run has no token. No call here would harm the guest if a faulty backend let
// it through.
import { createClient } from "@connectrpc/connect";
import { FileService, Status } from "@guestwire/protocol";
import type { Need } from "../backend/backend.ts";
import type { Connection, Wire } from "../backend/connection.ts";
import type { Case, Context } from "../case.ts";
import { MANDATORY } from "./support/connections.ts";
import { namingCalls } from "./support/naming-calls.ts";
import { COUNT, runs } from "./support/programs.ts";
import { OWNER, start, starting } from "./support/reader.ts";
import { recordOf, spawnOwned } from "./support/records.ts";

const UNAUTHENTICATED = { code: "UNAUTHENTICATED", rpcStatus: "unauthenticated" } as const;

const WIRES: [Need, Partial<Wire>][] = [
  ["protocol", {}],
  ["wire.frames", { protocol: "frames" }],
  ["wire.grpc", { protocol: "grpc" }],
  ["wire.grpc-web", { protocol: "grpc-web" }],
  ["wire.json", { encoding: "json" }],
  ["wire.http1", { http: "1.1" }],
];

export const access: Case[] = [
  {
    name: "access/token",
    rules: ["16.1", "2.4"],
    needs: ["protocol"],
    async run(t) {
      const right = tokenOf(t);
      const otherCase = right === right.toUpperCase() ? right.toLowerCase() : right.toUpperCase();
      const wrong = {
        none: null,
        "a longer one": `${right}x`,
        "one that ends with the right one": `x${right}`,
        "a shorter one": right.slice(0, -1),
        "an empty one": "",
        "one with another last character": right.slice(0, -1) + (right.endsWith("x") ? "y" : "x"),
        ...(otherCase === right ? {} : { "one in another case": otherCase }),
      };
      for (const [which, token] of Object.entries(wrong)) {
        await refusesStarts(t, `with ${which}`, t.connect({ token }));
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "access/every-wire",
    rules: ["16.1"],
    needs: ["protocol"],
    async run(t) {
      tokenOf(t);
      for (const [need, differences] of WIRES.filter(([need]) => t.has(need))) {
        const connection = t.connect({ token: null, wire: { ...MANDATORY, ...differences } });
        await refusesStarts(t, `with no token, over ${need === "protocol" ? "the mandatory wire" : need}`, connection);
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "access/each-call-by-itself",
    rules: ["16.1"],
    needs: ["protocol"],
    async run(t) {
      const right = tokenOf(t);
      const connection = t.connect({ token: null, wire: MANDATORY });
      const info = (authorization: string) => connection.system.info({}, { headers: { authorization } });
      await info(`Bearer ${right}`);
      await refusesStarts(t, "with no token, on a connection that has shown it before", connection);
      await t.rejects("the token with no scheme", info(right), UNAUTHENTICATED);
      await t.rejects("the token under another scheme", info(`Basic ${right}`), UNAUTHENTICATED);
      await info(`Bearer ${right}`);

      const done = { ...t.sh(COUNT), id: t.id() };
      await t.process.exec(done);
      await t.rejects("a repeat of an Exec, with no token", connection.process.exec(done), UNAUTHENTICATED);
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "access/every-method",
    rules: ["16.1"],
    needs: ["exec"],
    async run(t) {
      const token = `${tokenOf(t)}x`;
      const owner = await spawnOwned(t, { command: "cat", openStdin: true });
      const unused = t.id();
      const { process, system, transport } = t.connect({ token });
      const opening = async function* () {
        yield { kind: { case: "open", value: starting(t, t.sh(COUNT)) } } as const;
      };
      const calls: [string, () => Promise<unknown>, Need?][] = [
        ...namingCalls(t, owner, process),
        ["Cancel", () => process.cancel({ id: owner.id })],
        ["Cancel of an unknown id", () => process.cancel({ id: unused })],
        ["Get of an unknown id", () => process.get({ id: unused })],
        ["List", () => process.list({}), "records"],
        ["Release", () => process.release({ id: unused }), "records"],
        ["Confirm", () => process.confirm({ ids: [unused] }), "confirm"],
        ["Stats", () => system.stats({}), "stats"],
        ["SetDefaults", () => system.setDefaults({}), "defaults"],
        ["Stat", () => createClient(FileService, transport).stat({ path: t.dir }), "files"],
      ];
      if (t.wire.http === "2") {
        calls.push(["Attach", () => process.attach(opening())[Symbol.asyncIterator]().next(), "attach"]);
      }
      for (const [method, call, need = "exec"] of calls) {
        if (t.has(need)) await t.rejects(`${method} with a wrong token`, call(), UNAUTHENTICATED);
      }
      t.like("the execution that those calls named", await recordOf(t, owner.id), { status: Status.RUNNING });
      await t.process.exec({ ...t.sh(COUNT), id: unused });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "access/checked-first",
    rules: ["2.5", "16.1"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const { process } = t.connect({ token: `${tokenOf(t)}x` });
      await t.rejects("an Exec with a wrong token and no command", process.exec({}), UNAUTHENTICATED);
      const unserved = process.exec({ command: "true", requiredCapabilities: ["no-such-thing"] });
      await t.rejects("an Exec with a wrong token that requires too much", unserved, UNAUTHENTICATED);
    },
  },
];

function tokenOf(t: Context): string {
  return t.token ?? t.unsupported("the backend was reached without a token");
}

async function refusesStarts(t: Context, how: string, { process, system }: Connection): Promise<void> {
  const calls: Record<string, () => Promise<unknown>> = {
    Info: () => system.info({}),
    Exec: () => process.exec({ ...t.sh(COUNT), id: t.id() }),
  };
  if (t.has("exec")) {
    calls.Spawn = () => process.spawn({ ...t.sh(COUNT), id: t.id(), ownerKey: OWNER });
    calls.Stream = () => start(t, t.sh(COUNT), {}, process);
  }
  // An error message must not reveal the token. A short token is not checked, because it could occur in any sentence.
  const most = tokenOf(t).length >= 8 ? tokenOf(t).slice(0, -1) : undefined;
  for (const [name, call] of Object.entries(calls)) {
    const { message } = await t.rejects(`${name} ${how}`, call(), UNAUTHENTICATED);
    t.ok(`the message for ${name} ${how} does not hold the token`, !most || !message.includes(most), "it does");
  }
}
