import { Hono } from "hono";
import { expect, test } from "vitest";
import { boundBodies } from "./bodies.ts";

function serve(bounds) {
  const app = new Hono()
    .onError((error, c) => c.text(error.message))
    .post("/", boundBodies({ bodyBytes: 10_000, arrivingBytes: 15_000, bodyMs: 60_000, ...bounds }))
    .post("/", async (c) => c.text(`took ${(await c.req.text()).length}`));
  /** The returned function starts a request, sends `bytes` bytes of its body, and leaves the body open. */
  return (bytes, headers = {}) => {
    const { readable: body, writable } = new TransformStream();
    const writer = writable.getWriter();
    const answer = app.request("/", { method: "POST", body, headers, duplex: "half" }).then((each) => each.text());
    return { answer, taken: writer.write(new Uint8Array(bytes)), end: () => writer.close().then(() => answer) };
  };
}

test("a body is refused by its announced size, or as it arrives", async () => {
  const send = serve();
  expect(await send(1, { "content-length": "10001" }).answer).toContain("over the limit of 10000 bytes");
  expect(await send(10_001).answer).toContain("over the limit of 10000 bytes");
  expect(await send(10_000).end()).toBe("took 10000");
});

test("a body that stalls is refused at the time limit", async () => {
  expect(await serve({ bodyMs: 10 })(1).answer).toContain("had not come whole after 10 ms");
});

test("bodies that are still arriving share one limit, and small bodies still pass", async () => {
  const send = serve();
  const held = [send(7500), send(7500)];
  await Promise.all(held.map(({ taken }) => taken));
  expect(await send(5000).answer).toContain("still arriving hold 15000 bytes");
  expect(await send(100).end()).toBe("took 100");
  expect(await held[0].end()).toBe("took 7500");
  expect(await send(5000).end()).toBe("took 5000");
  await held[1].end();
});
