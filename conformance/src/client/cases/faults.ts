// Checks a client against lost answers, cut connections and malformed replies. It must retry without running anything
// twice, resume without losing a byte, and never invent a result.
import { randomBytes } from "node:crypto";
import { errorCodes } from "@guestwire/protocol";
import { MiB } from "../../cases/support/programs.ts";
import type { ClientCase, ClientContext } from "../context.ts";
import type { ProxiedCall } from "../proxy/index.ts";

const handle = "child";
const stdout = { handle, stream: "stdout" } as const;
/**
 * Prints "first-part", and the rest once the file `go` exists. The quotes keep that text out of the record, so a proxy
 * finds it only in the output.
 */
const TWO_PARTS = 'echo first-"part"; until [ -e go ]; do sleep 0.1; done; echo second; exit 6';

const streams = ({ method }: ProxiedCall): boolean => method === "Stream" || method === "Attach";
const starts = (call: ProxiedCall): boolean => streams(call) || call.method === "Exec" || call.method === "Spawn";

export const faultCases: ClientCase[] = [
  ...(["exec", "spawn"] as const).flatMap((op): ClientCase[] => [
    { name: `client/faults/${op}-runs-once`, rules: ["4.2"], run: (t) => runsOnce(t, op) },
    { name: `client/faults/cancel-overtakes-${op}`, rules: ["4.5"], run: (t) => cancelOvertakesStart(t, op) },
  ]),
  {
    name: "client/faults/signal-is-sent-once",
    rules: ["7.4"],
    async run(t) {
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target });
      const script = 'trap "echo x >> count" USR1; echo > ready; until [ -e go ]; do sleep 0.1; done; sleep 0.1';
      await client.call("spawn", { handle, ...t.job(script) });
      await t.written("ready");
      let dropped = false;
      proxy.onCall = (call) => {
        if (call.method !== "Signal" || dropped) return call.forward();
        dropped = true;
        return call.forwardAndDropReply();
      };
      const kill = client.call("kill", { handle, signal: "SIGUSR1" });
      await t.written("count");
      proxy.cut();
      t.like("kill", await kill, { delivered: true });
      await t.run(": > go");
      await client.call("exit", { handle });
      t.equal("the signals that arrived", await t.written("count"), "x");
    },
  },
  ...(["cut", "silence"] as const).map(
    (fault): ClientCase => ({
      name: `client/faults/resume-after-${fault}`,
      rules: ["8.9"],
      async run(t) {
        const relay = await t.relay();
        const client = await t.client({ target: relay.target, silenceMs: Math.min(t.patience(1500), 6000) });
        await client.call("spawn", { handle, ...t.job(TWO_PARTS) });
        await t.readUntil(client, handle, "first-part\n");
        relay[fault]();
        await t.run(": > go");
        t.digest("the rest of stdout", await client.call("drain", stdout), "second\n");
        t.equal("the exit", await client.call("exit", { handle }), { code: 6 });
      },
    }),
  ),
  {
    name: "client/faults/cuts-in-both-directions",
    rules: ["8.9", "9.3"],
    async run(t) {
      const relay = await t.relay();
      relay.chaos({ minBytes: MiB / 2, maxBytes: 2 * MiB });
      const client = await t.client({ target: relay.target });
      const data = randomBytes(12 * MiB);
      await client.call("spawn", { handle, ...t.job("cat"), openStdin: true });
      const file = await t.hostFile(data);
      const writing = client.call("write", { handle, file }).then(() => client.call("endInput", { handle }));
      const [echoed] = await Promise.all([client.call("drain", stdout), writing]);
      t.digest("stdout", echoed, data);
      t.ok("the relay cut some connections", relay.faults > 0);
    },
  },
  {
    name: "client/faults/result-larger-than-the-link-carries",
    rules: ["8.1", "8.16"],
    needs: ["records"],
    async run(t) {
      const relay = await t.relay();
      const client = await t.client({ target: relay.target, reconnectMs: t.patience(10_000) });
      const cutAgain = (): unknown => relay.at({ direction: "down", bytes: 400_000 }, "cut").then(cutAgain);
      cutAgain();
      // The child holds the output open, and goes on printing after the result is complete.
      const script = "head -c 900000 /dev/zero; (until [ -e go ]; do sleep 0.1; done; echo later >&2) &";
      const exec = client.call("exec", t.job(script));
      await t.until("the first cut", () => relay.faults > 0);
      await t.run(": > go");
      const result = await exec;
      t.digest("stdout", result.stdout, Buffer.alloc(900_000));
      t.digest("stderr", result.stderr, "");
    },
  },
  {
    name: "client/faults/proxy-time-limit",
    rules: ["4.2", "8.9"],
    async run(t) {
      const relay = await t.relay();
      relay.cutEvery(Math.min(t.patience(1000), 3000));
      const client = await t.client({ target: relay.target });
      const call = client.call("exec", t.job(`echo x >> count; ${TWO_PARTS}`));
      await t.written("count");
      const before = relay.faults;
      await t.until("two cuts", () => relay.faults >= before + 2, 30_000);
      await t.run(": > go");
      t.digest("stdout", (await call).stdout, "first-part\nsecond\n");
      t.equal("the runs", await t.written("count"), "x");
    },
  },
  {
    name: "client/faults/goaway",
    rules: ["1.1"],
    http2: true,
    async run(t) {
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target });
      await client.call("spawn", { handle, ...t.job(TWO_PARTS) });
      for (let round = 0; round < 3; round++) {
        proxy.goAway();
        t.digest("a call after GOAWAY", (await client.call("exec", t.job("echo on"))).stdout, "on\n");
      }
      await t.run(": > go");
      t.digest("a stream from before it", await client.call("drain", stdout), "first-part\nsecond\n");
    },
  },
  {
    name: "client/faults/reset-is-a-lost-answer",
    rules: ["4.2", "8.9", "21.11"],
    async run(t) {
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target });
      const struck = new Set<string>();
      proxy.onCall = async (call) => {
        if (!starts(call) || struck.has(call.method)) return call.forward();
        struck.add(call.method);
        await call.forwardAndDropReply();
        call.reset();
      };
      t.digest("exec", (await client.call("exec", t.job("echo x >> count; echo one"))).stdout, "one\n");
      await client.call("spawn", { handle, ...t.job("echo y >> count; echo two") });
      t.digest("spawn", await client.call("drain", stdout), "two\n");
      t.equal("the runs", await t.written("count"), "x\ny");
    },
  },
  {
    name: "client/faults/stream-ends-early",
    rules: ["5.3"],
    async run(t) {
      const proxy = await t.proxy();
      let ended: Promise<void> | undefined;
      proxy.onCall = (call) => {
        if (!streams(call) || ended) return call.forward();
        ended = call.forwardUntil("first-part");
        return ended;
      };
      const client = await t.client({ target: proxy.target });
      await client.call("spawn", { handle, ...t.job(TWO_PARTS) });
      const output = client.call("drain", stdout);
      await t.until("a stream", () => ended !== undefined);
      await ended;
      await t.run(": > go");
      t.digest("stdout", await output, "first-part\nsecond\n");
      t.equal("the exit", await client.call("exit", { handle }), { code: 6 });
    },
  },
  {
    name: "client/faults/lost-for-good",
    rules: ["5.3"],
    async run(t) {
      const relay = await t.relay();
      const client = await t.client({ target: relay.target, reconnectMs: 500 });
      await client.call("spawn", { handle, ...t.job(TWO_PARTS) });
      await t.readUntil(client, handle, "first-part\n");
      const exec = client.call("exec", t.job("echo > started; sleep 600"));
      await t.written("started");
      relay.refusing = true;
      relay.cut();
      await t.rejects("stdout", client.call("drain", stdout), "UNAVAILABLE");
      await t.rejects("the exit", client.call("exit", { handle }), "UNAVAILABLE");
      const { facts } = await t.rejects("an exec under way", exec, "UNAVAILABLE");
      t.ok("it does not claim that the program never started", facts.started !== "no", facts);
    },
  },
  {
    name: "client/faults/malformed-reply",
    rules: ["5.3"],
    async run(t) {
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target, reconnectMs: 500 });
      for (const body of [Buffer.alloc(0), Buffer.alloc(64, 0xff)]) {
        proxy.onCall = (call) => (starts(call) ? call.answer(body) : call.forward());
        const exec = client.call("exec", t.job(":"));
        const spawn = client.call("spawn", { handle, ...t.job(":") }).then(() => client.call("exit", { handle }));
        for (const [what, call] of Object.entries({ exec, spawn })) {
          const { code } = await t.rejects(`${what} answered with ${body.length} wrong bytes`, call);
          t.ok("the error has one of the protocol's codes", code && errorCodes.all.includes(code), code);
        }
      }
    },
  },
  {
    name: "client/connect/waits-for-a-booting-guest",
    rules: ["1.3"],
    async run(t) {
      const relay = await t.relay();
      relay.refusing = true;
      await t.rejects("a connect with little patience", t.client({ target: relay.target, waitMs: 200 }), "UNAVAILABLE");
      const refused = relay.connections;
      const connect = t.driver().call("connect", { target: relay.target, token: t.token, waitMs: t.patience(60_000) });
      await t.until("two more attempts", () => relay.connections >= refused + 2, 30_000);
      relay.refusing = false;
      t.like("the connect", await connect, { instanceId: t.info.instanceId });
    },
  },
  {
    name: "client/faults/restored-guest-does-not-run-it-again",
    rules: ["4.6"],
    needs: ["restored"],
    exclusive: true,
    async run(t) {
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target });
      // To the client, a start that was lost on its way is the same as one that a restored snapshot forgot.
      let lost = false;
      proxy.onCall = (call) => {
        if (!starts(call) || lost) return call.forward();
        lost = true;
        return undefined;
      };
      const call = client.call("exec", t.job(": > ran"));
      await t.until("the start", () => lost);
      await t.system.restored({});
      proxy.cut();
      await t.rejects("the exec", call, "INTERRUPTED");
      t.equal("the folder", await t.run("ls"), "");
      t.digest("a new exec", (await client.call("exec", t.job("echo on"))).stdout, "on\n");
    },
  },
];

