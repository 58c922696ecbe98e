// Checks which histories make a backend conclude that it was restored, and what its new instance id leaves unchanged.
// support/histories.ts explains histories.
import { FileService } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { begin, connectInFrames, endOf, GET, opening, requestBytes } from "./support/frames.ts";
import { connectionWithOneCall, IN_FRAMES, instanceAfter, known, laterGreetings } from "./support/histories.ts";
import { GATE, openGate, range } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { code } from "./support/records.ts";

const REMEMBERED_CONNECTIONS = 1024;
/** The suite's own connections may close meanwhile, and use up some of the remembered entries. */
const SPARE_CONNECTIONS = 24;

export const snapshotHistories: Case[] = [
  {
    name: "snapshots/every-call-counts-as-arrived",
    rules: ["22.1", "22.3"],
    needs: IN_FRAMES,
    async run(t) {
      const { instanceId } = t.info;
      const caller = await connectInFrames(t);
      const calls = {
        "no call": () => {},
        "a call with no request yet": () => caller.open(opening(t, GET)),
        "a call that was reset": () => caller.open(opening(t, GET)).reset(),
        "an unknown method": () => caller.open(opening(t, GET, { path: "/no.such.Service/Get" })),
        "a wrong token": () => caller.open(opening(t, GET, { authorization: "Bearer wrong" })),
        "a very high number": () => {
          caller.lastNumber += 2 ** 31;
          caller.open(opening(t, GET));
        },
      };
      for (const [what, call] of Object.entries(calls)) {
        call();
        await t.within("a PONG", caller.ping());
        const after = await instanceAfter(t, { instanceId, connections: [known(caller)] });
        t.equal(`the instance id, after a history that ends with ${what}`, after, instanceId);
      }
      for (const connections of [[known(caller, -1)], []]) {
        const after = await instanceAfter(t, { instanceId, connections });
        t.equal("the instance id, after a history that tells of less", after, instanceId);
      }
    },
  },
  {
    name: "snapshots/a-forgotten-call-among-true-ones",
    rules: ["22.2", "22.4", "17.12"],
    needs: [...IN_FRAMES, "files"],
    exclusive: true,
    async run(t) {
      const running = await start(t, t.sh(`${GATE}; echo unharmed`));
      const connect = () => connectionWithOneCall(t);
      const [first, closed, last, caller] = [await connect(), await connect(), await connect(), await connect()];
      closed.close();
      const { instanceId } = caller.greeting;
      const history = { instanceId, connections: [known(first), known(closed, 1), known(last)] };
      // The history comes on a connection's second call, and on a call that is not a start. Neither may matter.
      const method = FileService.method.makeDirectory;
      const change = requestBytes(method, { id: t.id(), instanceId, path: `${t.dir}/made` });
      await endOf(t, await begin(t, caller, opening(t, method, { history }), change));
      const renewed = (await t.system.info({})).instanceId;
      t.ok("the instance id is new", renewed !== instanceId, renewed);
      t.equal("the folder that the repeated change asks for", await t.run("ls -d made 2> /dev/null || :"), "");
      t.like("the Greeting of a new connection", (await connectInFrames(t)).greeting, { instanceId: renewed });
      await openGate(t);
      t.like("an execution from before", await running.finish(), { exit: code(0), instanceId });
      t.bytes("its output", running.stdout, "unharmed\n");
    },
  },
  {
    name: "snapshots/greeted-again-at-each-restored",
    rules: ["22.4", "22.3", "22.2"],
    needs: [...IN_FRAMES, "restored"],
    exclusive: true,
    async run(t) {
      const caller = await connectInFrames(t);
      const greetings = laterGreetings(caller);
      const wanted: object[] = [];
      for (const _ of [1, 2]) {
        const { instanceId } = await t.system.restored({});
        wanted.push({ ...caller.greeting, instanceId });
        const history = { instanceId, connections: [known(caller)] };
        t.equal("the instance id, after a true history", await instanceAfter(t, history), instanceId);
        await instanceAfter(t, undefined, caller);
        t.like("the Greetings ahead of the next answer", greetings, wanted);
      }
      const { instanceId } = await t.system.info({});
      const after = await instanceAfter(t, { instanceId, connections: [known(caller, 1)] });
      t.ok("a restore is still noticed under the new id", after !== instanceId, after);
    },
  },
  {
    name: "snapshots/remembers-a-thousand-connections",
    rules: ["22.1", "22.2"],
    needs: IN_FRAMES,
    exclusive: true,
    slow: true,
    timeoutMs: 120_000,
    async run(t) {
      const closed = await connectionWithOneCall(t);
      closed.close();
      const names = new Set<string>();
      const count = REMEMBERED_CONNECTIONS - SPARE_CONNECTIONS;
      for (const _ of range(1, count)) {
        const caller = await connectInFrames(t);
        names.add(Buffer.from(caller.greeting.connectionName).toString("hex"));
        caller.close();
      }
      t.equal("the count of different names", names.size, count);
      const { instanceId } = closed.greeting;
      const afterTruth = await instanceAfter(t, { instanceId, connections: [known(closed)] });
      t.equal("the instance id, after a true history of the oldest", afterTruth, instanceId);
      const afterMore = await instanceAfter(t, { instanceId, connections: [known(closed, 1)] });
      t.ok("the instance id is new, after one that tells of a call more", afterMore !== instanceId, afterMore);
    },
  },
];
