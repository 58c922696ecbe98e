// A real Temporal server, and workers that are processes of their own and use the built package.
import { cp, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { makeTemporaryFolder } from "@guestwire/image";
import { onTestFinished } from "vitest";
import { installInto } from "../local/project.ts";
import { startServer } from "../local/server.ts";
import { type Service, startService } from "../local/service.ts";

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** If given, `workflows` is source text that replaces workflows.mjs. */
export async function startCluster({ cachedWorkflows, workflows }: { cachedWorkflows: number; workflows?: string }) {
  const project = makeTemporaryFolder(join(tmpdir(), "guestwire-test-"));
  await cp(import.meta.dirname, project.path, { recursive: true });
  if (workflows) await writeFile(join(project.path, "workflows.mjs"), workflows);
  await installInto(project.path);
  const server = await startServer();
  const { address } = server;
  const start = (script: string, ...args: string[]): Promise<Service> =>
    startService([process.execPath, join(project.path, script), ...args], /^ready$/m);
  const workflowWorker = await start("workflow-worker.mjs", address, String(cachedWorkflows));
  const { Client, Connection } = createRequire(join(project.path, "package.json"))("@temporalio/client");
  const client = new Client({ connection: await Connection.connect({ address }) });
  return {
    address,
    project: project.path,
    client,
    startWorkflow: (type: string, ...args: unknown[]) =>
      client.workflow.start(type, { taskQueue: "workflows", workflowId: crypto.randomUUID(), args }),
    /** Starts worker.mjs with these settings. It is stopped when the test ends. */
    async startWorker(settings: Record<string, unknown>): Promise<Service> {
      const worker = await start("worker.mjs", JSON.stringify({ address, ...settings }));
      onTestFinished(worker.stop);
      return worker;
    },
    async stop(): Promise<void> {
      await client.connection.close();
      await workflowWorker.stop();
      await server.stop();
      await project.remove();
    },
  };
}
