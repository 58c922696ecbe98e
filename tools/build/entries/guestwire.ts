// The command `guestwire`.
import { QUICK_VERBS } from "./quick-verbs.ts";
import { runCompiled } from "./run-compiled.ts";

const WHOLE_CLI = "./guestwire.js";

if (QUICK_VERBS.includes(process.argv[2] ?? "")) runCompiled(import.meta.dirname, "guestwire-quick");
else void import(WHOLE_CLI);
