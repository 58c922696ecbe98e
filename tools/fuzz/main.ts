// Runs every property test for a time, in place of its usual number of runs.
import { execFileSync, spawnSync } from "node:child_process";
import { parseArgs } from "node:util";

const USAGE = `Usage: npm run fuzz -- [--seconds N] [--seed SEED [--path PATH]] [NAME]...

Gives each property N seconds (default 10), in the test files whose paths hold a NAME, or in all.
A failure prints the seed and the path that replay it.`;

const text = { type: "string" } as const;
const { values, positionals: names } = parseArgs({
  options: { seconds: { ...text, default: "10" }, seed: text, path: text, help: { type: "boolean" } },
  allowPositionals: true,
});
const search = ["grep", "--untracked", "-l", "@guestwire/testing/fuzz", "--", "*.test.ts"];
const files = execFileSync("git", search, { encoding: "utf8" })
  .split("\n")
  .filter((file) => file && (names.length === 0 || names.some((name) => file.includes(name))));
if (values.help || files.length === 0 || !(Number(values.seconds) > 0)) {
  console.error(USAGE);
  process.exit(values.help ? 0 : 2);
}

const env = { ...process.env, FUZZ_SECONDS: values.seconds, FUZZ_SEED: values.seed, FUZZ_PATH: values.path };
const timeout = `--testTimeout=${Math.ceil(Number(values.seconds) * 1000) + 120_000}`;
for (const mode of ["test", "full"]) {
  const tier = files.filter((file) => file.endsWith(".full.test.ts") === (mode === "full"));
  if (tier.length === 0) continue;
  const { status } = spawnSync("vitest", ["run", "--mode", mode, timeout, ...tier], { env, stdio: "inherit" });
  if (status !== 0) process.exitCode = 1;
}
