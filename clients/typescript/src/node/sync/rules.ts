// Decides what git would ignore. Each folder's rules are a layer, and the deepest layer that has a match decides.
import ignore, { type Ignore } from "ignore";
import { invalid } from "../../error.ts";
import { toName } from "../copy/job.ts";
import type { Listing } from "./listing.ts";
import type { Parent } from "./side.ts";

const OPTIONS = { ignorecase: false, allowRelativePaths: true };

/**
 * The library also matches a path's parents, which a deeper layer may have let in. So a last line lets every folder in, and
 * a folder that is asked about poses as a file, before rules that have lost their last slash.
 */
class Layer {
  #forFiles: Ignore | undefined;
  #forFolders: Ignore | undefined;

  constructor(
    private readonly text: string,
    /** What a path of the tree loses at its start, and then gains, to become one from this layer's folder. */
    private readonly cut: number,
    private readonly lead = "",
  ) {}

  /** Undefined if no line matches. */
  verdict(path: string, isFolder: boolean): boolean | undefined {
    // A matcher remembers every path that it is asked about, so each question gets a new one.
    const matcher = ignore(OPTIONS).add(this.#parsed(isFolder));
    const { ignored, unignored } = matcher.test(plain(this.lead + path.slice(this.cut + 1)));
    return ignored || (unignored ? false : undefined);
  }

  #parsed(isFolder: boolean): Ignore {
    const parse = (lines: string[]): Ignore => ignore(OPTIONS).add([...lines, "!*/"]);
    const lines = (): string[] => plain(this.text).split(/\r?\n/);
    if (isFolder) this.#forFolders ??= parse(lines().map(withoutLastSlash));
    else this.#forFiles ??= parse(lines());
    return (isFolder ? this.#forFolders : this.#forFiles) as Ignore;
  }
}

function withoutLastSlash(line: string): string {
  let end = line.length;
  while (line[end - 1] === " ") end--;
  if (line[end - 1] !== "/") return line;
  // A space that comes to stand at the end would be dropped, unless it is escaped.
  return line.slice(0, end - 1).replace(/(?<!\\) $/, "\\ ");
}

/** The rules in force in one folder. */
export class Rules {
  static readonly NONE = new Rules([], false);

  private constructor(
    /** The deepest first. */
    private readonly layers: Layer[],
    /** False inside ".git", and for a sync that does not go by git's rules. */
    private readonly apply = true,
    /** Whether the folder lies in one that is ignored. Few syncs need to know, so it is asked late. */
    private readonly isInIgnored: () => boolean = () => false,
  ) {}

  /** What is in force above the top. If that ignores the top itself, which was asked for by name, none of it counts. */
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

  /** For entering a folder that these rules may ignore. If they do, so is all that it holds. */
  unlessIgnored(folder: string): Rules {
    let verdict: boolean | undefined;
    return new Rules(this.layers, this.apply, () => (verdict ??= this.ignores(folder, true)));
  }

  /** What is in force inside a folder that these rules apply to. */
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

/** Git passes over such a line in silence. Here that would send or delete what the caller meant to spare. */
function mistakeIn(pattern: string): string | undefined {
  const bare = pattern.replace(/\\./gs, "x");
  const names = bare.replace(/^!?\/?(.*?)\/? *$/s, "$1").split("/");
  if (bare.startsWith("#")) return 'it is a comment, unless it begins with "\\#"';
  if (names.some((name) => ["", ".", ".."].includes(name)))
    return 'a part of it is empty, "." or "..", and "/name" is the way to name something at the top';
  if (/\\$|\[[^\]]*$/.test(bare)) return 'it ends in a backslash, or has a "[" that is not closed';
  if (/\{.*,.*\}/.test(bare)) return "braces are not expanded, so give a pattern for each choice";
  return undefined;
}

/** Git matches bytes. Those over 127 become characters that no regular expression takes for a space or a line's end. */
function plain(bytes: string): string {
  return bytes.replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(0xe000 + byte.charCodeAt(0)));
}
