// The two trees of a sync case: one on the runner's machine, which is the client's host, and one in the guest.
import { execFile } from "node:child_process";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { shellQuote } from "../shell-quote.ts";
import type { ClientCase, ClientContext } from "./context.ts";
import type { Driver } from "./driver.ts";

export type Direction = "in" | "out";

export interface SyncResult {
  sent: string[];
  updated: string[];
  deleted: string[];
  skipped: string[];
  bytes: number;
}

export interface Tree {
  path: string;
  /** Runs a shell script in the tree, stops at its first failure, and returns its stdout. */
  run(script: string): Promise<string>;
  /** The path of every entry, in order. */
  names(): Promise<string[]>;
  /** A line for each entry, with its mode and its content's checksum or its target. */
  describe(): Promise<string[]>;
}

export interface Trees {
  direction: Direction;
  source: Tree;
  destination: Tree;
  /**
   * Syncs the source to the destination, and fails unless the result is as `wanted`. A list that `wanted` omits must be
   * empty.
   */
  expectSync(client: Driver, what: string, wanted: Partial<SyncResult>, options?: object): Promise<void>;
  sync(client: Driver, options?: object): Promise<SyncResult>;
  expectAlike(): Promise<void>;
}

const PRELUDE = "set -e; umask 022; LC_ALL=C; export LC_ALL";
const DESCRIBE = `find . ! -name . | while IFS= read -r path; do
  if [ -L "$path" ]; then echo "$path -> $(readlink "$path")"
  elif [ -f "$path" ]; then echo "$path $(ls -ld "$path" | cut -c1-10) $(cksum < "$path")"
  else echo "$path $(ls -ld "$path" | cut -c1-10)"; fi
done | od -An -v -tx1`;

/** Makes a case for each direction. */
export function inBothDirections(
  name: string,
  run: (t: ClientContext, trees: Trees) => Promise<void>,
  needs: ClientCase["needs"] = [],
): ClientCase[] {
  return (["in", "out"] as const).map((direction) => ({
    name: `client/sync/${direction}/${name}`,
    rules: ["26.1"],
    needs: ["files.sync", ...needs],
    run: async (t) => run(t, await treesFor(t, direction)),
  }));
}

/** Creates both trees. Each is a folder "tree" inside a private folder, so a case may also write to "..". */
export async function treesFor(t: ClientContext, direction: Direction): Promise<Trees> {
  const [host, guest] = await Promise.all([hostTree(t), treeIn(t.dir, t.run)]);
  const [source, destination] = direction === "in" ? [host, guest] : [guest, host];
  const sync: Trees["sync"] = (client, options) =>
    client.invoke("files.sync", [source.path, destination.path], { direction, ...options });
  return {
    direction,
    source,
    destination,
    sync,
    expectSync: async (client, what, wanted, options) => expectResult(t, what, await sync(client, options), wanted),
    expectAlike: async () => t.equal("the destination", await destination.describe(), await source.describe()),
  };
}

export async function hostTree(t: ClientContext): Promise<Tree> {
  const onHost = async (script: string): Promise<string> => (await promisify(execFile)("sh", ["-c", script])).stdout;
  const hostDir = await mkdtemp(join(tmpdir(), "guestwire-sync-"));
  t.defer(() => onHost(`chmod -R u+rwx ${shellQuote(hostDir)}; rm -rf ${shellQuote(hostDir)}`));
  return treeIn(hostDir, onHost);
}

export function expectResult(t: ClientContext, what: string, actual: unknown, wanted: Partial<SyncResult>): void {
  t.like(what, actual, { sent: [], updated: [], deleted: [], skipped: [], ...wanted });
}

async function treeIn(dir: string, shell: (script: string) => Promise<string>): Promise<Tree> {
  const path = `${dir}/tree`;
  await shell(`mkdir -m 755 ${shellQuote(path)}`);
  const run = (script: string): Promise<string> => shell(`${PRELUDE}; cd ${shellQuote(path)}; ${script}`);
  const linesOf = (text: string): string[] => text.split("\n").filter(Boolean).sort();
  return {
    path,
    run,
    names: async () => linesOf(await run("find . ! -name .")).map((line) => line.slice(2)),
    // The listing travels in hex, so that a name that is not UTF-8 keeps its bytes.
    describe: async () => linesOf(Buffer.from((await run(DESCRIBE)).replace(/\s/g, ""), "hex").toString("latin1")),
  };
}
