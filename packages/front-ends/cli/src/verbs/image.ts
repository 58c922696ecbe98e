import {
  ARCHITECTURE_NAMES,
  type Architecture,
  INIT_SYSTEMS,
  type InitSystem,
  makeDisk,
  planBundle,
} from "@guestwire/image";
import { type Command, Option } from "commander";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { ProgressBar } from "../progress-bar.ts";
import { sizeText } from "../size-text.ts";
import { STARTED_BY } from "../started-by.ts";
import { parseSize } from "../values.ts";

interface ImageOptions {
  out: string;
  imageName?: string;
  size?: number;
  init?: InitSystem;
  node?: string;
  arch?: Architecture;
}

export function define(command: Command): void {
  command
    .usage("<source> --out <disk> [options]")
    .argument("<source>", "a docker save or OCI archive, an OCI layout, a root folder or a tar of one; - for stdin")
    .requiredOption("--out <disk>", "the file to write: a raw ext4 disk with the agent in it")
    .option("--image-name <name>", "which image, if the source holds several: a name or an ID")
    .option("--size <size>", "the disk's size (default: what the files take, and 4G)", parseSize)
    .addOption(new Option("--init <system>", "what starts the agent (default: detected)").choices(INIT_SYSTEMS))
    .option("--node <path>", "the Node binary for the agent (default: the one that is running)")
    .addOption(
      new Option("--arch <arch>", "the image's architecture (default: this machine's)").choices(ARCHITECTURE_NAMES),
    )
    .action(image);
  addExamples(command, [
    ["guestwire image app.tar --out app.ext4", "from what docker save -o app.tar wrote"],
    ["docker save app | guestwire image - --out app.ext4 --size 20G", "the same through a pipe, with more room"],
    ["guestwire image ./rootfs --out root.ext4", "from a folder, which is not changed"],
  ]);
}

async function image(source: string, { out, imageName, size, init, node, arch }: ImageOptions): Promise<void> {
  if (source === "-" && process.stdin.isTTY) throw new Error("stdin is a terminal: pipe an archive in, or name a file");
  if (out === "" || out === "-" || out.endsWith(".qcow2")) {
    throw new Error(`--out is ${JSON.stringify(out)}: the disk is a raw file, so give it a name such as root.ext4`);
  }
  let bar: ProgressBar | undefined;
  const endBar = (): void => {
    bar?.end();
    bar = undefined;
  };
  const progress = (step: string): void => {
    endBar();
    note(step);
  };
  const onBytes = (bytes: number, totalBytes: number): void => {
    if (!process.stderr.isTTY) return;
    bar ??= new ProgressBar();
    bar.update({ bytes, totalBytes, entries: 0, totalEntries: 0 });
  };
  const bundle = await planBundle({ node, arch, progress });
  const request = { source, name: imageName, bundle, init, sizeBytes: size, progress, onBytes };
  const disk = await makeDisk(request, out).finally(endBar);
  note(`wrote ${out}, a sparse disk of ${sizeText(disk.sizeBytes)}; the agent is started by ${STARTED_BY[disk.init]}`);
  for (const warning of [...disk.warnings, ...bundle.warnings]) note(`warning: ${warning}`);
}
