// `tasks.mjs --needs=NEED TARGET... [NX OPTION...]` sets up what NEED asks for, then runs those targets in every project.
import { setUp } from "./set-up.mjs";
import { confine, nxCommand, run } from "./step.mjs";

const [needs, ...rest] = process.argv.slice(2);
const need = needs?.replace("--needs=", "");
if (need !== "dependencies" && need !== "build" && need !== "test" && need !== "sqlite")
  throw new Error(`unknown need: ${need}`);
await setUp(need);
// Each test runner confines itself too. This ends the runners if this process or npm is killed.
if (need === "test") await confine();

// Tests spend much of their time waiting, but each project has several workers or a guest, so two at a time is enough.
const options = need === "test" ? ["--parallel=2", ...(process.env.CI ? ["--skip-nx-cache"] : [])] : [];
if (rest.length > 0) process.exitCode = await run(nxCommand("run-many", ...options, "--targets", ...rest), "inherit");
