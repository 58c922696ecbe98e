// The other tools on the scorecard: how each is started and judged, and where it is known to differ.
import { startOpenSsh, startQemuGuestAgent, startSandboxd } from "@guestwire/testing/peers";
import type { ConformanceOptions } from "../src/index.ts";

export interface Peer {
  name: string;
  start(): Promise<{ subject?: string; options: ConformanceOptions; stop(): Promise<void> }>;
  /** Each cause, found in the tool's source or manual, with the cases that fail for it. */
  differences: Record<string, string[]>;
}

export const PEERS: Peer[] = [
  {
    name: "OpenSSH",
    async start() {
      const { name, prefix, stop } = await startOpenSsh();
      return { subject: name, options: { backend: { viaShell: prefix } }, stop };
    },
    differences: {
      "It waits for the end of the output, and so for a child that the program left running.": [
        "children/holding-the-pipe",
      ],
    },
  },
  {
    name: "qemu-guest-agent",
    async start() {
      const { socketPath, stop } = await startQemuGuestAgent();
      return { options: { backend: { qga: socketPath } }, stop };
    },
    differences: {
      "It waits for the end of the output, and so for a child that the program left running.": [
        "children/holding-the-pipe",
      ],
    },
  },
  {
    name: "sandboxd",
    async start() {
      const { name, url, token, root, stop } = await startSandboxd();
      // It answers 5 s after the exit if a child holds the output. The patience keeps that from deciding a case by chance.
      return { subject: name, options: { backend: { sandboxd: url, token }, scratch: root, patience: 3 }, stop };
    },
    differences: {
      "It starts a program with Go's `os/exec`, which does not fall back to `/bin/sh` for a file with no `#!` line.": [
        "start/text-file-without-interpreter",
      ],
      "It takes `..` out of a working directory before it follows the links in it.": [
        "start/cwd-as-the-kernel-reads-it",
      ],
      "At a time limit it sends SIGKILL at once, with no SIGTERM before it.": [
        "timeout/stops-the-program",
        "timeout/after-output-was-closed",
      ],
      "It kills the process group and the program's descendants. An orphan in another session escapes and holds the output, and the call fails.":
        ["timeout/leaves-no-orphans"],
      "It closes the terminal 5 s after the exit, but that does not end its own blocking read, so no exit is sent while a child holds the terminal.":
        ["terminal/leaves-children"],
    },
  },
];
