// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are shell text.
// Checks that GetScreen's drawing reproduces the terminal's state. A drawing is the escape sequences that redraw a
// screen. The cases feed the drawing to one emulator and the program's own output to another, and compare the screens.
import { Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { range } from "./support/programs.ts";
import { follow, OWNER, type Start, start } from "./support/reader.ts";
import { finalRecord, recordOf, recordWhen } from "./support/records.ts";
import { RAW, SHOW_INPUT, screenCase, screenWith, shownAfter, spawnTerminal, terminal } from "./support/screen.ts";

const CSI = "\x1b[";
const numbered = (count: number): string =>
  range(1, count)
    .map((line) => `line-${line}.`)
    .join("\r\n");
/** Application keys, mouse reports, focus reports and bracketed paste. */
const PRIVATE_MODES = [1, 1002, 1004, 2004];
const setModes = (ending: "h" | "l"): string => PRIVATE_MODES.map((mode) => `${CSI}?${mode}${ending}`).join("");

/**
 * Pairs of outputs. The program prints the first. The second is fed to both emulators, to expose invisible state such
 * as modes.
 */
const SAMPLES: Record<string, [printed: string, next: string][]> = {
  text: [
    [`${numbered(25)}\r\n${"w".repeat(95)}\tx${CSI}2;7Hover${CSI}K${CSI}5;3H`, "more"],
    [`old${CSI}2J${CSI}Hé 日本語 e\u0301 abc\b\b${CSI}P\r\n${"w".repeat(40)}`, "wraps"],
  ],
  modes: [
    [`abc\r${setModes("h")}\x1b=${CSI}4h${CSI}?7l`, "inserted"],
    [`${setModes("h")}\x1b=${CSI}4habc\r${setModes("l")}\x1b>${CSI}4l`, "over"],
    [`${numbered(10)}${CSI}3;6r${CSI}?6h${CSI}2;2H`, "\n\n\n\nscrolled"],
  ],
  "alternate-screen": [
    [`main\r\n$ ${CSI}?1049h${CSI}4;4Heditor`, `${CSI}?1049lback`],
    [`main\r\n$ ${CSI}?1049h${CSI}4;4Heditor${CSI}?1049l`, "back"],
  ],
};

export const screenDrawings: Case[] = [
  ...Object.entries(SAMPLES).map(([name, samples]) =>
    screenCase(`same-${name}`, ["30.1"], async (t) => {
      // Start all the programs before any GetScreen, to catch a backend that mixes up the output of its terminals.
      const ids = await Promise.all(samples.map(([printed]) => printing(t, Buffer.from(printed))));
      for (const [index, [printed, next]] of samples.entries()) {
        const screen = await t.process.getScreen({ id: ids[index] });
        t.like("the answer", screen, { ...terminal, cursor: BigInt(Buffer.byteLength(printed)) });
        for (const more of ["", next]) {
          const what = `the screen after ${JSON.stringify(printed.slice(-40))} and ${JSON.stringify(more)}`;
          t.equal(what, await shownAfter(terminal, screen.drawing, more), await shownAfter(terminal, printed, more));
        }
      }
    }),
  ),
  screenCase("fits-the-rest-of-the-log", ["30.3"], async (t) => {
    const cuts: [start: string, rest: string, fields?: Start][] = [
      ["text\x1b", "[3Gover"],
      ["text\xf0\x9f\x98", "\x80 more"],
      [`text\x1b]0;${"t".repeat(5000)}`, "title\x07 more"],
      ["text\x1b[1;", "2Hover", { retainBytes: 0n }],
    ];
    for (const [start, rest, fields] of cuts) {
      const [log, later] = [Buffer.from(start, "latin1"), Buffer.from(rest, "latin1")];
      const id = await printing(t, log, fields);
      const { drawing, cursor } = await t.process.getScreen({ id });
      t.between("the cursor", cursor, Number((await recordOf(t, id)).retainedFrom), log.length);
      if (log.length > 4100) t.equal("the cursor in a very long sequence", cursor, BigInt(log.length));
      const shown = await shownAfter(terminal, drawing, log.subarray(Number(cursor)), later);
      t.equal(`the screen after ${JSON.stringify(start.slice(0, 12))}`, shown, await shownAfter(terminal, log, later));
    }
  }),
  screenCase("drawn-again-and-after-the-end", ["30.1", "30.3"], async (t) => {
    const id = await spawnTerminal(t, `${RAW}; printf 'one\\033[2;'; read x; printf '3Htwo'`);
    await screenWith(t, id, "one");
    await t.process.getScreen({ id, cols: 2, rows: 1 });
    await t.process.writeInput({ id, data: Buffer.from("\n") });
    await finalRecord(t, id);
    const { drawing, cursor } = await t.process.getScreen({ id });
    t.equal("the cursor", cursor, 12n);
    t.equal("the screen", await shownAfter(terminal, drawing), await shownAfter(terminal, `one${CSI}2;3Htwo`));
  }),
  screenCase("scrollback-lines", ["30.1"], async (t) => {
    const id = await printing(t, Buffer.from(numbered(30)));
    for (const scrollbackLines of [0, 3]) {
      const { drawing } = await t.process.getScreen({ id, scrollbackLines });
      t.equal("the screen", await shownAfter(terminal, drawing), await shownAfter(terminal, numbered(30)));
      const tooOld = `line-${20 - scrollbackLines}.`;
      t.ok(
        `a drawing with ${scrollbackLines} lines of scrollback lacks ${tooOld}`,
        !Buffer.from(drawing).includes(tooOld),
      );
    }
  }),
  screenCase("changes-nothing", ["30.2", "30.4", "10.5"], async (t) => {
    const id = await spawnTerminal(t, "stty -echo; echo ready; read x; stty size; read x", { ownerKey: OWNER });
    await screenWith(t, id, "ready");
    const window = { cols: 70, rows: 5 };
    t.like("the owner's drawing", await t.process.getScreen({ id, ownerKey: OWNER, ...window }), window);
    await t.rejects("another epoch", t.process.getScreen({ id, ownerKey: OWNER, ownerEpoch: 2 }), "ALREADY_ATTACHED");
    const record = { status: Status.RUNNING, terminal, acknowledged: 0n, ownerEpoch: 1, outputBytes: 7n };
    t.like("the record", await recordOf(t, id), record);
    await t.process.writeInput({ id, ownerKey: OWNER, data: Buffer.from("\n") });
    const reader = await follow(t, id);
    await reader.until("the terminal's size", () => /\d\r\n/.test(reader.stdout.toString()));
    t.bytes("the output", reader.stdout, "ready\r\n10 40\r\n");
  }),
  screenCase("answers-each-query-once", ["30.5"], async (t) => {
    const answer = 'x=$(dd bs=1 count=6 2>/dev/null); printf "\\r%s " "${x#??}"';
    // The second query comes in two writes.
    const queries = `printf '\\033[2;3H\\033[6n'; ${answer}; printf '\\033[4;5H\\033['; sleep 0.05; printf 6n; ${answer}`;
    const id = await spawnTerminal(t, `${RAW}; ${queries}; ${SHOW_INPUT}`);
    const observer = await follow(t, id);
    t.match("the output", await observer.untilText("got<"), /2;3R .*4;5R got<$/s);
    await t.process.getScreen({ id });
    await t.process.writeInput({ id, offset: 0n, data: Buffer.from(".") });
    t.match("what else the program got", await observer.untilText(">"), /got<>$/);
  }),
  screenCase("an-observer-brings-no-answer", ["30.5"], async (t) => {
    const owner = await start(t, { ...t.sh(`${RAW}; ${SHOW_INPUT.replace("got<", "got<\\033[6n")}`), terminal });
    await owner.untilText("[6n");
    await t.process.getScreen({ id: owner.id });
    await t.process.writeInput({ ...owner.owner, data: Buffer.from(".") });
    t.equal("what the program got", await owner.untilText(">"), `got<${CSI}6n>`);
  }),
];

/** Starts a program that has printed exactly `data` to its terminal, and then waits. */
async function printing(t: Context, data: Buffer, fields: Start = {}): Promise<string> {
  const escaped = data
    .toString("latin1")
    .replace(/[^\w ;[]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);
  const id = await spawnTerminal(t, `${RAW}; printf '${escaped}'; read x`, fields);
  await recordWhen(t, `${data.length} bytes of output`, id, ({ outputBytes }) => outputBytes >= data.length);
  return id;
}
