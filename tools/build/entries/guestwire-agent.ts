#!/usr/bin/env -S node --
// The "--" above keeps Node from taking the agent's --env-file for its own.
import { becomeKeeper } from "../../../agent/src/keeper/become.ts";
import { runCompiled } from "./run-compiled.ts";

becomeKeeper();
runCompiled(import.meta.dirname, "guestwire-agent-code");
