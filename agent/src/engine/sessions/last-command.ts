// Finds the last command of a line of shell text, if that is a simple command. It knows only the plainest syntax, and
// gives up on anything else, such as a here-document. Giving up is always safe, because the line then runs as it was
// written.

/** A longer line is not parsed. */
const MAX_LINE_LENGTH = 64 * 1024;

const VARIABLE = String.raw`\$(?:[\w?$!#@*-]|\{\w+\})`;
const WORD_PART = [
  String.raw`[^ \t\n;&|<>()'"\\$\x60]`,
  String.raw`\\[^\n]`,
  "'[^']*'",
  String.raw`"(?:[^"\\$\x60]|\\[^]|${VARIABLE})*"`,
  VARIABLE,
].join("|");
const TOKEN = new RegExp(
  [
    String.raw`(?<space>(?:[ \t]|\\\n)+)`,
    String.raw`(?<comment>#[^\n]*)`,
    String.raw`(?<separator>&&|\|\||;|\n|&(?!>))`,
    String.raw`(?<redirection>\d*(?:>>|[<>]&|>(?!\|)|<(?!<)))`,
    String.raw`(?<compound>\|(?!&)|\$?\(|\))`,
    `(?<word>(?:${WORD_PART})+)`,
  ].join("|"),
  "gy",
);
const RESERVED =
  /^(?:[!{}]|\[\[|\]\]|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|time|until|while)$/;
/**
 * Variables that describe the previous command. The check that is inserted before the last command would change their
 * values.
 */
const ABOUT_THE_LAST_COMMAND = /\$\{?(?:[?_!]|PIPESTATUS|BASH_COMMAND)/;

/** These four parts, joined in order, make up the line. */
export interface LastCommand {
  before: string;
  /** The variable assignments before the program, as in `NAME=value program`. */
  assignments: string;
  program: string;
  rest: string;
}

export function splitLastCommand(wholeLine: string): LastCommand | undefined {
  if (wholeLine.length > MAX_LINE_LENGTH) return undefined;
  const line = wholeLine.replace(/(?<![\\ \t\n])[ \t\n]+$/, "");
  let start = 0;
  let program: { at: number; text: string } | undefined;
  let simple = true;
  let afterPipe = false;
  let end = 0;
  for (const { 0: text, index: at, groups = {} } of line.matchAll(TOKEN)) {
    end = at + text.length;
    // A newline or a comment after "|" does not end the pipeline.
    if (groups.space || (afterPipe && (text === "\n" || groups.comment))) continue;
    afterPipe = text === "|";
    if (groups.separator) [start, program, simple] = [end, undefined, true];
    else if (groups.comment || groups.compound || (groups.redirection && !program)) simple = false;
    // The "&&" or "||" before this was a part of one test, as in `[[ a && b ]]`.
    else if (text === "]]") simple = false;
    else if (groups.word && !program && !/^\w+=/.test(text)) program = { at, text };
  }
  if (end < line.length || !simple || !program) return undefined;
  if (RESERVED.test(program.text) || program.text.startsWith("-") || ABOUT_THE_LAST_COMMAND.test(line.slice(start)))
    return undefined;
  return {
    before: line.slice(0, start),
    assignments: line.slice(start, program.at),
    program: program.text,
    rest: line.slice(program.at + program.text.length),
  };
}
