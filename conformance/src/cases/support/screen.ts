import type { GetScreenResponse } from "@guestwire/protocol";
import xterm from "@xterm/headless";
import type { Context } from "../../case.ts";
import { casesIn } from "../../case.ts";
import { show } from "../../run/assertions.ts";
import { repeated } from "./crash.ts";
import { lookUntil } from "./looking.ts";
import { range } from "./programs.ts";
import type { Start } from "./reader.ts";
import { spawnDetached } from "./records.ts";

export const terminal = { cols: 40, rows: 10 };
export const RAW = "stty raw -echo";
/** Prints all the input that comes before a dot, with E for Escape. */
export const SHOW_INPUT = `printf 'got<'; while c=$(dd bs=1 count=1 2>/dev/null); [ "$c" != . ]; do printf %s "$c" | tr '\\033' E; done; printf '>'`;

/** What a terminal shows. */
export interface Shown {
  /** The rows, without trailing blanks. */
  lines: string[];
  /** The column and the row, from 0. */
  cursor: [number, number];
  alternate: boolean;
  modes: object;
}

export const screenCase = casesIn("screen", ["screen", "detach"]);

export function spawnTerminal(t: Context, script: string, fields: Start = {}): Promise<string> {
  return spawnDetached(t, { ...t.sh(script), terminal, ...fields });
}

/** The first screen whose drawing holds `text`. */
export function screenWith(t: Context, id: string, text: string): Promise<GetScreenResponse> {
  return lookUntil(
    t,
    `a screen with ${JSON.stringify(text)}`,
    () => repeated(t, () => t.process.getScreen({ id })),
    ({ drawing }) => Buffer.from(drawing).includes(text),
    ({ drawing }) => `the drawing ${show(drawing)}`,
  );
}

/**
 * Feeds `pieces` to a new terminal emulator, and returns what it shows. Different escape sequences can draw the same
 * screen, so cases compare screens instead of bytes.
 */
export async function shownAfter(size: typeof terminal, ...pieces: (Uint8Array | string)[]): Promise<Shown> {
  const emulator = new xterm.Terminal({ cols: size.cols, rows: size.rows, allowProposedApi: true, logLevel: "off" });
  await new Promise<void>((resolve) => emulator.write(Buffer.concat(pieces.map((each) => Buffer.from(each))), resolve));
  const { active } = emulator.buffer;
  const lineAt = (row: number): string => active.getLine(active.baseY + row)?.translateToString() ?? "";
  const shown: Shown = {
    lines: range(0, size.rows - 1).map((row) => lineAt(row).trimEnd()),
    cursor: [active.cursorX, active.cursorY],
    alternate: active.type === "alternate",
    modes: { ...emulator.modes },
  };
  emulator.dispose();
  return shown;
}
