// Runs the command in its arguments, with an HTTP server and a name server beside it. closed-network.ts starts it in
// new network and mount namespaces. Its first argument is a folder to serve.
import { execFileSync, spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import { basename, join } from "node:path";
import { busyboxProgram, parseArchitecture } from "@guestwire/image";

/** This address is reserved for documentation. It is outside the guest's subnet, so only a default route reaches it. */
const SERVER_ADDRESS = [192, 0, 2, 1];
/** The DNS question for the IPv4 address of server.test: each label after its length, then the type and the class. */
const QUESTION = Buffer.from("\x06server\x04test\0\0\x01\0\x01", "latin1");
const HEADER_BYTES = 12;

function answer(query: Buffer): Buffer {
  const known = query.includes(QUESTION, HEADER_BYTES);
  const question = query.subarray(HEADER_BYTES, query.indexOf(0, HEADER_BYTES) + 5);
  const flagsAndCounts = [0x81, 0x80, 0, 1, 0, known ? 1 : 0, 0, 0, 0, 0];
  const record = [0xc0, HEADER_BYTES, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, ...SERVER_ADDRESS];
  return Buffer.from([...query.subarray(0, 2), ...flagsAndCounts, ...question, ...(known ? record : [])]);
}

const [folder, program, ...args] = process.argv.slice(2) as [string, string, ...string[]];
if (Object.keys(networkInterfaces()).length > 0) throw new Error("this must run in a new network namespace");
const busybox = await busyboxProgram(parseArchitecture());
execFileSync(busybox, ["ip", "link", "set", "lo", "up"]);
execFileSync(busybox, ["ip", "address", "add", `${SERVER_ADDRESS.join(".")}/32`, "dev", "lo"]);
// QEMU forwards the guest's DNS queries to the server that /etc/resolv.conf names.
await writeFile(join(folder, "resolv.conf"), "nameserver 127.0.0.1\n");
execFileSync(busybox, ["mount", "--bind", join(folder, "resolv.conf"), "/etc/resolv.conf"]);

const names = createSocket("udp4", (query, { port, address }) => names.send(answer(query), port, address));
await once(names.bind(53, "127.0.0.1"), "listening");
for (const address of ["127.0.0.1", SERVER_ADDRESS.join(".")]) {
  const files = createServer(({ url = "" }, response) =>
    readFile(join(folder, basename(url))).then(
      (content) => response.end(content),
      () => response.writeHead(404).end(),
    ),
  );
  await once(files.listen(80, address), "listening");
}

const command = spawn(program, args, { stdio: "inherit" });
process.on("SIGTERM", () => command.kill());
command.on("exit", (code) => process.exit(code ?? 1));
