// Loaded into the agent and the gateway. At SIGUSR2 it collects the garbage, and writes down what is left.
const { renameSync, writeFileSync } = require("node:fs");

process.on("SIGUSR2", () => {
  const file = `${process.env.SOAK_PROBE_DIR}/${process.pid}`;
  // The second frees what the first has only finalised.
  globalThis.gc?.();
  globalThis.gc?.();
  writeFileSync(`${file}.new`, JSON.stringify(process.memoryUsage()));
  renameSync(`${file}.new`, file);
});
