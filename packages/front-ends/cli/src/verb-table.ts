import type { Command } from "commander";

/**
 * The module of one verb, in verbs/. `define` adds the verb's arguments, options and action to the command. The process
 * ends when the action settles: with `process.exitCode` if it resolves, or with its message and code 125 if it rejects.
 */
export interface Verb {
  define(command: Command): void;
}

/** In the order of `--help`. Only the verb in use is loaded. */
export const VERBS: [name: string, summary: string, load: () => Promise<Verb>][] = [
  ["exec", "run a program in a guest", () => import("./verbs/exec.ts")],
  ["shell", "open a login shell in a guest", () => import("./verbs/shell.ts")],
  ["attach", "join an execution that is running", () => import("./verbs/attach.ts")],
  ["ps", "list executions", () => import("./verbs/ps.ts")],
  ["inspect", "show the record of an execution", () => import("./verbs/inspect.ts")],
  ["logs", "print the output of an execution", () => import("./verbs/logs.ts")],
  ["wait", "wait for an execution to end, or to be ready", () => import("./verbs/wait.ts")],
  ["kill", "send a signal to an execution", () => import("./verbs/kill.ts")],
  ["cancel", "stop an execution and all that it started", () => import("./verbs/cancel.ts")],
  ["sessions", "list the sessions of a guest, or close one", () => import("./verbs/sessions.ts")],
  ["cp", "copy files and folders into a guest, or out of it", () => import("./verbs/cp.ts")],
  ["sync", "send a tree's changes into a guest, or fetch them", () => import("./verbs/sync.ts")],
  ["watch", "print the changes to a folder or a file in a guest", () => import("./verbs/watch.ts")],
  ["forward", "carry connections from a local port into a guest, or back", () => import("./verbs/forward.ts")],
  ["stats", "show the memory, CPU and disks of a guest", () => import("./verbs/stats.ts")],
  ["health", "check that an agent answers", () => import("./verbs/health.ts")],
  ["restored", "tell a guest that it was restored from a snapshot, or cloned", () => import("./verbs/restored.ts")],
  ["gateway", "serve guests over HTTP, with durable logs and a page", () => import("./verbs/gateway.ts")],
  ["conformance", "judge a backend, a client or another tool", () => import("./verbs/conformance.ts")],
  ["mcp", "offer guests to an MCP host", () => import("./verbs/mcp.ts")],
  ["vm", "boot a QEMU guest: vm run, vm start", () => import("./verbs/vm.ts")],
  ["image", "make a bootable disk from a container image or a folder", () => import("./verbs/image.ts")],
  ["bundle", "pack the agent for an image, or install it in one", () => import("./verbs/bundle.ts")],
  ["kernel", "write a kernel and an initramfs for another hypervisor", () => import("./verbs/kernel.ts")],
  ["upgrade", "replace the agent of a guest, while its commands run", () => import("./verbs/upgrade.ts")],
];
