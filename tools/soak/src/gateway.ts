// The gateway under test: a process that can be killed and started again on the same data, and calls to its routes.
// In some builds of Node, loading node:dns opens /dev/urandom, and child processes inherit that descriptor. Loading it
// now gives it to the first gateway too, so that the census does not take it for a leak in a later one.
import "node:dns";
import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { join } from "node:path";
import { type RunningCli, startCli } from "@guestwire/testing";
import { readTokenFile } from "@guestwire/transport/settings-files";
import { VMError } from "./built-client.ts";

export const GUEST = "soak";
const MAX_TRIES = 30;

interface Call {
  body?: object;
  idempotencyKey?: string;
}

/** A call broke off because the soak killed the gateway. */
export class GatewayKilled extends Error {
  /** `received` is the part of the answer's body that had arrived. */
  constructor(readonly received: string) {
    super("the gateway was killed");
  }
}

export class Gateway {
  /** A Unix socket, since another program could take a TCP port while no gateway runs. */
  readonly socketPath: string;
  token = "";
  kills = 0;
  #cli!: RunningCli;
  #started: Promise<void> | undefined;
  readonly #connections = new Agent({ keepAlive: true, timeout: 30_000 });

  constructor(
    private readonly guestTarget: string,
    private readonly dataDirectory: string,
    private readonly env: Record<string, string>,
  ) {
    this.socketPath = `${dataDirectory}.sock`;
  }

  get pid(): number {
    return this.#cli.process.pid as number;
  }

  async start(): Promise<void> {
    const places = ["--data", this.dataDirectory, "--listen", `unix:${this.socketPath}`];
    const cli = startCli(["gateway", ...places, "--guest", `${GUEST}=${this.guestTarget}`], { env: this.env });
    this.#cli = cli;
    await Promise.race([once(cli.process.stdout, "data"), cli.result]);
    if (!cli.stdout) throw new Error(`the gateway did not start: ${cli.stderr}`);
    this.token = readTokenFile(join(this.dataDirectory, "token"));
  }

  /** Sends SIGKILL, and starts another gateway once `whileDown` is done. Calls wait for the new gateway. */
  killAndRestart(whileDown: () => Promise<unknown>): Promise<void> {
    this.kills++;
    this.#cli.process.kill("SIGKILL");
    this.#started = this.#cli.result.then(async () => {
      this.closeConnections();
      await Promise.all([whileDown(), this.start()]);
    });
    return this.#started;
  }

  /** For a call that is safe to repeat. Resolves with the body of a success, and repeats the call after a kill. */
  async call(method: string, path: string, call: Call = {}): Promise<string> {
    for (;;) {
      try {
        return await this.callOnce(method, path, call);
      } catch (error) {
        if (!(error instanceof GatewayKilled)) throw error;
      }
    }
  }

  /** Resolves with the body of a success. Rejects with `GatewayKilled`, or with the gateway's error as a VMError. */
  async callOnce(method: string, path: string, call: Call = {}): Promise<string> {
    for (let tries = 1; ; tries++) {
      const { status, text } = await this.#send(method, path, call);
      if (status < 300) return text;
      const { code, message, detail } = JSON.parse(text);
      // While its connection to the guest is cut, the gateway refuses starts. The ledger shows that they did not run.
      if (status === 503 && detail.started === "no" && tries < MAX_TRIES) continue;
      throw new VMError(code, `${method} ${path}: ${status} ${message}`, detail);
    }
  }

  /** Closes the connections that are kept for later calls. */
  closeConnections(): void {
    this.#connections.destroy();
  }

  async stop(): Promise<void> {
    await this.#started?.catch(() => {});
    this.closeConnections();
    this.#cli.process.kill();
    await this.#cli.result;
  }

  async #send(method: string, path: string, { body, idempotencyKey }: Call): Promise<{ status: number; text: string }> {
    const headers = {
      authorization: `Bearer ${this.token}`,
      ...(body && { "content-type": "application/json" }),
      ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
    };
    const killsBefore = this.kills;
    await this.#started;
    let text = "";
    try {
      const sent = request({ socketPath: this.socketPath, path, method, headers, agent: this.#connections });
      // An error after the answer has begun also ends the loop below.
      sent.on("error", () => {});
      const [response] = (await once(sent.end(JSON.stringify(body)), "response")) as [IncomingMessage];
      for await (const chunk of response.setEncoding("utf8")) text += chunk;
      return { status: response.statusCode ?? 0, text };
    } catch (error) {
      throw this.kills > killsBefore ? new GatewayKilled(text) : error;
    }
  }
}
