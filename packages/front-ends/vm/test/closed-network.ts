// Boots a guest that has a network. QEMU runs in a network namespace with only loopback, so the guest can reach nothing
// outside the test.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { connect, type VM } from "@guestwire/client";
import { CLI_COMMAND, startCommand } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { onTestFinished } from "vitest";

/**
 * Runs `guestwire vm start --network user` with these flags. Nothing can be downloaded in the namespace, so the cache
 * must already have all that the boot needs. The guest finds the files of `served`, and one named hello, at
 * http://server.test/ and at http://10.0.2.2/.
 */
export async function bootInClosedNetwork(flags: string[], served = folderForTest()): Promise<VM> {
  await writeFile(join(served, "hello"), "hello from the host\n");
  const unshare = ["unshare", "--net", "--mount", ...(process.getuid?.() === 0 ? [] : ["--map-root-user"])];
  const servers = [process.execPath, "--import", "tsx", join(import.meta.dirname, "closed-network-main.ts"), served];
  const running = startCommand([...unshare, ...servers, ...CLI_COMMAND, "vm", "start", "--network", "user", ...flags]);
  onTestFinished(async () => {
    running.process.kill();
    await running.result;
  });
  const target = await new Promise<string>((resolve, reject) => {
    running.process.stdout.on("data", () => running.stdout.endsWith("\n") && resolve(running.stdout.trim()));
    running.result.then(({ stderr }) => reject(new Error(stderr)));
  });
  const vm = await connect(target);
  onTestFinished(() => vm.close());
  return vm;
}
