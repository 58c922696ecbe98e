import type { VM } from "@guestwire/client";
import { type OutgoingBundle, ownBundleFor, readBundle } from "@guestwire/image";
import { filesToSend, type Installed, type Outcome } from "@guestwire/protocol/bundle";
import type { Command } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { dieBySignal, note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printLine } from "../print.ts";
import { type CaughtSignal, catchingSignals, signalExitCode } from "../signals.ts";
import { sizeText } from "../size-text.ts";
import { Receiver } from "../upgrade/receiver.ts";

export function define(command: Command): void {
  addConnectOptions(command)
    .option("--bundle <dir>", "a folder from guestwire bundle --out (default: this release, on the guest's own Node)")
    .action(async (options: ConnectOptions & { bundle?: string }) => {
      const bundle = options.bundle === undefined ? undefined : await readBundle(options.bundle);
      await withVM(options, (vm) => upgrade(vm, bundle));
    });
  addExamples(command, [
    ["guestwire upgrade --target vsock:3", "to the release of this command"],
    ["guestwire upgrade --bundle ./guestwire", "to that bundle, with its Node"],
  ]);
}

async function upgrade(vm: VM, bundle: OutgoingBundle | undefined): Promise<void> {
  const receiver = await Receiver.start(vm);
  let caught: CaughtSignal | undefined;
  // The first signal asks the receiver to stop, and waits for it to clean up and report whether the agent has switched.
  const stop = (signal: CaughtSignal): void => {
    if (caught) dieBySignal(signal);
    caught = signal;
    note("stopping, unless the switch has begun");
    void receiver.stop();
  };
  const { switched, message } = await catchingSignals(stop, () => transfer(receiver, bundle));
  if (switched) return printLine(`upgraded: ${message}`);
  if (!caught) throw new Error(`not upgraded: ${message}`);
  note(`not upgraded: ${message}`);
  process.exitCode = signalExitCode(caught);
}

async function transfer(receiver: Receiver, given: OutgoingBundle | undefined): Promise<Outcome> {
  const first = await receiver.installed();
  if ("switched" in first) return first;
  try {
    await send(receiver, given ?? (await ownBundleFor(first)), first);
  } catch (error) {
    await receiver.stop();
    const outcome = await receiver.outcome();
    return outcome.switched
      ? outcome
      : { switched: false, message: `${(error as Error).message}. Nothing was changed` };
  }
  return receiver.outcome();
}

async function send(receiver: Receiver, bundle: OutgoingBundle, installed: Installed): Promise<void> {
  const [{ arch, version, node }, guest] = [bundle.manifest, installed.manifest];
  if (arch !== guest.arch)
    throw new Error(`the bundle is for ${arch}, and the guest is ${guest.arch}: make one with --arch ${guest.arch}`);
  const paths = filesToSend(bundle.files, installed.files);
  const bytes = paths.reduce((sum, path) => sum + (bundle.files[path]?.size ?? 0), 0);
  note(
    `from guestwire ${guest.version} on Node ${guest.node} to ${version} on Node ${node}: ` +
      `sending ${paths.length} of ${Object.keys(bundle.files).length} files, ${sizeText(bytes)}`,
  );
  if (!(await receiver.write(`${JSON.stringify(bundle.files)}\n`))) return;
  for (const path of paths) {
    for await (const piece of bundle.read(path)) if (!(await receiver.write(piece))) return;
  }
  await receiver.endInput();
}
