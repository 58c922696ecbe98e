// `tasks.mjs --needs=NEED TARGET... [NX OPTION...]` sets up what NEED asks for, and then runs the nx targets in every
// project that has them. set-up.mjs lists the needs.
import { NEEDS, setUp } from "./set-up.mjs";
import { confine, nxCommand, run } from "./step.mjs";

const [needsFlag, ...targetsAndOptions] = process.argv.slice(2);
const need = NEEDS.find((name) => needsFlag === `--needs=${name}`);
if (!need) throw new Error(`the first argument must be --needs=${NEEDS.join("|")}, and is ${needsFlag}`);
await setUp(need);
// Each test runner also confines itself. Confining this process as well ends the runners if it or npm is killed.
if (need === "test") await confine();

// Tests spend much of their time waiting, but each project has several workers or a guest, so two at a time is enough.
const options = need === "test" ? ["--parallel=2", ...(process.env.CI ? ["--skip-nx-cache"] : [])] : [];
if (targetsAndOptions.length > 0) {
  process.exitCode = await run(nxCommand("run-many", ...options, "--targets", ...targetsAndOptions), "inherit");
}
