// Simulates several VM hosts on this machine. It starts Temporal's development server, and a guest and a worker for
// each host. Every process and folder that it creates is removed when this process ends, even by SIGKILL.
import { cp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { makeTemporaryFolder, reportOnStderr } from "@guestwire/image";
import { installInto } from "../../packages/front-ends/temporal/local/project.ts";
import { startServer } from "../../packages/front-ends/temporal/local/server.ts";
import { startService } from "../../packages/front-ends/temporal/local/service.ts";
import { startSupervised } from "../../packages/front-ends/vm/src/supervised.ts";

const MAX_HOSTS = 16;
const BUILT_VM = new URL("../../dist/vm.js", import.meta.url).href;

/** The functions that stop what has been started. They run in reverse order. */
const cleanups: (() => Promise<void>)[] = [];

async function main(): Promise<number> {
  const { values } = parseArgs({ options: { hosts: { type: "string", default: "2" }, accel: { type: "string" } } });
  const count = Number(values.hosts);
  if (!Number.isInteger(count) || count < 1 || count > MAX_HOSTS)
    throw new Error(`--hosts is ${JSON.stringify(values.hosts)}: give a whole number from 1 to ${MAX_HOSTS}`);

  const server = await startServer();
  cleanups.push(server.stop);
  const project = makeTemporaryFolder(join(tmpdir(), "guestwire-temporal-"));
  cleanups.push(project.remove);
  await cp(import.meta.dirname, project.path, { recursive: true, filter: (path) => !path.endsWith("node_modules") });
  await installInto(project.path);
  const script = (name: string) => [process.execPath, join(project.path, name), server.address] as const;

  const { createVM } = await import(BUILT_VM);
  const hosts = Array.from({ length: count }, (_, index) => `host-${index + 1}`);
  const startHost = async (host: string): Promise<void> => {
    reportOnStderr(`booting the guest of ${host}`);
    const vm = await createVM({ accel: values.accel });
    cleanups.push(() => vm.dispose());
    cleanups.push((await startService([...script("host-worker.js"), host, vm.target], /is ready/)).stop);
  };
  for (const outcome of await Promise.allSettled(hosts.map(startHost))) {
    if (outcome.status === "rejected") throw outcome.reason;
  }

  reportOnStderr(`running the matrix, through Temporal at ${server.address}`);
  const { child, closed } = startSupervised([...script("run-matrix.js"), ...hosts]);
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
  for (const end of cleanups.reverse()) await end();
}
