import { readFileSync } from "node:fs";
import { type GuestEntry, startGateway } from "@guestwire/gateway";
import { readEnvFile, readTokenFile } from "@guestwire/transport/settings-files";
import { type Command, InvalidArgumentError } from "commander";
import { note } from "../exit.ts";
import { collectGuest } from "../guest-option.ts";
import { addExamples } from "../help.ts";
import { printLine } from "../print.ts";
import { catchingSignals } from "../signals.ts";
import { collect, collectPair, parseDuration, parseSize } from "../values.ts";

type ByGuest = Record<string, string>;

interface Options {
  listen: string;
  data: string;
  guest?: ReadonlyMap<string, string>;
  guestTokenFile?: ByGuest;
  guestEnvFile?: ByGuest;
  guestPlainEnvFile?: ByGuest;
  tokenFile?: string;
  keyFile?: string;
  tlsCert?: string;
  tlsKey?: string;
  logBytes?: number;
  storeBytes?: number;
  retention?: number;
  allowHost?: string[];
  allowOrigin?: string[];
}

export function define(command: Command): void {
  command
    .option("--listen <address>", "HOST:PORT or unix:/path", "127.0.0.1:8747")
    .requiredOption("--data <dir>", "the folder for the database, the token and the key")
    .option("--guest <name=target>", "serve this guest (repeatable)", collectGuest)
    .option("--guest-token-file <name=file>", "the token of that guest's agent (repeatable)", collectPair)
    .option("--guest-env-file <name=file>", "secret variables for what runs in that guest (repeatable)", collectPair)
    .option("--guest-plain-env-file <name=file>", "the same, but never masked (repeatable)", collectPair)
    .option("--token-file <file>", "the token that callers need (default: DIR/token, made at the first start)")
    .option("--key-file <file>", "the key that stored secrets are encrypted under (default: DIR/key)")
    .option("--tls-cert <file>", "serve HTTPS with this PEM certificate")
    .option("--tls-key <file>", "its private key")
    .option("--log-bytes <size>", "how much of each stream's newest output is stored (default: 128M)", parseSize)
    .option("--store-bytes <size>", "the database's size at which the oldest logs go (default: 10G)", parseSize)
    .option("--retention <duration>", "how long a finished execution is kept, or off (default: 7d)", parseRetention)
    .option("--allow-host <name>", "also answer to this host name (repeatable)", collect)
    .option("--allow-origin <origin>", "let pages of this origin call the API (repeatable)", collect)
    .action(serve);
  addExamples(command, [
    ["guestwire gateway --data ./gateway --guest vm1=hvsock:/run/vm1/v.sock", "then open http://127.0.0.1:8747"],
    ["guestwire exec --target http://127.0.0.1:8747/guests/vm1 --token-file ./gateway/token -- ls", "through it"],
  ]);
}

async function serve(options: Options): Promise<void> {
  const { listen, data, tokenFile, keyFile, tlsCert, tlsKey } = options;
  if (!tlsCert !== !tlsKey) throw new Error("give both --tls-cert and --tls-key, or neither");
  const gateway = await startGateway({
    ...{ listen, data, tokenFile, keyFile },
    guests: guestsOf(options),
    tls: tlsCert && tlsKey ? { cert: readFileSync(tlsCert), key: readFileSync(tlsKey) } : undefined,
    logBytes: options.logBytes ?? parseSize("128M"),
    storeBytes: options.storeBytes ?? parseSize("10G"),
    retentionMs: options.retention ?? parseDuration("7d"),
    allowHosts: options.allowHost ?? [],
    allowOrigins: options.allowOrigin ?? [],
    onNewToken: (token, file) => note(`the gateway's token, which is kept in ${file}, is ${token}`),
  });
  let stop = (): void => {};
  const stopped = new Promise<void>((resolve) => {
    stop = resolve;
  });
  await catchingSignals(stop, () => printLine(gateway.url).then(() => stopped));
  await gateway.close();
}

function guestsOf(options: Options): GuestEntry[] {
  const { guest = new Map(), guestTokenFile = {}, guestEnvFile = {}, guestPlainEnvFile = {} } = options;
  const stray = Object.keys({ ...guestTokenFile, ...guestEnvFile, ...guestPlainEnvFile }).find(
    (name) => !guest.has(name),
  );
  if (stray) throw new Error(`a file is given for the guest ${stray}, which no --guest names`);
  return [...guest].map(([name, target]) => {
    const read = <Value>(files: ByGuest, reader: (path: string) => Value): Value | undefined =>
      Object.hasOwn(files, name) ? reader(files[name] as string) : undefined;
    const [env, plainEnv] = [read(guestEnvFile, readEnvFile), read(guestPlainEnvFile, readEnvFile)];
    const twice = Object.keys(plainEnv ?? {}).find((variable) => env && Object.hasOwn(env, variable));
    if (twice) throw new Error(`${twice} is in both env files of the guest ${name}: keep it in one`);
    return { name, target, token: read(guestTokenFile, readTokenFile), env, plainEnv };
  });
}

function parseRetention(text: string): number {
  if (text === "off") return Number.POSITIVE_INFINITY;
  const ms = parseDuration(text);
  if (ms === 0) throw new InvalidArgumentError("Give more than 0, or off to keep executions for ever.");
  return ms;
}
