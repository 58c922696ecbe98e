import { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { check, cuts, cutUp, textOf } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { DialError } from "./connection.ts";
import { greetVmm } from "./hvsock.ts";

test("any reply, cut anywhere, is an OK line and the stream's first bytes, or a DialError", async () => {
  const line = fc.oneof(
    fc.nat().map((port) => `OK ${port}\n`),
    textOf("OK ", "1", "\n", "\r\n", "9".repeat(30)),
  );
  await check(
    fc.asyncProperty(line, fc.uint8Array(), cuts, async (text, more, places) => {
      const reply = Buffer.concat([Buffer.from(text), more]);
      // Like a real socket, this stream closes once it has read to the end.
      const socket = new Duplex({ read() {}, write: (_, __, done) => done(), allowHalfOpen: false });
      const outcome = greetVmm(socket, 1, new AbortController().signal).then(buffer, (error) => error);
      for (const piece of [...cutUp(reply, places), null]) await setImmediate(socket.push(piece));
      const [ok] = /^OK \d{1,60}\n/.exec(reply.toString("latin1")) ?? [];
      expect(await outcome).toEqual(ok ? reply.subarray(ok.length) : expect.any(DialError));
    }),
    500,
  );
});
