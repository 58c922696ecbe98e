import { spawnSync } from "node:child_process";

const ENTER_ALTERNATE = "\x1b[?1049h";
const LEAVE_ALTERNATE = "\x1b[?1049l";
/** Plain text, a visible cursor, normal cursor keys and keypad, and no reports of mouse, focus or paste. */
const RESET_MODES = "\x1b[m\x1b[?25h\x1b[?1l\x1b>\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l";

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

/** Undoes what a program that was left in mid-run has switched on in the local terminal. */
export class ScreenModes {
  #alternate = false;
  #tail = "";

  observe(bytes: Uint8Array): void {
    const text = this.#tail + Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("latin1");
    const [entered, left] = [text.lastIndexOf(ENTER_ALTERNATE), text.lastIndexOf(LEAVE_ALTERNATE)];
    if (entered !== left) this.#alternate = entered > left;
    this.#tail = text.slice(1 - ENTER_ALTERNATE.length);
  }

  reset(): void {
    // Leaving the alternate screen moves the cursor, so it is done only from there.
    if (process.stdout.isTTY) process.stdout.write(`${this.#alternate ? LEAVE_ALTERNATE : "\r\n"}${RESET_MODES}`);
  }
}
