// The page imports this file too, so that a search finds a command by the text that is shown for it.

/** The arguments as one would type them. A request's shell `command` is shown as it was given. */
export function commandLine(argv: readonly string[]): string {
  const [program, flag, line] = argv;
  if (argv.length === 3 && program === "/bin/sh" && flag === "-lc" && line) return line;
  return argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

/** What a search for a command looks in: its line, in lower case, and also its arguments without the quotes. */
export function searchableCommand(argv: readonly string[]): string {
  const [shown, unquoted] = [commandLine(argv), argv.join(" ")];
  return (unquoted.endsWith(shown) ? shown : `${shown}\n${unquoted}`).toLowerCase();
}
