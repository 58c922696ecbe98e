// The settings of a worker. A workflow refers to guests, secrets and folders only by name, so that their values never
// enter its history.
import { type ConnectOptions, VMError } from "@guestwire/client";
import * as check from "@guestwire/client/arguments";
import type { OutputSink } from "./sink.ts";

/** A target, alone or with what `connect` needs for it. */
export type GuestAddress =
  string | ({ target: string } & Pick<ConnectOptions, "token" | "ca" | "reconnectMs" | "silenceMs">);

export interface ActivitySettings {
  /** This host's guests by name, or a function that looks one up. */
  guests:
    | Readonly<Record<string, GuestAddress>>
    | ((name: string) => GuestAddress | undefined | Promise<GuestAddress | undefined>);
  /** The sink that gets all output, or "discard" to keep only the end of it that a result holds. */
  output: OutputSink | "discard";
  /** The variables that a command may ask for by name. */
  secrets?: Readonly<Record<string, string | undefined>>;
  /** The folder on this host that `copyIn` may read. Default: none. */
  copyInFrom?: string;
  /** The folder on this host that `copyOut` may write. Default: none. */
  copyOutTo?: string;
}

const addressOptions = check.options<Exclude<GuestAddress, string>>({
  target: check.text,
  token: check.text,
  ca: check.textOrBytes,
  reconnectMs: check.number,
  silenceMs: check.number,
});
const address: check.Check = (value, field) => {
  if (typeof value === "string") return;
  addressOptions(value, field);
  check.text((value as { target?: unknown }).target, `${field}.target`);
};
const guests: check.Check = (value, field) => typeof value === "function" || check.mapOf(address)(value, field);
const folder = check.accepting("the path of a folder", (value) => typeof value === "string" && value !== "");
// `output` has no default: a folder that nobody chose could fill a disk, and discarding would lose output silently.
const output = check.accepting(
  'a sink with the methods write and size, such as folderSink(folder), or "discard" to keep only the last 32 KiB of each command',
  (value) => {
    const { write, size } = value as Partial<OutputSink>;
    return value === "discard" || (typeof write === "function" && typeof size === "function");
  },
);
const settingsOptions = check.options<ActivitySettings>({
  guests,
  output,
  secrets: check.mapOf(check.text),
  copyInFrom: folder,
  copyOutTo: folder,
});

export function checkSettings(settings: ActivitySettings): void {
  check.required(settingsOptions)(settings, "options");
  guests(settings.guests, "guests");
  output(settings.output, "output");
}

export async function addressOf({ guests }: ActivitySettings, name: string): Promise<Exclude<GuestAddress, string>> {
  const found = typeof guests === "function" ? await guests(name) : own(guests, name);
  if (found === undefined) throw new VMError("NOT_FOUND", `this worker has no guest called ${JSON.stringify(name)}`);
  address(found, `guests.${name}`);
  return typeof found === "string" ? { target: found } : found;
}

export function secretsNamed({ secrets = {} }: ActivitySettings, names: readonly string[]): Record<string, string> {
  const entries = names.map((name) => {
    const value = own(secrets, name);
    if (value === undefined) throw new VMError("NOT_FOUND", `this worker has no secret called ${JSON.stringify(name)}`);
    return [name, value];
  });
  return Object.fromEntries(entries);
}

/** Looks up only the table's own properties, since a workflow chooses the name, which may be "constructor". */
function own<T>(table: Readonly<Record<string, T>>, name: string): T | undefined {
  return Object.hasOwn(table, name) ? table[name] : undefined;
}
