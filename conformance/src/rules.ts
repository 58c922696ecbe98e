// The text of the rules, from docs/specification.md. The build puts that page into the bundle.
import { readFile } from "node:fs/promises";

declare const GUESTWIRE_BUNDLED: true | undefined;

export interface Rules {
  /** Each rule's Markdown text, with the page's own line breaks, keyed by the rule's number. */
  texts: Map<string, string>;
  /** The titles of the sections, by their numbers. */
  sections: Map<string, string>;
}

export async function loadRules(): Promise<Rules> {
  const page = (await readSpecification()).replaceAll("\r\n", "\n");
  const pairs = (pattern: RegExp): Map<string, string> =>
    new Map([...page.matchAll(pattern)].map(([, number = "", text = ""]) => [number, text.replace(/^ {2}/gm, "")]));
  return { texts: pairs(/^- \*\*(\d+\.\d+)\*\* (.*(?:\n+ {2}.*)*)/gm), sections: pairs(/^## (\d+)\. (.*)/gm) };
}

async function readSpecification(): Promise<string> {
  if (typeof GUESTWIRE_BUNDLED === "undefined") {
    return readFile(new URL("../../docs/specification.md", import.meta.url), "utf8");
  }
  // @ts-expect-error Only the bundler imports text.
  return (await import("../../docs/specification.md", { with: { type: "text" } })).default;
}
