import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { launchGateway, readEvents, sh, sharedGateway } from "../../fixtures/gateway.ts";

const t = sharedGateway();

/**
 * Runs a request through each of the three routes. For each, it returns stdout and whether the route reported masking.
 */
async function onEveryRoute(request, guest = "box", gateway = t.gateway) {
  const { body } = await gateway.call("POST", `/v1/guests/${guest}/exec`, request);
  const streamed = await readEvents(await gateway.send("POST", `/v1/guests/${guest}/exec/stream`, request)).rest();
  const stored = await gateway.log(await gateway.run(request, guest));
  for (const { all, exit } of [streamed, stored])
    expect(all.some(({ event, masked }) => event === "stdout" && masked)).toBe(exit.masked);
  return {
    exec: [body.stdout, body.masked],
    stream: [streamed.stdout, streamed.exit.masked],
    stored: [stored.stdout, stored.exit.masked],
  };
}
const everywhere = (stdout, masked) => ({ exec: [stdout, masked], stream: [stdout, masked], stored: [stdout, masked] });
const using = { argv: sh("echo using $TOKEN now") };

test("a well-known name, plainEnv and a value such as true are never masked", async () => {
  const variables = { env: { NODE_ENV: "production", VERBOSE: "true", N: "1" }, plainEnv: { STAGE: "production" } };
  const request = { argv: sh("echo reproduction $STAGE $VERBOSE $N"), ...variables };
  expect(await onEveryRoute(request)).toEqual(everywhere("reproduction production true 1\n", false));
});

test.each([
  ["ends in a newline", "opensesame\n", "**********"],
  ["has several lines", "first-line\n  second  line\n", "********** ***********"],
  ["has 7 bytes", "hunter2", "*******"],
])("a secret that %s", async (_, TOKEN, mask) => {
  const masked = `using ${mask} now\n`;
  expect(await onEveryRoute({ ...using, secretEnv: { TOKEN } })).toEqual(everywhere(masked, true));

  const name = `entry-${TOKEN.length}`;
  await t.gateway.call("POST", "/v1/guests", { name, target: t.agent.target, env: { TOKEN } });
  expect(await onEveryRoute(using, name)).toEqual(everywhere(masked, true));

  const exact = `using ${TOKEN.trim().split(/\s+/).join(" ")} now\n`;
  const env = { TOKEN };
  expect(await onEveryRoute({ ...using, env })).toEqual({ ...everywhere(exact, false), stored: [masked, true] });
});

test("secretEnv is masked whatever its name or length, and a name cannot be both secret and plain", async () => {
  expect(await onEveryRoute({ argv: sh("echo $USER"), secretEnv: { USER: "Q" } })).toEqual(everywhere("*\n", true));
  for (const route of ["exec", "execs"]) {
    const request = { ...using, secretEnv: { TOKEN: "a" }, plainEnv: { TOKEN: "a" } };
    expect((await t.gateway.call("POST", `/v1/guests/box/${route}`, request)).status).toBe(400);
  }
});

test("a guest's env file is secret, and its plain env file is not", async () => {
  const file = (name, text) => {
    writeFileSync(join(t.agent.dir, name), text);
    return `box=${join(t.agent.dir, name)}`;
  };
  const gateway = await launchGateway([
    ...["--guest", `box=${t.agent.target}`, "--guest-env-file", file("secret", "TOKEN=abc\nTZ=Europe/Paris")],
    ...["--guest-plain-env-file", file("plain", "REGION=eu-west-1")],
  ]);
  onTestFinished(gateway.stop);
  const shown = await onEveryRoute({ argv: sh("echo $TOKEN $TZ $REGION") }, "box", gateway);
  expect(shown).toEqual(everywhere("*** Europe/Paris eu-west-1\n", true));
});

test("a WebSocket never shows a secret, even one that comes in two parts", async () => {
  const id = await t.gateway.run({ argv: ["cat"], stdin: true, secretEnv: { KEY: "opensesame" } });
  const live = await t.gateway.socket(id, "?readOnly=false");
  live.socket.send(Buffer.from("say open"));
  await expect.poll(() => live.text).toBe("say ");
  const late = await t.gateway.socket(id);
  live.socket.send(Buffer.from("sesame, op"));
  live.control({ kind: "stdin_eof" });
  for (const peer of [live, late]) {
    await peer.closed;
    expect(peer.text).toBe("say **********, op");
    expect(peer.frames.some(({ kind, masked }) => kind === "output" && masked)).toBe(true);
  }
});

test("a terminal echoes a key that a secret begins with", async () => {
  const id = await t.gateway.run({ argv: ["cat"], terminal: true, secretEnv: { KEY: "sesame" } });
  const peer = await t.gateway.socket(id, "?readOnly=false");
  peer.socket.send(Buffer.from("ls"));
  await expect.poll(() => peer.text).toBe("ls");
  peer.socket.send(Buffer.from(" sesame\n"));
  await expect.poll(() => peer.text).toBe("ls ******\r\nls ******\r\n");
  await t.gateway.call("POST", `/v1/execs/${id}/cancel`);
});
