import { spawnSync } from "node:child_process";

/** The size of the window that the CLI runs in, if it has one. */
export function windowSize(): { cols: number; rows: number } | undefined {
  const screen = [process.stdout, process.stderr].find((stream) => stream.isTTY && stream.columns && stream.rows);
  return screen && { cols: screen.columns, rows: screen.rows };
}

/** Passes every byte through unchanged, both ways, until the returned function is called. */
export function enterRawMode(): () => void {
  process.stdin.setRawMode(true);
  // Node's raw mode still turns LF into CR LF, and full-screen programs use LF to move straight down.
  if (process.platform !== "win32") spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  // This brings back all the settings from before. On a terminal that has hung up it fails, which no longer matters.
  return () => process.stdin.on("error", () => {}).setRawMode(false);
}
