// `with-go.ts PROGRAM ARG...` runs a program in the repository's root, with a recent Go on its PATH.
import { provideGo } from "@guestwire/testing/peers";
import { report, run } from "./step.mjs";

try {
  const go = Object.entries(await provideGo()).map(([name, value]) => `${name}=${value}`);
  process.exitCode = await run(["env", ...go, ...process.argv.slice(2)], "inherit");
} catch (error) {
  report((error as Error).message);
  process.exitCode = 125;
}
