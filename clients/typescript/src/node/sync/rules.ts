// Decides what git would ignore. Each folder's rules are a layer, and the deepest layer that has a match decides.
import ignore, { type Ignore } from "ignore";
import { invalid } from "../../error.ts";
import { toName } from "../copy/job.ts";
import type { Listing } from "./listing.ts";
import type { Parent } from "./side.ts";

const OPTIONS = { ignorecase: false, allowRelativePaths: true };

class Layer {
  /** By the depth of the paths that each is asked about. */
  readonly #matchers: Ignore[] = [];
  #parsed: Ignore | undefined;

  constructor(
    private readonly text: string,
    /** What a path of the tree loses at its start, and then gains, to become one from this layer's folder. */
    private readonly cut: number,
    private readonly lead = "",
  ) {}

  /** Undefined if no line matches. */
  verdict(path: string, isFolder: boolean): boolean | undefined {
    const own = this.lead + path.slice(this.cut + 1);
    const { ignored, unignored } = this.#matcherAt(own.split("/").length).test(plain(own) + (isFolder ? "/" : ""));
    return ignored || (unignored ? false : undefined);
  }

  /** The library also matches a path's parents, which a deeper layer may have let in. So last lines let them in here too. */
  #matcherAt(depth: number): Ignore {
    this.#parsed ??= ignore(OPTIONS).add(plain(this.text));
    this.#matchers[depth] ??= ignore(OPTIONS)
      .add(this.#parsed)
      .add(Array.from({ length: depth - 1 }, (_, above) => `!/${"*/".repeat(above + 1)}`));
    return this.#matchers[depth];
  }
}

/** The rules in force in one folder. */
export class Rules {
  static readonly NONE = new Rules([], "off");
  /** Inside a folder that is itself ignored. */
  static readonly EVERYTHING = new Rules([], "all");

  private constructor(
    /** The deepest first. */
    private readonly layers: Layer[],
    private readonly state: "on" | "off" | "all",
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
      new Rules([new Layer(rules, 0), ...layersDownTo(index)], "on").ignores(`/${child}`, true),
    );
    if (parents.some(({ child }) => child === ".git")) return Rules.NONE;
    return new Rules(ignoresTop ? [] : layersDownTo(parents.length), "on");
  }

  /** What is in force inside a folder that these rules apply to. */
  inside(path: string, listing: Listing | undefined): Rules {
    if (this.state !== "on") return this;
    if (path.endsWith("/.git")) return Rules.NONE;
    if (!listing?.rules && !listing?.isRepository) return this;
    return new Rules([new Layer(listing.rules, path.length), ...(listing.isRepository ? [] : this.layers)], "on");
  }

  ignores(path: string, isFolder: boolean): boolean {
    if (this.state !== "on") return this.state === "all";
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
  if (patterns.length === 0) return () => false;
  const layer = new Layer(toName(patterns.join("\n")), 0);
  return (path, isFolder) => layer.verdict(path, isFolder) === true;
}

/** Git matches bytes. Those over 127 become characters that no regular expression takes for a space or a line's end. */
function plain(bytes: string): string {
  return bytes.replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(0xe000 + byte.charCodeAt(0)));
}
