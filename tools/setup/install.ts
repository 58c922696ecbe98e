// Installs the Debian packages that the arguments name, or, where it may not, prints the command that installs them.
import { installPackages } from "@guestwire/image";
import { report } from "./step.mjs";

try {
  await installPackages(process.argv.slice(2), () => {});
} catch (error) {
  report((error as Error).message);
  process.exitCode = 1;
}
