// The tests run the commands of docs/hypervisors.md, so the page cannot drift from what works.
import { readFileSync } from "node:fs";

const PAGE = readFileSync(new URL("../../../../../docs/hypervisors.md", import.meta.url), "utf8");

/** The `sh` blocks under a heading of the page, or under one of its subheadings. */
export function recipe(heading: string, subheading?: string): string[] {
  const section = under(PAGE, "##", heading);
  const text = subheading ? under(section, "###", subheading) : section;
  const blocks = [...text.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block]) => block as string);
  if (blocks.length === 0) throw new Error(`docs/hypervisors.md has no commands under ${heading} ${subheading ?? ""}`);
  return blocks;
}

/**
 * Adapts a boot recipe to nested virtualization. It turns off the kernel's early check of its timer, which can fail
 * under emulation. It also sets the memory, because a test that takes many snapshots wants less than the page's 512
 * MiB.
 */
export function forNesting(commands: string, memoryMib = 512): string {
  return commands.replace("console=ttyS0", "$& no_timer_check").replace("512", String(memoryMib));
}

function under(text: string, level: string, heading: string): string {
  return text.split(`\n${level} `).find((part) => part.startsWith(`${heading}\n`)) ?? "";
}
