// Node saves the terminal's settings when it starts, and puts them back when it ends, even if it never changed them.
// The settings belong to the terminal and not to the process, so that undoes what another program has set meanwhile.
// In `guestwire logs web | less`, the pager would lose its raw mode. And a `guestwire forward &` starts while the
// shell's line editor has turned echo off, so its end would leave the user with a terminal that has no echo.
//
// The functions here keep Node from doing so. The CLI itself undoes the one change that it makes, which is raw mode.
import { closeSync } from "node:fs";
import { isatty } from "node:tty";

function terminalDescriptors(): number[] {
  return process.platform === "win32" ? [] : [0, 1, 2].filter((fd) => isatty(fd));
}

/**
 * Removes Node's built-in handlers for SIGINT and SIGTERM, which put the settings back before the process dies. When
 * the last listener for a signal is removed, the signal gets the kernel's default action and not Node's handler.
 */
export function keepTerminalSettingsAtSignals(): void {
  if (terminalDescriptors().length === 0) return;
  const listener = (): void => {};
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, listener).off(signal, listener);
}

/**
 * Call this just before `process.exit`. Node skips a standard file descriptor that is closed, so this closes those that
 * are terminals, after every other listener for the exit has run.
 */
export function keepTerminalSettingsAtExit(): void {
  process.once("exit", () => {
    for (const fd of terminalDescriptors()) closeSync(fd);
  });
}
