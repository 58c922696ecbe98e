import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { startCli } from "@guestwire/testing";
import { readTokenFile } from "@guestwire/transport/settings-files";

export const GUEST = "soak";
const MAX_TRIES = 30;

export interface Gateway {
  pid: number;
  /** The guest, for an SDK. */
  target: string;
  token: string;
  /** Resolves with the body of a success. */
  call(method: string, path: string, body?: object): Promise<string>;
  /** Closes the connections that `call` has kept. */
  hangUp(): void;
  stop(): Promise<unknown>;
}

/** Starts the built gateway in front of one guest. */
export async function startGateway(guest: string, data: string, env: Record<string, string>): Promise<Gateway> {
  const cli = startCli(["gateway", "--data", data, "--listen", "127.0.0.1:0", "--guest", `${GUEST}=${guest}`], { env });
  await Promise.race([once(cli.process.stdout, "data"), cli.result]);
  if (!cli.stdout) throw new Error(`the gateway did not start: ${cli.stderr}`);
  const [url, token] = [cli.stdout.trim(), readTokenFile(join(data, "token"))];
  const agent = new Agent({ keepAlive: true, timeout: 30_000 });
  return {
    pid: cli.process.pid as number,
    target: `${url}/guests/${GUEST}`,
    token,
    async call(method, path, body) {
      const headers = { authorization: `Bearer ${token}`, ...(body && { "content-type": "application/json" }) };
      for (let tries = 1; ; tries++) {
        const sent = request(url + path, { method, headers, agent }).end(JSON.stringify(body));
        const [response] = (await once(sent, "response")) as [IncomingMessage];
        const [status = 0, answer] = [response.statusCode, await text(response)];
        if (status < 300) return answer;
        // While its connection to the guest is cut, the gateway refuses starts. The ledger shows that they did not run.
        const refused = status === 503 && JSON.parse(answer).detail.started === "no";
        if (!refused || tries === MAX_TRIES) throw new Error(`${method} ${path}: ${status} ${answer}`);
      }
    },
    hangUp: () => agent.destroy(),
    stop() {
      agent.destroy();
      cli.process.kill();
      return cli.result;
    },
  };
}
