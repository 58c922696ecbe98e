// Checks that a caller who sends malformed or unfinished bytes harms no other caller, and starts no program.
import { randomBytes } from "node:crypto";
import type { Duplex } from "node:stream";
import { create } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { ExecRequestSchema, SpawnRequestSchema } from "@guestwire/protocol";
import { dial, parseTarget } from "@guestwire/transport";
import type { Case, Context } from "../case.ts";
import { sharesItsBackend } from "./support/connections.ts";
import { COUNT, GATE, lineIn, meanwhile, openGate, range, runs } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { code } from "./support/records.ts";
import { execute } from "./support/ways.ts";

const PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/**
 * Invalid bytes. HTTP/2 reads the zeros as DATA on stream 0, which is an error. An unknown frame type would not do, as
 * a proxy may skip it.
 */
const NONSENSE = Buffer.concat([Buffer.alloc(9), Buffer.alloc(256, 0xff), Buffer.from("\r\n\r\n")]);
/** An `args` field that claims 127 bytes, at the very end of its message. Everything before it is a valid start. */
const CUT_SHORT = [{ no: 2, wireType: WireType.LengthDelimited, data: Uint8Array.of(127) }];

export const malformed: Case[] = [
  {
    name: "wire/malformed-bytes",
    rules: ["1.9"],
    needs: ["protocol"],
    async run(t) {
      const bystander = meanwhile(execute(t, t.sh(`echo yes > began; ${GATE}; echo unharmed`)));
      await lineIn(t, "began");
      // Each call gets a new connection, because the backend may have closed the previous one.
      const client = () => t.connect({ wire: { encoding: "binary" } }).process;
      const exec = Object.assign(create(ExecRequestSchema, t.sh(COUNT)), { $unknown: CUT_SHORT });
      await t.rejects("an Exec that is cut short", client().exec(exec));
      if (t.has("exec")) {
        const value = Object.assign(create(SpawnRequestSchema, t.sh(COUNT)), { $unknown: CUT_SHORT });
        const events = client().stream({ execution: { case: "start", value } });
        await t.rejects("a Stream that is cut short", events[Symbol.asyncIterator]().next());
      }
      for (const preface of ["", PREFACE]) {
        const socket = await rawConnection(t);
        const closed = new Promise((resolve) => socket.on("error", resolve).on("end", resolve).on("close", resolve));
        socket.write(Buffer.concat([Buffer.from(preface), NONSENSE]));
        await t.within(`the backend closing a connection that sent ${preface && "a preface and "}nonsense`, closed);
      }
      await openGate(t);
      t.like("an Exec that ran meanwhile", await bystander, { stdout: "unharmed\n", record: { exit: code(0) } });
      await t.within("an answer on a new connection", t.connect().system.info({}));
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "wire/unfinished-connections",
    rules: ["1.9"],
    needs: ["protocol"],
    async run(t) {
      for (const beginning of ["", PREFACE.slice(0, 10)]) {
        const socket = await rawConnection(t);
        socket.write(beginning);
        const what = `a connection that sent ${JSON.stringify(beginning)}`;
        await t.within(`an answer on a new connection, while ${what} stays open`, t.connect().system.info({}));
        socket.destroy();
        await t.within(`an answer on a new connection, after ${what} has closed`, t.connect().system.info({}));
      }
    },
  },
  {
    name: "wire/unfinished-requests",
    rules: ["1.9"],
    needs: ["protocol"],
    async run(t) {
      if (!sharesItsBackend(t)) t.unsupported("a second connection may lead to another backend");
      // Random text stays long if the wire compresses it.
      const request = () => ({ ...t.sh(COUNT, randomBytes(15_000).toString("hex")), id: t.id() });
      const senders: Record<string, (client: Context["process"]) => Promise<unknown>> = {
        Exec: (client) => client.exec(request()),
        ...(t.has("exec") && { Stream: (client) => start(t, request(), {}, client) }),
      };
      for (const [name, send] of Object.entries(senders)) {
        const relay = await t.relay();
        const { process, system } = t.connect({ target: relay.target });
        await system.info({});
        const stalled = relay.at({ direction: "up", bytes: 10_000 }, "stall");
        meanwhile(send(process));
        await t.within(`the first part of the ${name} passing the relay`, stalled);
        // Run several commands, because the first may overtake the unfinished request inside the backend.
        for (const _ of range(1, 3))
          await t.within(`an answer while another caller's ${name} is half sent`, t.run(":"));
        relay.cut();
        await t.within(`an answer after a half-sent ${name} was cut off`, t.run(":"));
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
];

async function rawConnection(t: Context): Promise<Duplex> {
  const socket = await dial(parseTarget(t.target));
  t.defer(() => socket.destroy());
  return socket.on("error", () => {}).resume();
}
