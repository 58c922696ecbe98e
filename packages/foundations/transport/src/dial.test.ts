import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { dial } from "./dial.ts";
import { parseTarget } from "./target.ts";

async function serve(onSocket) {
  const dir = await mkdtemp(join(tmpdir(), "guestwire-dial-"));
  const path = join(dir, "s");
  const server = createServer((socket) => onSocket(socket.on("error", () => {}))).listen(path);
  await once(server, "listening");
  onTestFinished(async () => {
    server.close();
    await rm(dir, { recursive: true });
  });
  return path;
}

test("hvsock asks for the port, and keeps the bytes that follow the OK line", async () => {
  const path = await serve((socket) => socket.once("data", (line) => socket.end(`OK 1073741824\nasked ${line}`)));
  expect(await text(await dial(parseTarget(`hvsock:${path}:52`)))).toBe("asked CONNECT 52\n");
});

test.each([
  ["closes", "", "nothing in the guest is listening on vsock port 4747"],
  ["refuses", "NO\n", 'answered "NO\\n"'],
  ["never ends its line", "x".repeat(100_000), "is this a hybrid vsock socket"],
])("hvsock names a VMM that %s", async (_, reply, words) => {
  const path = await serve((socket) => socket.once("data", () => socket.end(reply)));
  await expect(dial(parseTarget(`hvsock:${path}`))).rejects.toThrow(words);
});

test("an hvsock dial that is given up stays until the VMM has answered", async () => {
  const abort = new AbortController();
  let vmm: Socket;
  const path = await serve((socket) => {
    vmm = socket.once("data", () => abort.abort(new Error("enough")));
  });
  await expect(dial(parseTarget(`hvsock:${path}`), { signal: abort.signal })).rejects.toThrow("enough");
  const closed = once(vmm, "close");
  expect(await new Promise((resolve) => vmm.write("OK 1\n", resolve))).toBeFalsy();
  await closed;
});

test("a missing socket and an overlong path are named", async () => {
  await expect(dial(parseTarget("unix:/nonexistent/agent.sock"))).rejects.toMatchObject({
    message: expect.stringContaining("no such socket"),
    permanent: false,
  });
  await expect(dial(parseTarget(`unix:/nonexistent/${"a".repeat(100)}`))).rejects.toMatchObject({
    message: expect.stringContaining("113 bytes"),
    permanent: true,
  });
});

test("a command carries bytes both ways, and ends when the connection does", async () => {
  const connection = await dial(parseTarget("command:cat"));
  connection.write("hello");
  expect(String((await once(connection, "data"))[0])).toBe("hello");
  connection.destroy();
  await connection.finished;
});

test("a command is out of reach of the caller's Ctrl-C", async () => {
  const first = async (command) => {
    const connection = await dial(parseTarget(`command:${command}; cat`));
    const [bytes] = await once(connection, "data");
    connection.destroy();
    return String(bytes).trim();
  };
  const [pid, session] = (await first("cut -d' ' -f1,6 /proc/$$/stat")).split(" ");
  expect(session).toBe(pid);
  // A command that may prompt for a password, such as ssh, stays in the caller's session. It ignores SIGINT instead.
  expect(await first(": ssh box; kill -INT $$; echo alive")).toBe("alive");
});

test.each([
  ["echo 'no route to box' >&2; exit 255", "exited with code 255: no route to box", false],
  ["guestwire-no-such-program", "not found", true],
  ["kill -KILL $$", "killed by SIGKILL", false],
])("the failure of `%s` is explained", async (command, words, permanent) => {
  const [error] = await once(await dial(parseTarget(`command:${command}`)), "error");
  expect(error).toMatchObject({ message: expect.stringContaining(words), permanent });
});
