// node run-matrix.js TEMPORAL_ADDRESS TASK_QUEUE...
// Runs the workflow on the hosts that have those queues, and prints what became of each job.
import { Client } from "@temporalio/client";
import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";

Runtime.install({ logger: new DefaultLogger("WARN") });
const [address, ...hosts] = process.argv.slice(2);
const connection = await NativeConnection.connect({ address });
const taskQueue = "test-matrix";
const worker = await Worker.create({ connection, taskQueue, workflowsPath: `${import.meta.dirname}/workflows.js` });

const matrix = { hosts, shells: ["sh", "bash"], suites: ["words", "punctuation"] };
const workflowId = `test-matrix-${crypto.randomUUID()}`;
const results = await worker.runUntil(
  new Client({ connection }).workflow.execute("testMatrix", { taskQueue, workflowId, args: [matrix] }),
);
await connection.close();

for (const { ok, suite, shell, host, trace } of results)
  console.log(`${ok ? "passed" : "FAILED"}: ${suite} under ${shell} on ${host}\n${trace}`.trimEnd());
process.exitCode = results.every(({ ok }) => ok) ? 0 : 1;
