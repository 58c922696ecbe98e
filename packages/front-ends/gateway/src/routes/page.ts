import { readFile } from "node:fs/promises";
import { builtFile } from "@guestwire/linux";
import type { App } from "./schemas.ts";

/** The page's files, which are served without a token. Maps each path to a file in dist/ and its content type. */
export const PAGE_FILES = new Map([
  ["/", ["page/index.html", "text/html; charset=utf-8"]],
  ["/main.js", ["page/main.js", "text/javascript"]],
  ["/page.css", ["page/page.css", "text/css"]],
  ["/icon.svg", ["page/icon.svg", "image/svg+xml"]],
  ["/guestwire.js", ["browser/index.js", "text/javascript"]],
] as [string, [string, string]][]);

// Inline styles are allowed because xterm.js creates style elements.
const POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'";

export function addPage(app: App): void {
  for (const [path, [file, type]] of PAGE_FILES) {
    const headers = { "content-type": type, "content-security-policy": POLICY, "referrer-policy": "no-referrer" };
    app.get(path, async (c) => c.body(await readFile(builtFile(file), "utf8"), 200, headers));
  }
}
