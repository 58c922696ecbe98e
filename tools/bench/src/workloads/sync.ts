// A sync that finds nothing to do, beside rsync with `guestwire exec` as its remote shell.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Command, runOnHost, unpackProgram } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";
import type { Stage } from "../stage.ts";
import { millisecondsOf } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { hostPath } from "./trees.ts";

const FILES = 50_000;
/** And as many folders in a folder. Source trees have about so many. */
const FILES_PER_FOLDER = 10;
const GITIGNORE =
  "node_modules/\n/dist\n.env\n*.log\n*.py[cod]\n__pycache__/\n.venv/\ncoverage/\n!keep.log\n**/tmp/*\n";
const COMMAND = "guestwire sync";
const RSYNC = "rsync through exec";
const GUESTWIRE: Command = [process.execPath, "--", builtFile("guestwire.cjs")];

type Direction = "in" | "out";
/** Syncs `from` into `to`, and gives the number of entries that it changed. */
type Sync = (from: string, to: string) => Promise<number>;

function makeTree(stage: Stage): string {
  const tree = hostPath(stage);
  for (let index = 0; index < stage.scale(FILES); index++) {
    const folder = join(tree, ...String(Math.floor(index / FILES_PER_FOLDER)).padStart(4, "0"));
    if (index % FILES_PER_FOLDER === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `module-${index}.ts`), stage.block.subarray(index, index + 1024));
  }
  writeFileSync(join(tree, ".gitignore"), GITIGNORE);
  return tree;
}

/** Each contender has trees of its own, and brings them into step itself. */
const unchanged =
  (prepare: (stage: Stage) => Promise<Sync>): Contender =>
  async (stage) => {
    const [sync, from, to] = [await prepare(stage), makeTree(stage), hostPath(stage)];
    const first = await sync(from, to);
    if (first < stage.scale(FILES)) throw new Error(`the first sync changed only ${first} entries`);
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
    title: (stage) => `Syncing ${direction} ${stage.scale(FILES).toLocaleString("en-US")} unchanged files`,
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
      [RSYNC]: unchanged(async (stage) => {
        const { command: rsync } = await unpackProgram({ name: "rsync", package: "rsync" });
        // rsync gives its remote shell a host's name, and then the words of a command.
        const exec = [...GUESTWIRE, "exec", "--target", stage.vm.target, "-i", "--"].map((word) => `'${word}'`);
        const shell = await stage.file(`#!/bin/sh\nshift\nexec ${exec.join(" ")} /bin/sh -c "$*"\n`);
        const flags = ["--archive", "--itemize-changes", `--rsh=${shell}`, `--rsync-path=${rsync.join(" ")}`];
        return (from, to) => linesOf([...rsync, ...flags, ...sides("guest:", `${from}/`, to)]);
      }),
    },
    targets: [{ of: COMMAND, against: RSYNC, atMost: 2 }],
  };
}

export const syncWorkloads: Workload[] = [syncWorkload("in"), syncWorkload("out")];
