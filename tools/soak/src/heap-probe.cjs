// Loaded into the agent and the gateway. At SIGUSR2 it collects the garbage, and writes the memory in use to a file.
const { renameSync, writeFileSync } = require("node:fs");

process.on("SIGUSR2", () => {
  const file = `${process.env.SOAK_PROBE_DIR}/${process.pid}`;
  // The second collection frees the objects that the first has only finalised.
  globalThis.gc?.();
  globalThis.gc?.();
  writeFileSync(`${file}.new`, JSON.stringify(process.memoryUsage()));
  renameSync(`${file}.new`, file);
});
