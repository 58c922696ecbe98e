import type { Context } from "../../case.ts";
import { KiB, SLEEP } from "./programs.ts";
import { execute } from "./ways.ts";

/**
 * Pads a shell text with a comment, so that it exceeds Linux's limit for one argument if the backend's limits allow
 * that.
 */
export function lengthened(t: Context, text: string): string {
  const most = Math.max(t.limits.maxScriptBytes, t.limits.maxArgBytes) - 100;
  return `# ${"x".repeat(Math.min(200_000, most - text.length))}\n${text}`;
}

/**
 * Makes the backend run its rarely used code paths. A faulty backend opens a file or changes its own umask or signal
 * handling there, and every later program inherits the change.
 */
export async function exerciseRarePaths(t: Context): Promise<void> {
  await t.run("echo 'exit 0' > plain; : > closed; printf '\\177ELF\\0\\0\\0\\0' > binary; chmod 755 plain binary");
  await execute(t, { command: `${t.dir}/plain` });
  // Some versions of execvp hand even a binary file to the shell, so this one may start or not.
  await execute(t, { command: `${t.dir}/binary` }).catch(() => {});
  for (const start of [
    { command: "./closed" },
    { command: "./missing" },
    { command: "true", cwd: `${t.dir}/missing` },
  ]) {
    await t.rejects("a start that fails", execute(t, { cwd: t.dir, ...start }), "START_FAILED");
  }
  // This is more than a pipe holds, so the backend's write fails when the program closes its input.
  await execute(t, { ...t.sh("exec <&-; sleep 0.1"), stdin: Buffer.alloc(256 * KiB) });
  await execute(t, { ...t.sh(`echo too much; exec ${SLEEP}`), maxOutputBytes: 1n });
  if (t.has("script")) await execute(t, { script: Buffer.from("umask 777") });
  // A backend that declares only `oneshot` may refuse shell_text.
  if (t.has("exec") && t.info.protocolRevision >= 2) {
    await execute(t, { command: "/bin/sh", args: ["-c", lengthened(t, ":")], shellText: true });
  }
  if (t.has("terminal")) await (await t.spawn({ command: "true", terminal: { cols: 80, rows: 24 } })).finish();
}
