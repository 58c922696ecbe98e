// A host's worker for the tests. Its argument is JSON: the activities' settings, and the instant at which it is to die.
import { NativeConnection, Worker } from "@temporalio/worker";
import { createActivities, folderSink } from "guestwire/temporal";

const { address, taskQueue, logs, dieAt, slots, ...settings } = JSON.parse(process.argv[2]);
const reach = (instant) => instant === dieAt && process.kill(process.pid, "SIGKILL");

const sink = logs && folderSink(logs);
const output = sink && {
  ...sink,
  size: (...args) => reach("the start") || sink.size(...args),
  async write(execution, piece) {
    if (dieAt === "half a write" && piece.offset > 6_000_000) {
      await sink.write(execution, { ...piece, bytes: piece.bytes.subarray(0, piece.bytes.length >> 1) });
      reach("half a write");
    }
    await sink.write(execution, piece);
  },
};
const activities = createActivities({ ...settings, output: output ?? "discard" });
const guestwireRun = async (...args) => {
  console.log("attempt began");
  const result = await activities.guestwireRun(...args).finally(() => console.log("attempt ended"));
  reach("the result");
  return result;
};

const connection = await NativeConnection.connect({ address });
const worker = await Worker.create({
  connection,
  taskQueue,
  activities: { ...activities, guestwireRun },
  maxConcurrentActivityTaskExecutions: slots,
});
const running = worker.run();
console.log("ready");
await running;
await connection.close();
