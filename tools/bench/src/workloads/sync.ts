// Measures a sync that finds nothing to do, compared with rsync using `guestwire exec` as its remote shell.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Command, runOnHost, unpackProgram } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";
import type { Testbed } from "../testbed.ts";
import { millisecondsOf } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { hostPath } from "./trees.ts";

const FILES = 50_000;
/** Each folder also has up to this many subfolders. That is about the shape of a source tree. */
const FILES_PER_FOLDER = 10;
const GITIGNORE =
  "node_modules/\n/dist\n.env\n*.log\n*.py[cod]\n__pycache__/\n.venv/\ncoverage/\n!keep.log\n**/tmp/*\n";
const COMMAND = "guestwire sync";
const RSYNC = "rsync through exec";
const GUESTWIRE: Command = [process.execPath, "--", builtFile("guestwire.cjs")];

type Direction = "in" | "out";
/** Syncs `from` into `to`, and gives the number of entries that it changed. */
type Sync = (from: string, to: string) => Promise<number>;

function makeTree(testbed: Testbed): string {
  const tree = hostPath(testbed);
  for (let index = 0; index < testbed.scale(FILES); index++) {
    const folder = join(tree, ...String(Math.floor(index / FILES_PER_FOLDER)).padStart(4, "0"));
    if (index % FILES_PER_FOLDER === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `module-${index}.ts`), testbed.block.subarray(index, index + 1024));
  }
  writeFileSync(join(tree, ".gitignore"), GITIGNORE);
  return tree;
}

/** Each contender gets its own two trees, and makes them equal with a first, untimed sync. */
const unchanged =
  (prepare: (testbed: Testbed) => Promise<Sync>): Contender =>
  async (testbed) => {
    const [sync, from, to] = [await prepare(testbed), makeTree(testbed), hostPath(testbed)];
    const first = await sync(from, to);
    if (first < testbed.scale(FILES)) throw new Error(`the first sync changed only ${first} entries`);
    return () =>
      millisecondsOf(async () => {
        const changed = await sync(from, to);
        if (changed > 0) throw new Error(`${changed} entries of an unchanged tree were changed`);
      });
  };

const linesOf = async (command: Command): Promise<number> => String(await runOnHost(command)).split("\n").length - 1;

function syncWorkload(direction: Direction): Workload {
  const sides = (prefix: string, from: string, to: string): string[] =>
    direction === "in" ? [from, prefix + to] : [prefix + from, to];
  return {
    name: `sync/unchanged-${direction}`,
    title: (testbed) => `Syncing ${direction} ${testbed.scale(FILES).toLocaleString("en-US")} unchanged files`,
    unit: "ms",
    contenders: {},
    onHost: {
      [COMMAND]: unchanged(
        async ({ vm }) =>
          (from, to) =>
            linesOf([...GUESTWIRE, "sync", "--target", vm.target, ...sides("guest:", from, to)]),
      ),
      "files.sync": unchanged(async ({ vm }) => async (from, to) => {
        const { sent, updated } = await vm.files.sync(from, to, { direction });
        return sent.length + updated.length;
      }),
      [RSYNC]: unchanged(async (testbed) => {
        const { command: rsync } = await unpackProgram({ name: "rsync", package: "rsync" });
        // rsync gives its remote shell a host's name, and then the words of a command.
        const exec = [...GUESTWIRE, "exec", "--target", testbed.vm.target, "-i", "--"].map((word) => `'${word}'`);
        const shell = await testbed.file(`#!/bin/sh\nshift\nexec ${exec.join(" ")} /bin/sh -c "$*"\n`);
        const flags = ["--archive", "--itemize-changes", `--rsh=${shell}`, `--rsync-path=${rsync.join(" ")}`];
        return (from, to) => linesOf([...rsync, ...flags, ...sides("guest:", `${from}/`, to)]);
      }),
    },
    targets: [{ of: COMMAND, against: RSYNC, atMost: 2 }],
  };
}

export const syncWorkloads: Workload[] = [syncWorkload("in"), syncWorkload("out")];
