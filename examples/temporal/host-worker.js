// Run one of these workers on each VM host, each with a task queue of its own.
import { NativeConnection, Worker } from "@temporalio/worker";
import { createActivities, folderSink } from "guestwire/temporal";

const [address, taskQueue, target] = process.argv.slice(2);
const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  taskQueue,
  activities: createActivities({
    guests: { tests: target },
    output: folderSink(`${import.meta.dirname}/logs/${taskQueue}`),
    copyInFrom: import.meta.dirname,
  }),
});
console.log(`${taskQueue} is ready`);
await worker.run();
