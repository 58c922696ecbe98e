// Node decodes its arguments and environment variables as UTF-8, and replaces invalid bytes with U+FFFD. On Linux the
// original bytes can still be read from /proc/self.
import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";

const REPLACEMENT = "\uFFFD";

/** Given the last arguments of this process as Node decoded them, returns their original bytes if any was altered. */
export function originalArguments(words: string[]): (string | Uint8Array)[] {
  if (!words.some((word) => word.includes(REPLACEMENT))) return words;
  const originals = listInProc("cmdline")?.slice(-words.length);
  if (!originals) throw new Error("an argument is not UTF-8 text, and this system does not tell its bytes");
  return originals;
}

/** Refuses a command line that is not UTF-8, apart from its last `exempt` arguments. */
export function checkArgumentsAreText(exempt: number): void {
  const words = process.argv.slice(2);
  const originals = originalArguments(words).slice(0, words.length - exempt);
  const at = originals.findIndex((word) => typeof word !== "string" && !isUtf8(word));
  if (at < 0) return;
  // The argument itself is not shown, since it may set a secret.
  const previous = words[at - 1];
  const place = previous?.startsWith("-") ? `the argument after ${previous}` : `argument ${at + 1}`;
  throw new Error(`${place} is not UTF-8 text: only a program and its own arguments, after --, can hold other bytes`);
}

/** Whether the environment variable is valid UTF-8, so that Node's decoding has not altered it. */
export function variableIsText(name: string): boolean {
  if (!process.env[name]?.includes(REPLACEMENT)) return true;
  const entry = listInProc("environ")?.find((each) => each.toString().startsWith(`${name}=`));
  return entry !== undefined && isUtf8(entry);
}

function listInProc(file: "cmdline" | "environ"): Buffer[] | undefined {
  if (process.platform !== "linux") return undefined;
  const entries = readFileSync(`/proc/self/${file}`, "latin1").split("\0").slice(0, -1);
  return entries.map((entry) => Buffer.from(entry, "latin1"));
}
