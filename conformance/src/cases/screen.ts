// Checks GetScreen, which returns what an execution's terminal shows now, even after the log has dropped the output
// that drew it. Also checks who answers a program's terminal queries: the owner if there is one, and otherwise the
// backend.
import type { Case, Context } from "../case.ts";
import { crash } from "./support/crash.ts";
import { follow, start } from "./support/reader.ts";
import { RAW, SHOW_INPUT, screenCase, screenWith, shownAfter, spawnTerminal, terminal } from "./support/screen.ts";

/** 3.5 MiB of drawing in one corner, after a heading that is never drawn again. */
const REDRAWS = `printf '\\033[?1049h\\033[?1h\\033[?2004hheading'
yes "$(printf '\\033[3;1H%0200d' 0)" | head -c 3670016; printf '\\033[9;1Hdone'; read x`;

async function checkRedrawn(t: Context, drawing: Uint8Array): Promise<void> {
  const { lines, ...rest } = await shownAfter(terminal, drawing);
  t.equal("the heading", lines[0], "heading");
  const modes = { applicationCursorKeysMode: true, bracketedPasteMode: true };
  t.like("the screen", rest, { alternate: true, cursor: [4, 8], modes });
}

export const screens: Case[] = [
  screenCase("shows-what-is-left", ["30.1", "30.2"], async (t) => {
    const written = "gone\x1b[6n\x1b[c\x07\x1b]52;c;aGk=\x07\x1b]11;?\x07\r\x1b[Kkept";
    const id = await spawnTerminal(t, `printf %s '${written}'; read x`);
    const { drawing, cursor } = await screenWith(t, id, "kept");
    for (const part of ["gone", "\x1b[6n", "\x1b[c", "\x07", "]52", "]11"])
      t.ok(`the drawing lacks ${JSON.stringify(part)}`, !Buffer.from(drawing).includes(part));
    t.equal("the cursor", cursor, BigInt(written.length));
    t.equal("the log", await (await follow(t, id)).untilText("kept"), written);
  }),
  screenCase("after-more-than-the-log-keeps", ["30.1"], async (t) => {
    const id = await spawnTerminal(t, REDRAWS, { retainBytes: 0n });
    await checkRedrawn(t, (await screenWith(t, id, "done")).drawing);
  }),
  screenCase("cursor-is-between-sequences", ["30.3"], async (t) => {
    for (const unfinished of ["\\033[3", "\\033]0;tit", "\\342\\202"]) {
      const id = await spawnTerminal(t, `printf 'text${unfinished}'; read x`);
      const reader = await follow(t, id);
      await reader.until("the unfinished part", () => reader.cursor > 4n);
      t.equal(`the cursor before ${unfinished}`, (await screenWith(t, id, "text")).cursor, 4n);
    }
  }),
  screenCase("follows-resizes", ["30.4"], async (t) => {
    const id = await spawnTerminal(
      t,
      "stty -echo; printf '\\033[99Ga\\r\\n'; read x; printf '\\033[99Gb\\r\\n'; read x",
    );
    await screenWith(t, id, "a");
    await t.process.resize({ id, cols: 60, rows: 12 });
    await t.process.writeInput({ id, data: Buffer.from("\n") });
    const { drawing } = await screenWith(t, id, "b");
    const { lines } = await shownAfter({ cols: 60, rows: 12 }, drawing);
    t.equal("the first lines", lines.slice(0, 2), ["a".padStart(40), "b".padStart(60)]);
    t.like("the screen for another window", await t.process.getScreen({ id, cols: 70 }), { cols: 70, rows: 12 });
    t.like("the terminal's own screen", await t.process.getScreen({ id }), { cols: 60, rows: 12 });
  }),
  screenCase("answers-while-detached", ["30.5"], async (t) => {
    const id = await spawnTerminal(
      t,
      `${RAW}; printf 'ab\\033[6n'; x=$(dd bs=1 count=6 2>/dev/null); echo "at \${x#??}"; ${SHOW_INPUT}`,
    );
    const observer = await follow(t, id);
    t.match("the output", await observer.untilText("got<"), /at 1;3R/);
    const { input } = await t.process.writeInput({ id, offset: 0n, data: Buffer.from(".") });
    t.like("the input, which does not count the answer", input, { offset: 1n });
    t.match("the output", await observer.untilText(">"), /got<>$/);
  }),
  screenCase("leaves-answers-to-the-owner", ["30.5"], async (t) => {
    const first = await start(t, { ...t.sh(`${RAW}; ${SHOW_INPUT.replace("got<", "got<\\033[6n")}`), terminal });
    await first.untilText("[6n");
    await t.process.ack({ ...first.owner, cursor: first.cursor, detach: true });
    await t.sleep(200);
    const owner = { id: first.id, ownerKey: "second-owner" };
    const second = await follow(t, owner.id, { ownerKey: owner.ownerKey, cursor: first.cursor });
    await t.process.getScreen(owner);
    await t.process.writeInput({ ...owner, data: Buffer.from(".") });
    t.equal("what the program got", await second.untilText(">"), ">");
  }),
  screenCase("answers-what-a-new-owner-skips", ["30.5"], async (t) => {
    const id = await spawnTerminal(t, `${RAW}; ${SHOW_INPUT.replace("got<", "got<\\033[6n")}`, { ownerKey: "gone" });
    const { cursor } = await screenWith(t, id, "got<");
    const owner = { id, ownerKey: "second-owner" };
    const reader = await follow(t, id, { ownerKey: owner.ownerKey, cursor, takeover: true });
    await t.process.getScreen(owner);
    await t.process.getScreen(owner);
    await t.process.writeInput({ ...owner, data: Buffer.from(".") });
    t.equal("what the program got", await reader.untilText(">"), "E[1;5R>");
  }),
  screenCase("is-bounded", ["30.6"], async (t) => {
    const script = `printf 'x\\033[2000000000b\\033[2000000000L\\033[2000000000S\\033[2000000000I\\033]0;'
head -c 3500000 /dev/zero | tr '\\0' t; printf '\\adone'; read x`;
    const id = await spawnTerminal(t, script, { terminal: { cols: 65_535, rows: 65_535 } });
    t.between("the size of the drawing", (await screenWith(t, id, "done")).drawing.length, 4, 3 * 1024 * 1024);
  }),
  {
    name: "screen/outlives-the-serving-process",
    rules: ["30.7"],
    needs: ["screen", "detach", "outlive", "stats"],
    exclusive: true,
    async run(t) {
      const id = await spawnTerminal(t, REDRAWS, { retainBytes: 0n });
      const before = await screenWith(t, id, "done");
      await crash(t);
      t.equal("the screen", await screenWith(t, id, "done"), before);
      await checkRedrawn(t, before.drawing);
    },
  },
  screenCase("needs-a-terminal", ["30.1"], async (t) => {
    const id = await spawnTerminal(t, "sleep 600", { terminal: undefined });
    await t.rejects("GetScreen", t.process.getScreen({ id }), "INVALID_STATE");
  }),
  screenCase("unknown-type-falls-back", ["30.8"], async (t) => {
    const entries = "/etc/terminfo /lib/terminfo /usr/share/terminfo".replace(/\S+/g, "$&/x/xterm-256color");
    if (!(await t.run(`ls ${entries} 2>/dev/null || :`))) t.unsupported("the guest has no terminfo for xterm-256color");
    const typeWith = async (env: Record<string, string>): Promise<string> => {
      const reader = await start(t, { ...t.sh('echo "$TERM"'), terminal: { term: "xterm-unheard-of" }, env });
      return (await reader.untilText("\n")).trim();
    };
    t.equal("the type", await typeWith({}), "xterm-256color");
    await t.run("mkdir -p own/x && : > own/x/xterm-unheard-of");
    t.equal(
      "a type in the folder that TERMINFO names",
      await typeWith({ TERMINFO: `${t.dir}/own` }),
      "xterm-unheard-of",
    );
    t.equal("the type that env gives", await typeWith({ TERM: "unheard-of" }), "unheard-of");
    await t.run("mkdir -p .terminfo/x && : > .terminfo/x/xterm-unheard-of");
    t.equal("a type in the user's own terminfo", await typeWith({ HOME: t.dir }), "xterm-unheard-of");
  }),
];
