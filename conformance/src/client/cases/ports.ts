// Checks a client's `dial`, `waitForPort` and `stats`.
import { randomBytes } from "node:crypto";
import { startServer, unusedPort } from "../../cases/support/server.ts";
import type { ClientCase } from "../context.ts";

export const portCases: ClientCase[] = [
  {
    name: "client/ports/dial",
    rules: ["18.1", "18.2", "18.3", "18.6"],
    needs: ["tunnel"],
    async run(t) {
      const client = await t.client();
      const closed = unusedPort();
      await t.rejects(
        "waiting for a closed port",
        client.call("waitForPort", { port: closed, timeoutMs: 100 }),
        "TIMED_OUT",
      );
      await t.rejects("a closed port", client.call("dial", { port: closed }), {
        code: "IO_FAILED",
        errno: "ECONNREFUSED",
      });
      const port = await startServer(t, "cat; echo over");
      await client.call("waitForPort", { port });
      const data = randomBytes(6 << 20);
      t.digest(
        "what came back",
        await client.call("dial", { port, file: await t.hostFile(data) }),
        Buffer.concat([data, Buffer.from("over\n")]),
      );
    },
  },
  {
    name: "client/ports/a-cut-is-no-end",
    rules: ["18.5"],
    needs: ["tunnel"],
    async run(t) {
      const relay = await t.relay();
      const client = await t.client({ target: relay.target });
      const port = await startServer(t, "echo x >> count; echo first-part; exec sleep 600");
      void relay.at({ direction: "down", text: "first-part" }, "cut");
      await t.rejects("the tunnel", client.call("dial", { port }), "UNAVAILABLE");
      t.equal("the connections that the server got", await t.written("count"), "x");
    },
  },
  {
    name: "client/stats/figures",
    rules: ["19.1"],
    needs: ["stats"],
    async run(t) {
      await t.spawn(t.sh("sleep 600"));
      const { memory, cpu } = await t.system.stats({});
      const answer = await (await t.client()).call("stats", {});
      t.like("stats", answer, { memoryTotalBytes: Number(memory?.totalBytes), cpuCount: cpu?.count });
      t.between("the active executions", answer.running, 1, t.limits.maxRunning);
    },
  },
];
