import { isIP } from "node:net";
import type { GuestPort } from "@guestwire/client";
import { type Command, InvalidArgumentError } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, printLine } from "../print.ts";
import { catchingSignals } from "../session/signals.ts";

interface Mapping {
  localPort: number;
  guestPort: GuestPort;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .argument(
      "<[local_port:][guest_address:]guest_port...>",
      "guest_port may be the path of a Unix socket; local_port 0 is any free one",
      collectMapping,
    )
    .option("--bind <address>", "the address to listen on; whoever reaches it reaches the guest's server", "127.0.0.1")
    .option("--json", "print each listener as an object")
    .action((mappings: Mapping[], options: ConnectOptions & { bind: string; json?: boolean }) => {
      let stop = (): void => {};
      const stopped = new Promise<void>((resolve) => {
        stop = resolve;
      });
      return withVM(options, (vm) =>
        catchingSignals(stop, async () => {
          const onError = ({ message }: Error): void => note(message);
          for (const { localPort: wanted, guestPort } of mappings) {
            const { localHost, localPort, url } = await vm.forward(guestPort, {
              localPort: wanted,
              localHost: options.bind,
              onError,
            });
            if (options.json) await printJson({ localHost, localPort, guestPort, url });
            else await printLine(`${new URL(url).hostname}:${localPort} -> guest:${describe(guestPort)}`);
          }
          await stopped;
        }),
      );
    });
  addExamples(command, [
    ["guestwire forward 3000", "http://127.0.0.1:3000 reaches the guest's port 3000, until Ctrl-C"],
    ["guestwire forward 8080:80 0:5432", "two at once, the second on any free port"],
    ["guestwire forward 8080:127.0.1.1:80", "a server on another of the guest's own addresses"],
    ["guestwire forward 2375:/run/app.sock", "a Unix socket in the guest"],
  ]);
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
