// Formats a command for display and for search. The page imports this file too, so that a search matches what it shows.

/** The arguments as one would type them. A request's shell `command` is shown as it was given. */
export function commandLine(argv: readonly string[]): string {
  const [program, flag, line] = argv;
  if (argv.length === 3 && program === "/bin/sh" && flag === "-lc" && line) return line;
  return argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

/** The text that a search by command looks in: the displayed line and the unquoted arguments, in lower case. */
export function searchableCommand(argv: readonly string[]): string {
  const [shown, unquoted] = [commandLine(argv), argv.join(" ")];
  return (unquoted.endsWith(shown) ? shown : `${shown}\n${unquoted}`).toLowerCase();
}