/**
 * Drops the answer to a start, and checks that the retry does not run it again. The case gives no id, so the client
 * must generate one.
 */
async function runsOnce(t: ClientContext, op: "exec" | "spawn"): Promise<void> {
  const proxy = await t.proxy();
  let dropped = false;
  proxy.onCall = (call) => {
    if (!starts(call) || dropped) return call.forward();
    dropped = true;
    return call.forwardAndDropReply();
  };
  const client = await t.client({ target: proxy.target });
  const job = t.sh('echo "$GUESTWIRE_EXECUTION" >> runs; echo done');
  const output =
    op === "exec"
      ? client.call("exec", job).then((result) => result.stdout)
      : client.call("spawn", { handle, ...job }).then(() => client.call("drain", stdout));
  const first = await t.written("runs");
  t.id(first.slice(first.lastIndexOf("/") + 1));
  proxy.cut();
  t.digest("stdout", await output, "done\n");
  t.equal("the runs", await t.written("runs"), first);
}

async function cancelOvertakesStart(t: ClientContext, op: "exec" | "spawn"): Promise<void> {
  const proxy = await t.proxy();
  let held: ProxiedCall | undefined;
  let delivered: Promise<void> | undefined;
  proxy.onCall = async (call) => {
    if (starts(call) && !held) {
      held = call;
      return;
    }
    await call.forward();
    // Deliver the held start after its Cancel. A client may be waiting for that start's answer, so the answer is
    // forwarded too.
    if (call.method === "Cancel") delivered ??= held?.forward().catch(() => {});
  };
  const client = await t.client({ target: proxy.target });
  const job = t.job(": > ran");
  const call = op === "exec" ? client.call("exec", job) : client.call("spawn", { handle, ...job });
  await t.until("the start", () => held);
  await call.abort();
  await t.until("a Cancel from the client", () => delivered !== undefined);
  await t.rejects(`the aborted ${op}`, call, "ABORTED");
  await delivered;
  t.equal("the folder", await t.run("ls"), "");
}
