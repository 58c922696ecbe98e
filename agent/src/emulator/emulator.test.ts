import { SequenceFilter, useModernWidths } from "@guestwire/protocol/terminal";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import xterm from "@xterm/headless";
import { expect, test } from "vitest";
import { Emulator } from "./emulator.ts";
import { internalsOf } from "./internals.ts";
import { penSequence } from "./lines.ts";

const size = { cols: 12, rows: 5 };
const latin1 = (text) => Buffer.from(text).toString("latin1");

/** Feeds `outputs` to a new terminal, and describes what it then shows, cell by cell. */
function shown(...outputs) {
  const terminal = new xterm.Terminal({ ...size, scrollback: 1000, allowProposedApi: true, logLevel: "off" });
  useModernWidths(terminal, new Unicode11Addon());
  const typed = [];
  terminal.onData((data) => typed.push(data));
  for (const output of outputs) internalsOf(terminal).writeSync(Buffer.from(output));
  const { active } = terminal.buffer;
  const describe = (cell) => `${cell.getChars() || " "}${penSequence(cell).slice(2, -1)}`;
  const lines = Array.from({ length: active.length }, (_, y) =>
    Array.from({ length: size.cols }, (_, x) => describe(active.getLine(y).getCell(x))).join("|"),
  );
  return { lines, type: active.type, cursor: [active.cursorX, active.cursorY], modes: terminal.modes, typed };
}

async function drawingOf(output) {
  const emulator = new Emulator(size);
  await emulator.write(latin1(output));
  return emulator.draw();
}

const numbered = (count, before = "") => Array.from({ length: count }, (_, n) => `${before}${n}\r\n`).join("");

test.each([
  ["bold after faint", "\x1b[2ma\x1b[0;1mb", "c"],
  ["a background painted by erasing", "\x1b[44m\x1b[2J\x1b[mx", ""],
  ["colours and underlines", "\x1b[91;48;5;3ma\x1b[38;2;1;2;3;4:3;58:5:9mb", "c"],
  ["wide characters at the edge", "12345678901漢字é🫠x", "y"],
  ["a wrap that is pending", "\r\n1234567890漢\x1b[31m", "x"],
  ["a coloured line that wraps at the bottom", `${numbered(9)}\x1b[42m1234567890123\x1b[m\x1b[K`, ""],
  ["scrollback above a cleared screen", `${numbered(20)}\x1b[H\x1b[2Jtop`, "x"],
  ["the alternate screen", "shell\r\n$ \x1b[32m\x1b[?1049h\x1b[m\x1b[3;3Hvim", "x"],
  ["the main screen behind it", "shell\r\n$ \x1b[32m\x1b[?1049h\x1b[m\x1b[3;3Hvim", "\x1b[?1049lx"],
  ["the older alternate screen", "ab\x1b7\x1b[?47hvim", "\x1b[?47l\x1b8x"],
  ["margins and origin mode", `${numbered(4)}\x1b[2;4r\x1b[?6h\x1b[2;2H`, "a\n\n\nb\x1b[Hc"],
  ["the saved cursor", "\x1b[2;3H\x1b[35m\x1b(0\x1b7\x1b(B\x1b[m\x1b[H", "q\x1b8q"],
  ["line drawing", "\x1b)0\x0elqk", "q\x0fq"],
  ["tab stops", "\x1b[3g\x1b[4G\x1bH\r", "\tx"],
  ["inserting, and no wrapping", "abc\r\x1b[4h\x1b[?7l", "0123456789012345"],
  ["keys, paste, mouse and focus", "\x1b[?1;2004;1002;1006;1004h\x1b=", ""],
  ["modes that were reset", "\x1b[?1;1000h\x1b[?1002l\x1b[!p", ""],
  ["lines that scroll by", `\x1b[31m${numbered(3000)}`, "x"],
  ["coloured lines that scroll by", `${numbered(3000, "\x1b[0m\x1b[1m")}\x1b[33m${numbered(3000, "\x1b[K")}`, "x"],
  ["lines that scroll within margins", `top\x1b[2;4r\x1b[2H${numbered(3000)}`, "x"],
])("a drawing restores %s", async (_, output, next) => {
  const drawing = await drawingOf(output);
  expect(shown(drawing, next)).toEqual(shown(output, next));
  // The agent stores a screen as a drawing, and later draws it again from that. So a drawing of a drawing must be exact
  // too.
  expect(shown(await drawingOf(drawing), next)).toEqual(shown(output, next));
});

test("a drawing has the modes that the emulator itself does not keep", async () => {
  const modes = ["\x1b[?25l", "\x1b[5 q", "\x1b[?1006h", "\x1b[>4;2m", "\x1b]11;#102030\x07", "\x1b]2;tïtle\x07"];
  const titles = "\x1b[22;0t\x1b]0;other\x07\x1b[23;0t";
  const drawing = await drawingOf(`\x1b[>1u\x1b[>3u\x1b[<u${modes.join("")}${titles}`);
  expect(drawing.toString()).toBe(`\x1b[>1u${modes.join("")}`);
});

test("an emoji newer than Unicode 11 takes two columns", () => {
  expect(shown("🫠").cursor).toEqual([2, 0]);
});

test("a drawing that does not fit gives up the scrollback before the screen", async () => {
  const emulator = new Emulator(size);
  await emulator.write(numbered(100));
  expect(emulator.draw(1000, (bytes) => bytes < 50).toString()).toBe("96\r\n97\r\n98\r\n99\r\n");
});

test("a cell with very many combining marks is neither repeated nor drawn whole", async () => {
  expect((await drawingOf(`e${"\u0301".repeat(100_000)}\x1b[9b`)).toString()).toBe(`e${"\u0301".repeat(31)}`);
});

test("sequences are found wherever the output is cut", () => {
  const output = latin1(`a\x1b[1;2Hé\x1b]0;t\x1b\\\x1b(0\x07\x1bP${"q".repeat(5000)}\x1b\\\u009b\x1b\x1b[6\rn€`);
  for (let cut = 0; cut <= output.length; cut += cut > 40 && cut < 4900 ? 97 : 1) {
    const filter = new SequenceFilter((sequence) => `<${sequence.length}>`);
    expect(filter.push(output.slice(0, cut)) + filter.push(output.slice(cut))).toBe(latin1("a<6>é<7><3>\r<4>€"));
  }
});
