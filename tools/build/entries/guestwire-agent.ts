// The command `guestwire-agent`.
import { becomeKeeper } from "../../../agent/src/keeper/become.ts";
import { runCompiled } from "./run-compiled.ts";

becomeKeeper();
runCompiled(import.meta.dirname, "guestwire-agent-code");
