import { spawnSync } from "node:child_process";

/** The size of the window that the CLI runs in, if it has one. */
export function windowSize(): { cols: number; rows: number } | undefined {
  const screen = [process.stdout, process.stderr].find((stream) => stream.isTTY && stream.columns && stream.rows);
  return screen && { cols: screen.columns, rows: screen.rows };
}

/**
 * Puts the local terminal in raw mode, in which no byte is changed in either direction. Returns a function that undoes
 * it.
 */
export function enterRawMode(): () => void {
  process.stdin.setRawMode(true);
  // Node's raw mode still turns LF into CR LF, and full-screen programs use LF to move straight down.
  if (process.platform !== "win32") spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  // Leaving raw mode restores every earlier setting, including `opost`. It fails harmlessly if the terminal has hung
  // up.
  return () => process.stdin.on("error", () => {}).setRawMode(false);
}
