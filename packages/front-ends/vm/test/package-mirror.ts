// A Python package index on the host's loopback, with one package in it.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { runOnHost } from "@guestwire/image";

const WHEEL = "greeting-1.0-py3-none-any.whl";

export interface Mirror extends AsyncDisposable {
  port: number;
  /** How often the package has been fetched. */
  downloads: number;
}

/** Starts the index. Its package is `greeting`, whose `TEXT` is set to `text`. The wheel is built in `folder`. */
export async function startMirror(folder: string, text: string): Promise<Mirror> {
  const files = {
    "greeting/__init__.py": `TEXT = ${JSON.stringify(text)}\n`,
    "greeting/ballast": randomBytes(1 << 20),
    "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
    "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greeting-1.0.dist-info/RECORD": "",
  };
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  const parts = ["greeting", "greeting-1.0.dist-info"].map((name) => join(folder, name));
  await runOnHost(["python3", "-m", "zipfile", "--create", join(folder, WHEEL), ...parts]);

  const server = createServer((request, response) => {
    if (request.url === "/simple/greeting/") {
      response.writeHead(200, { "content-type": "text/html" }).end(`<a href="/${WHEEL}">${WHEEL}</a>`);
    } else if (request.url === `/${WHEEL}`) {
      mirror.downloads++;
      response.end(readFileSync(join(folder, WHEEL)));
    } else {
      response.writeHead(404).end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const mirror: Mirror = {
    port: (server.address() as AddressInfo).port,
    downloads: 0,
    [Symbol.asyncDispose]: async () => void server.close().closeAllConnections(),
  };
  return mirror;
}
