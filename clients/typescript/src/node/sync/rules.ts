// Decides which paths git would ignore. Each folder's rules form a layer, and the deepest layer with a matching rule
// decides.
import ignore, { type Ignore } from "ignore";
import { invalid } from "../../error.ts";
import { toName } from "../copy/job.ts";
import type { Listing } from "./listing.ts";
import type { Parent } from "./side.ts";

const OPTIONS = { ignorecase: false, allowRelativePaths: true };

/**
 * The rules of one folder, matched with the `ignore` library.
 *
 * That library also ignores a path if a rule matches one of its parent folders. That is wrong here, because a deeper
 * layer may have re-included the parent. So a final rule, "!" with "*" and a slash, re-includes every folder. To test a
 * folder despite that rule, its path is matched as if it were a file, against a copy of the rules without their
 * trailing slashes.
 */
class Layer {
  #forFiles: Ignore | undefined;
  #forFolders: Ignore | undefined;

  constructor(
    private readonly text: string,
    /** To make a path relative to this layer's folder, remove its first `cut` characters and prepend `lead`. */
    private readonly cut: number,
    private readonly lead = "",
  ) {}

  /** Returns true if the path is ignored, false if it is re-included, and undefined if no rule matches. */
  verdict(path: string, isFolder: boolean): boolean | undefined {
    // A matcher caches every path that it tests. Use a new one each time, so that memory stays bounded.
    const matcher = ignore(OPTIONS).add(this.#parsed(isFolder));
    const { ignored, unignored } = matcher.test(escapeHighBytes(this.lead + path.slice(this.cut + 1)));
    return ignored || (unignored ? false : undefined);
  }

  #parsed(isFolder: boolean): Ignore {
    const parse = (lines: string[]): Ignore => ignore(OPTIONS).add([...lines, "!*/"]);
    const lines = (): string[] => escapeHighBytes(this.text).split(/\r?\n/);
    if (isFolder) this.#forFolders ??= parse(lines().map(withoutLastSlash));
    else this.#forFiles ??= parse(lines());
    return (isFolder ? this.#forFolders : this.#forFiles) as Ignore;
  }
}

function withoutLastSlash(line: string): string {
  let end = line.length;
  while (line[end - 1] === " ") end--;
  if (line[end - 1] !== "/") return line;
  // A space that is left at the end of the line would be dropped, unless it is escaped.
  return line.slice(0, end - 1).replace(/(?<!\\) $/, "\\ ");
}

/** The rules in force in one folder. */
export class Rules {
  static readonly NONE = new Rules([], false);

  private constructor(
    /** The layers, deepest first. */
    private readonly layers: Layer[],
    /** False inside ".git", and for a sync that does not go by git's rules. */
    private readonly apply = true,
    /** Returns whether the folder is inside an ignored folder. Few syncs need the answer, so it is computed lazily. */
    private readonly isInIgnored: () => boolean = () => false,
  ) {}

  /**
   * Returns the rules that the top inherits from the folders above it. If they ignore the top itself, they are all
   * dropped, since the caller asked for that folder by name.
   */
  static above(parents: Parent[]): Rules {
    const layersDownTo = (count: number): Layer[] =>
      parents
        .slice(0, count)
        .map(({ rules }, index) => {
          const lead = parents.slice(index, count).map(({ child }) => `${child}/`);
          return new Layer(rules, 0, lead.join(""));
        })
        .reverse();
    const ignoresTop = parents.some(({ rules, child }, index) =>
      new Rules([new Layer(rules, 0), ...layersDownTo(index)]).ignores(`/${child}`, true),
    );
    if (parents.some(({ child }) => child === ".git")) return Rules.NONE;
    return new Rules(ignoresTop ? [] : layersDownTo(parents.length));
  }

  /** Returns the rules for entering `folder`. If these rules ignore the folder, everything inside it is ignored too. */
  unlessIgnored(folder: string): Rules {
    let verdict: boolean | undefined;
    return new Rules(this.layers, this.apply, () => (verdict ??= this.ignores(folder, true)));
  }

  /** Returns the rules in force inside the folder at `path`. A nested repository drops the outer layers. */
  inside(path: string, listing: Listing | undefined): Rules {
    if (!this.apply) return this;
    if (path.endsWith("/.git")) return new Rules([], false, this.isInIgnored);
    if (!listing?.rules && !listing?.isRepository) return this;
    const outer = listing.isRepository ? [] : this.layers;
    return new Rules([new Layer(listing.rules, path.length), ...outer], true, this.isInIgnored);
  }

  ignores(path: string, isFolder: boolean): boolean {
    if (this.isInIgnored()) return true;
    if (path.endsWith("/.git")) return false;
    for (const layer of this.layers) {
      const verdict = layer.verdict(path, isFolder);
      if (verdict !== undefined) return verdict;
    }
    return false;
  }
}

export type Excludes = (path: string, isFolder: boolean) => boolean;

export function excludesOf(exclude: string | readonly string[] = []): Excludes {
  const patterns = [exclude].flat();
  if (patterns.some((pattern) => pattern === "" || /[\r\n]/.test(pattern)))
    throw invalid("exclude", "has a pattern that is empty or has a line break: give each as a line of a .gitignore");
  for (const pattern of patterns) {
    const mistake = mistakeIn(pattern);
    if (mistake) throw invalid("exclude", `has ${JSON.stringify(pattern)}, which would match nothing: ${mistake}`);
  }
  if (patterns.length === 0) return () => false;
  const layer = new Layer(toName(patterns.join("\n")), 0);
  return (path, isFolder) => layer.verdict(path, isFolder) === true;
}

/**
 * Returns why a pattern cannot match, if it cannot. Git silently skips such a line, but here that would send or delete
 * files that the caller meant to exclude.
 */
function mistakeIn(pattern: string): string | undefined {
  const bare = pattern.replace(/\\./gs, "x");
  const names = bare.replace(/^!?\/?(.*?)\/? *$/s, "$1").split("/");
  if (bare.startsWith("#")) return 'it is a comment, ignoringErrnos it begins with "\\#"';
  if (names.some((name) => ["", ".", ".."].includes(name)))
    return 'a part of it is empty, "." or "..", and "/name" is the way to name something at the top';
  if (/\\$|\[[^\]]*$/.test(bare)) return 'it ends in a backslash, or has a "[" that is not closed';
  if (/\{.*,.*\}/.test(bare)) return "braces are not expanded, so give a pattern for each choice";
  return undefined;
}

/**
 * Git matches bytes. This maps bytes over 127 to private-use characters, which a regular expression cannot mistake for
 * a space or a line end.
 */
function escapeHighBytes(bytes: string): string {
  return bytes.replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(0xe000 + byte.charCodeAt(0)));
}
