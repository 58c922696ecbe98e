// `npm start -- ARGS`. The CLI runs in this process, so stdin, signals and the exit code are its own.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { setUp } from "./set-up.mjs";
import { ROOT } from "./step.mjs";

await setUp("build");
if (process.argv[2] === "gateway" && !process.argv.includes("--help")) await setUp("sqlite");

// npm runs scripts in the package's folder.
process.env.PWD = process.env.INIT_CWD ?? process.cwd();
process.chdir(process.env.PWD);
process.argv[1] = join(ROOT, "dist/guestwire.cjs");
await import(pathToFileURL(process.argv[1]).href);
