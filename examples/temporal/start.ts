// npm run example:temporal [-- --hosts COUNT --accel tcg]
// Plays several VM hosts on this machine: Temporal's development server, and for each host a guest and a worker. All that
// it starts or writes is tied to this process, and goes with it however it ends.
import { cp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { makeTemporaryFolder, reportOnStderr } from "@guestwire/image";
import { installInto } from "../../packages/front-ends/temporal/local/project.ts";
import { startServer } from "../../packages/front-ends/temporal/local/server.ts";
import { startService } from "../../packages/front-ends/temporal/local/service.ts";
import { startTethered } from "../../packages/front-ends/vm/src/tether.ts";

const MAX_HOSTS = 16;
const BUILT_VM = new URL("../../dist/vm.js", import.meta.url).href;

/** What ends the things that have been started. */
const endings: (() => Promise<void>)[] = [];

async function main(): Promise<number> {
  const { values } = parseArgs({ options: { hosts: { type: "string", default: "2" }, accel: { type: "string" } } });
  const count = Number(values.hosts);
  if (!Number.isInteger(count) || count < 1 || count > MAX_HOSTS)
    throw new Error(`--hosts is ${JSON.stringify(values.hosts)}: give a whole number from 1 to ${MAX_HOSTS}`);

  const server = await startServer();
  endings.push(server.stop);
  const project = makeTemporaryFolder(join(tmpdir(), "guestwire-temporal-"));
  endings.push(project.remove);
  await cp(import.meta.dirname, project.path, { recursive: true, filter: (path) => !path.endsWith("node_modules") });
  await installInto(project.path);
  const script = (name: string) => [process.execPath, join(project.path, name), server.address] as const;

  const { createVM } = await import(BUILT_VM);
  const hosts = Array.from({ length: count }, (_, index) => `host-${index + 1}`);
  const startHost = async (host: string): Promise<void> => {
    reportOnStderr(`booting the guest of ${host}`);
    const vm = await createVM({ accel: values.accel });
    endings.push(() => vm.dispose());
    endings.push((await startService([...script("host-worker.js"), host, vm.target], /is ready/)).stop);
  };
  for (const outcome of await Promise.allSettled(hosts.map(startHost))) {
    if (outcome.status === "rejected") throw outcome.reason;
  }

  reportOnStderr(`running the matrix, through Temporal at ${server.address}`);
  const { child, closed } = startTethered([...script("run-matrix.js"), ...hosts]);
  child.stdout?.pipe(process.stdout);
  child.stderr?.pipe(process.stderr);
  await closed;
  return child.exitCode ?? 1;
}

try {
  process.exitCode = await main();
} catch (error) {
  reportOnStderr((error as Error).message);
  process.exitCode = 1;
} finally {
  for (const end of endings.reverse()) await end();
}
