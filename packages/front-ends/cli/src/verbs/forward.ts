import { isIP } from "node:net";
import type { GuestPort, ReverseOptions, VM } from "@guestwire/client";
import { type Command, InvalidArgumentError } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { escapeControls } from "../escape-controls.ts";
import { EXIT, note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, printLine } from "../print.ts";
import { catchingSignals } from "../signals.ts";

interface Mapping {
  localPort: number;
  guestPort: GuestPort;
}

type ReverseMapping = Pick<ReverseOptions, "guestPort" | "host" | "hostPort">;

interface Options extends ConnectOptions {
  reverse?: ReverseMapping[];
  user?: string;
  bind: string;
  json?: boolean;
}

/** Each of this many first failures of a reverse tunnel gets its own line on stderr. */
const FAILURES_PRINTED = 8;

export function define(command: Command): void {
  addConnectOptions(command)
    .argument(
      "[[local_port:][guest_address:]guest_port...]",
      "guest_port may be the path of a Unix socket; local_port 0 is any free one",
      collectMapping,
    )
    .option(
      "-R, --reverse <guest_port:[host:]host_port>",
      "listen in the guest, and connect from here; either port may be the path of a Unix socket (repeatable)",
      collectReverseMapping,
    )
    .option("-u, --user <user>", "who owns the sockets that -R makes in the guest, and alone may connect to them")
    .option("--bind <address>", "the address to listen on; whoever reaches it reaches the guest's server", "127.0.0.1")
    .option("--json", "print each listener as an object")
    .action((mappings: Mapping[], options: Options) => {
      const { reverse = [], user } = options;
      if (mappings.length + reverse.length === 0) throw new Error("give a port to forward, as 8080:80 or -R 3142:3142");
      if (user !== undefined && reverse.every(({ guestPort }) => typeof guestPort === "number"))
        throw new Error("--user is only for a socket in the guest, as in -R /tmp/app.sock:8080");
      let stop = (): void => {};
      const stopped = new Promise<void>((resolve) => {
        stop = resolve;
      });
      return withVM(options, (vm) =>
        catchingSignals(stop, async () => {
          // The listening is raced with `stopped`, so that a signal also ends the wait for a guest that does not
          // answer.
          const listening = listenOnAll(vm, mappings, options);
          await Promise.race([stopped, listening.then((endings) => Promise.race(endings))]);
        }),
      );
    });
  addExamples(command, [
    ["guestwire forward 3000", "http://127.0.0.1:3000 reaches the guest's port 3000, until Ctrl-C"],
    ["guestwire forward 8080:80 0:5432", "two at once, the second on any free port"],
    ["guestwire forward 8080:127.0.1.1:80", "a server on another of the guest's own addresses"],
    ["guestwire forward 2375:/run/app.sock", "a Unix socket in the guest"],
    ["guestwire forward -R 3142:8080", "the guest's port 3142 reaches this machine's port 8080"],
    ["guestwire forward -R 5432:db.internal:5432", "it reaches a server that this machine can reach"],
  ]);
}

/**
 * Opens every listener and prints a line for each. Returns one promise for each listener in the guest, which resolves
 * if that listener is lost permanently.
 */
async function listenOnAll(vm: VM, mappings: Mapping[], options: Options): Promise<Promise<void>[]> {
  for (const { localPort: wanted, guestPort } of mappings) {
    const { localHost, localPort, url } = await vm.forward(guestPort, {
      localPort: wanted,
      localHost: options.bind,
      onError: ({ message }) => note(message),
    });
    if (options.json) await printJson({ localHost, localPort, guestPort, url });
    else await printLine(`${new URL(url).hostname}:${localPort} -> guest:${describe(guestPort)}`);
  }
  const endings: Promise<void>[] = [];
  for (const mapping of options.reverse ?? []) {
    const user = typeof mapping.guestPort === "string" ? options.user : undefined;
    const failures = new FailureLog();
    const { guestPort, closed } = await vm.reverse({ ...mapping, user, onError: (error) => failures.add(error) });
    endings.push(closed.catch((error) => failures.end(error)));
    const { host = "127.0.0.1", hostPort } = mapping;
    const server = typeof hostPort === "string" ? hostPort : { host, port: hostPort };
    if (options.json) await printJson({ guestPort, ...(typeof hostPort === "number" && { host }), hostPort });
    else await printLine(`guest:${escapeControls(String(guestPort))} -> ${describe(server)}`);
  }
  return endings;
}

/**
 * Limits the messages about a reverse tunnel's failed connections, since the guest can cause any number of them. After
 * the first few, a line is printed each time the count doubles.
 */
class FailureLog {
  #count = 0;
  #lastPrinted: Error | undefined;

  add(error: Error): void {
    const isEarly = ++this.#count <= FAILURES_PRINTED;
    if (!isEarly && !Number.isInteger(Math.log2(this.#count))) return;
    note(isEarly ? error.message : `${this.#count} failures so far; the latest: ${error.message}`);
    this.#lastPrinted = error;
  }

  /** Prints the failure that ended the listener, unless `add` has just printed it. */
  end(error: Error): void {
    if (error !== this.#lastPrinted) note(error.message);
    process.exitCode = EXIT.failed;
  }
}

function describe(to: GuestPort): string {
  if (typeof to !== "object") return String(to);
  return `${to.host.includes(":") ? `[${to.host}]` : to.host}:${to.port}`;
}

function collectMapping(text: string, earlier: Mapping[] = []): Mapping[] {
  const [, local, path, bracketed, plain, port] =
    /^(?:(\d+):)?(?:(\.?\/.+)|(?:(?:\[(.+)\]|([^:]*[^:\d][^:]*)):)?(\d+))$/s.exec(text) ?? [];
  const host = bracketed ?? plain;
  const localPort = Number(local ?? port ?? 0);
  if (localPort > 65535 || !(path || (Number(port) >= 1 && Number(port) <= 65535)))
    throw new InvalidArgumentError(
      "Give ports from 1 to 65535, as 3000, 8080:80, 8080:127.0.1.1:80, 8080:[::1]:80 or 8080:/run/app.sock.",
    );
  if (host !== undefined && host !== "localhost" && isIP(host) === 0)
    throw new InvalidArgumentError("Give one of the guest's own IP addresses, and not a name, as 8080:127.0.1.1:80.");
  const guestPort = path ?? (host === undefined || host === "localhost" ? Number(port) : { host, port: Number(port) });
  return [...earlier, { localPort, guestPort }];
}

function collectReverseMapping(text: string, earlier: ReverseMapping[] = []): ReverseMapping[] {
  const [, guestNumber, guestPath, hostPath, bracketed, plain, hostNumber] =
    /^(?:(\d+)|(\.{0,2}\/[^:]+)):(?:(\.{0,2}\/.+)|(?:(?:\[(.+)\]|([^:/]*[^:/\d][^:/]*)):)?(\d+))$/s.exec(text) ?? [];
  const guestPort = guestPath ?? Number(guestNumber);
  const hostPort = hostPath ?? Number(hostNumber);
  const fits = (port: number | string, least: number): boolean =>
    typeof port === "string" || (port >= least && port <= 65535);
  if (!fits(guestPort, 0) || !fits(hostPort, 1))
    throw new InvalidArgumentError(
      "Give the guest's port and then the host's, as 3142:8080, 5432:db.internal:5432, 80:[::1]:8080 or /tmp/a.sock:./b.sock.",
    );
  return [...earlier, { guestPort, host: bracketed ?? plain, hostPort }];
}
