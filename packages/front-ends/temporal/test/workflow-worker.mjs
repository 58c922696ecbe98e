// Runs the tests' workflows. With the workflow cache turned off, every task replays its whole history, which exposes a
// workflow that is not deterministic.
import { NativeConnection, Worker } from "@temporalio/worker";

const [address, cached] = process.argv.slice(2);
const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  taskQueue: "workflows",
  workflowsPath: `${import.meta.dirname}/workflows.mjs`,
  maxCachedWorkflows: Number(cached),
});
console.log("ready");
await worker.run();
