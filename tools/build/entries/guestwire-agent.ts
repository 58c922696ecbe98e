#!/usr/bin/env -S node --
// The "--" above keeps Node from taking the agent's --env-file for its own.
import { runCompiled } from "./run-compiled.ts";

runCompiled(import.meta.dirname, "guestwire-agent-code");
