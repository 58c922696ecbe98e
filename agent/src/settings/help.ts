import { flagName, GENERAL, LIMITS, type Setting } from "./schema.ts";

export function helpText(): string {
  const row = (flag: string, help: string): string => `  ${flag.padEnd(28)}${help}`;
  const rows = (settings: Record<string, Setting<unknown>>): string =>
    Object.entries(settings)
      .map(([name, { placeholder, help }]) => row(`--${flagName(name)} ${placeholder}`, help))
      .join("\n");
  return `Usage: guestwire-agent [OPTION]...

Runs commands in this Linux guest for callers on its host.

${row("--config FILE", "read settings from a JSON file")}
${row("--check", "say what this guest lacks and what follows from it, then exit")}
${row("--relay unix:/path", "join stdin and stdout to an agent that is already running")}
${row("--version", "print the version")}

Settings. --state-dir is also GUESTWIRE_AGENT_STATE_DIR, and "stateDir" in the config file:
${rows(GENERAL)}

Limits. A guest with little memory gets smaller defaults:
${rows(LIMITS)}

Examples:
  guestwire-agent --user app --state-dir /run/guestwire
  guestwire-agent --listen unix:/run/guestwire.sock --workspace /srv/work
  guestwire-agent --listen tcp:127.0.0.1:4747 --token-file /etc/guestwire/token
`;
}
