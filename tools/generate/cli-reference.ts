import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

const { bin }: { bin: Record<string, string> } = JSON.parse(readFileSync("package.json", "utf8"));

export function cliReference(): string {
  const sections = Object.keys(bin).flatMap((name) => withSubcommands(name, []));
  return ["# Command reference", "Generated from each `--help` by `npm run generate`.", ...sections].join("\n\n");
}

function withSubcommands(name: string, words: string[]): string[] {
  const help = execFileSync(process.execPath, ["--", bin[name] as string, ...words, "--help"], { encoding: "utf8" });
  const listed = /^Commands:\n(.*?)(\n\n|$(?!\n))/ms.exec(help)?.[1] ?? "";
  const subcommands = (listed.match(/(?<=^ {2})[a-z]+/gm) ?? []).filter((word) => word !== "help");
  return [
    `## ${[name, ...words].join(" ")}\n\n\`\`\`text\n${help.trimEnd()}\n\`\`\``,
    ...subcommands.flatMap((word) => withSubcommands(name, [...words, word])),
  ];
}
