// Checks how WaitUntilReady splits output into lines, which patterns it accepts, and where its search resumes.
import type { Case } from "../case.ts";
import { GATE, KiB, meanwhile, openGate, SLEEP } from "./support/programs.ts";
import { NEVER, pattern, printed, readyCase, text, wait } from "./support/ready.ts";
import { finalRecord, spawnDetached } from "./support/records.ts";

export const readyLines: Case[] = [
  readyCase("never-across-lines-or-streams", ["27.2"], async (t) => {
    const id = await spawnDetached(t, t.sh(`printf 'one\\ntwo\\rlis'; ${GATE}; printf 'tening\\n' >&2`));
    await printed(t, id, 11);
    await openGate(t);
    for (const sign of [text("listening"), text("onetwo"), text("ONE"), pattern("(?s)one.two"), pattern("two\\slis")])
      t.like(`the ${sign.case} ${sign.value}`, await wait(t, id, sign), NEVER);
    t.like("a last line with no end, after code 0", await wait(t, id, pattern("^lis$")), { ready: true, line: "lis" });
  }),
  readyCase("the-first-on-either-stream", ["27.2", "27.4"], async (t) => {
    const id = await spawnDetached(t, t.sh(`echo up 1 >&2; ${GATE}; printf 'up 2\\nup 2\\n'`));
    await printed(t, id, 5);
    await openGate(t);
    await finalRecord(t, id);
    let cursor = 0n;
    for (const line of ["up 1", "up 2", "up 2"]) {
      const answer = await wait(t, id, pattern("up \\d"), { cursor });
      t.like(`the match after cursor ${cursor}`, answer, { ready: true, line, unsearchedBytes: 0n });
      cursor = answer.cursor;
    }
    t.like("at the very end of the log", await wait(t, id, text("up"), { cursor: 15n }), NEVER);
    await t.rejects("one byte past it", wait(t, id, text("up"), { cursor: 16n }), "INTERRUPTED");
  }),
  readyCase("cut-inside-an-escape-or-a-line-end", ["27.2"], async (t) => {
    const pieces = ["one\\r", "\\nli\\033[3", "2mve\\033]0;ti", "tle\\007!\\n"];
    const script = pieces.map((piece) => `printf '${piece}' >&2`).join("; read x; ");
    const id = await spawnDetached(t, { ...t.sh(script), openStdin: true });
    const [line, leftovers] = [pattern("^live!$"), pattern("^$|2m|tle")].map((sign) => meanwhile(wait(t, id, sign)));
    for (const bytes of [4, 10, 20]) {
      await printed(t, id, bytes);
      await t.process.writeInput({ id, data: Buffer.from("\n") });
    }
    t.like("the line", await line, { ready: true, line: "live!" });
    t.like("an empty line, or a part of an escape sequence", await leftovers, NEVER);
  }),
  readyCase("syntax-of-a-pattern", ["27.7", "27.2"], async (t) => {
    const id = await spawnDetached(t, t.sh(String.raw`printf 'a\000b\n\303\211t\303\251 \360\237\230\200 1+1\n'`));
    const line = "Été 😀 1+1";
    for (const source of ["^\\pL+ . ", "(?i)^éTÉ", "[[:digit:]]\\Q+1\\E\\z", "(?P<face>\\x{1F600})"])
      t.like(`the pattern ${source}`, await wait(t, id, pattern(source)), { ready: true, line });
    t.like("a text of several bytes", await wait(t, id, text("é 😀")), { ready: true, line });
    t.like("a text after a NUL byte", await wait(t, id, text("b")), { ready: true, line: "a\0b" });
  }),
  readyCase("the-longest-text", ["27.7", "27.3"], async (t) => {
    const longest = `<${"y".repeat(1022)}>`;
    // Wherever a backend splits a long line, one of these texts spans the split.
    const signs = [..."abcdefghijklmnopq"].map((letter) => longest.replace("y", letter));
    const id = await spawnDetached(t, t.sh('printf "%0500d%s\\n" 0 "$1"', signs.join("")));
    for (const sign of signs) t.like(`the text ${sign.slice(0, 3)}…`, await wait(t, id, text(sign)), { ready: true });
    for (const wrong of ["é".repeat(513), "a\rb"])
      await t.rejects(`the text ${wrong.slice(0, 3)}`, wait(t, id, text(wrong)), "INVALID_ARGUMENT");
  }),
  readyCase("a-line-of-8-kib-is-whole", ["27.3"], async (t) => {
    const id = await spawnDetached(t, t.sh(`printf 'a%0${8 * KiB - 2}dz\\n' 0`));
    t.like("the line", await wait(t, id, pattern("^a0+z$")), { ready: true, line: `a${"0".repeat(8 * KiB - 2)}z` });
  }),
  readyCase("far-behind-the-cursor", ["27.4"], async (t) => {
    const noise = 250 * KiB;
    const script = `printf lis >&2; ${GATE}; yes | head -c ${noise}; echo mark; read x; echo tening >&2; ${SLEEP}`;
    const id = await spawnDetached(t, { ...t.sh(script), openStdin: true, retainBytes: BigInt(512 * KiB) });
    await printed(t, id, 3);
    await openGate(t);
    const first = await wait(t, id, text("mark"));
    t.like("a line long after the unfinished one began", first, { ready: true });
    await t.process.writeInput({ id, data: Buffer.from("\n") });
    const next = await wait(t, id, text("listening"), { cursor: first.cursor });
    t.like("the next call", next, { ready: true, line: "listening", unsearchedBytes: 0n });
  }),
  readyCase("unsearched-from-the-cursor", ["27.6"], async (t) => {
    const id = await spawnDetached(t, { ...t.sh(`echo early; ${GATE}; seq 1 50000; echo late`), retainBytes: 1024n });
    const { cursor } = await wait(t, id, text("early"));
    await openGate(t);
    const { retainedFrom } = await finalRecord(t, id);
    const unsearchedBytes = retainedFrom > cursor ? retainedFrom - cursor : 0n;
    t.like("a line after the gap", await wait(t, id, text("late"), { cursor }), { ready: true, unsearchedBytes });
  }),
];
