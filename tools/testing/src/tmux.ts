import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { CLI_COMMAND, cliEnvironment } from "./cli.ts";

export interface TmuxWindow {
  /** Types a line and Enter. */
  type(line: string): Promise<void>;
  /** Presses keys by tmux's names for them, such as `C-c`. */
  press(...keys: string[]): Promise<void>;
  screen(): Promise<string>;
  /** The screen with the escape sequences of its colours and styles. */
  styledScreen(): Promise<string>;
  /** The value of a tmux format, such as `alternate_on`. */
  property(name: string): Promise<string>;
  resize(cols: number, rows: number): Promise<void>;
  /** Hangs the terminal up and ends the server. */
  close(): Promise<void>;
}

/** Opens a real terminal of 100 by 30 on a private tmux server. Its shell prompts with `host$` and has `guestwire`. */
export async function openTmux(env: Record<string, string> = {}): Promise<TmuxWindow> {
  const dir = await mkdtemp(join(tmpdir(), "guestwire-tmux-"));
  const quoted = CLI_COMMAND.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");
  await writeFile(join(dir, "guestwire"), `#!/bin/sh\nexec ${quoted} "$@"\n`, { mode: 0o755 });
  await writeFile(join(dir, "tmux.conf"), "set -g status off\nset -g default-terminal screen\n");
  const settings = { env: cliEnvironment({ ...env, PATH: `${dir}:${process.env.PATH}` }) };
  const tmux = async (...args: string[]): Promise<string> => {
    const server = ["-S", join(dir, "socket"), "-f", join(dir, "tmux.conf")];
    return (await promisify(execFile)("tmux", [...server, ...args], settings)).stdout;
  };
  await tmux("new-session", "-d", "-x", "100", "-y", "30", "env", "PS1=host$ ", "/bin/sh");
  let closing: Promise<void> | undefined;
  return {
    type: async (line) => void (await tmux("send-keys", "-l", `${line}\r`)),
    press: async (...keys) => void (await tmux("send-keys", ...keys)),
    screen: async () => (await tmux("capture-pane", "-p", "-J")).replace(/ +$/gm, "").trimEnd(),
    styledScreen: () => tmux("capture-pane", "-p", "-e"),
    property: async (name) => (await tmux("display-message", "-p", `#{${name}}`)).trim(),
    resize: async (cols, rows) => void (await tmux("resize-window", "-x", String(cols), "-y", String(rows))),
    close: () => (closing ??= tmux("kill-server").then(() => rm(dir, { recursive: true }))),
  };
}
