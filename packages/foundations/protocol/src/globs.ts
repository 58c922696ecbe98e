// Matches paths against a list of globs, one name at a time, so that a walk can skip a directory in which nothing can
// match. Matching never backtracks further than the last "*", so no glob can make it slow.
//
// Globs, names and paths are byte strings: see glob-syntax.ts.
import {
  type Allowance,
  bytesOf,
  charactersOf,
  GlobError,
  MAX_GLOB_ALTERNATIVES,
  MAX_GLOB_CHARACTERS,
  parseGlob,
  type Token,
} from "./glob-syntax.ts";

const DOT = 0x2e;
const POINTER_BYTES = 8;
const ALTERNATIVE_BYTES = 256;
const CHARACTER_BYTES = 64;

/** The pattern for one name of a path. A glob is a linked list of these. */
interface Part {
  /** Absent for "**". */
  tokens?: Token[];
  /** The literal name, if the pattern has no wildcard. */
  plain?: string;
  /** The pattern for the next name or, in the glob's last part, the kind of entry that matches. */
  next: Part | "anything" | "directory";
}

/** The result of matching a name: it matches any kind of entry, only a directory, or nothing. */
export type GlobMatch = "anything" | "directory" | "nothing";

/**
 * A list of globs, positioned at some directory of a walk: the names on the way there have been matched already.
 * `match` tests an entry of that directory, and `below` descends into one.
 */
export class Globs {
  private constructor(
    /** The parts that the next name may match. */
    private readonly parts: Part[],
    /** Whether the rules are a shell's: see `expand` in FindRequest. */
    private readonly asShell: boolean,
    /** Its approximate size in memory, including the parts that it shares with the `Globs` of other directories. */
    readonly bytes: number,
  ) {}

  /** Compiles the `globs` or `excludes` of a request. `describe` says how a GlobError refers to the glob at fault. */
  static ofList(globs: string[], describe: (glob: string) => string): Globs {
    const allowance = freshAllowance();
    const parts = globs.flatMap((glob) => naming(describe(glob), () => parseGlob(glob, allowance).map(partsInList)));
    return new Globs(withFollowers(parts), false, bytesFor(allowance));
  }

  /** Compiles a path that is to be expanded as a shell would. An absolute path begins with an empty name. */
  static ofPath(glob: string, description: string): Globs {
    const allowance = freshAllowance();
    const alternatives = naming(description, () => parseGlob(glob, allowance));
    const parts = alternatives.filter((names) => names.length > 1 || names[0]?.length).map(partsInPath);
    return new Globs(withFollowers(parts), true, bytesFor(allowance));
  }

  /** The size of the memory that this object does not share with the `Globs` of other directories. */
  get ownBytes(): number {
    return this.parts.length * POINTER_BYTES;
  }

  /** Whether nothing in the directory can match. */
  get exhausted(): boolean {
    return this.parts.length === 0;
  }

  /** Whether the directory must be listed. If not, only `plainNames` can match in it. */
  get hasWildcard(): boolean {
    return this.parts.some(({ plain }) => plain === undefined);
  }

  get plainNames(): string[] {
    return this.parts.flatMap(({ plain }) => plain ?? []);
  }

  /** Matches the name of an entry of the directory. */
  match(name: string): GlobMatch {
    const subject = new Name(name);
    let match: GlobMatch = "nothing";
    for (const part of this.parts) {
      if (typeof part.next !== "string" || !this.#accepts(part, subject)) continue;
      if (part.next === "anything") return "anything";
      match = part.next;
    }
    return match;
  }

  /** Returns the globs positioned at a subdirectory. "**" does not descend through a symbolic link. */
  below(name: string, isLink = false): Globs {
    const subject = new Name(name);
    const parts: Part[] = [];
    for (const part of this.parts) {
      if (typeof part.next === "string" || !this.#accepts(part, subject)) continue;
      if (part.tokens) parts.push(part.next);
      else if (!isLink) parts.push(part);
    }
    return new Globs(withFollowers(parts), this.asShell, this.bytes);
  }

  /** Matches a path that is relative to the directory, and has no leading "./". */
  matches(path: string, isDirectory: boolean): boolean {
    const names = path.split("/");
    const last = names.pop() as string;
    return isMatch(names.reduce((globs: Globs, name) => globs.below(name), this).match(last), isDirectory);
  }

  /** Like `matches`, but also true if any directory above the path matches. This is the test for `excludes`. */
  covers(path: string, isDirectory: boolean): boolean {
    const names = path.split("/");
    let globs: Globs = this;
    for (const [index, name] of names.entries()) {
      if (globs.exhausted) break;
      if (isMatch(globs.match(name), isDirectory || index < names.length - 1)) return true;
      globs = globs.below(name);
    }
    return false;
  }

  #accepts({ tokens, plain }: Part, name: Name): boolean {
    if (plain !== undefined) return plain === name.bytes;
    if (name.bytes === "" || name.bytes === "." || name.bytes === "..") return false;
    if (this.asShell && name.bytes.startsWith(".") && tokens?.[0] !== DOT) return false;
    return !tokens || matchesName(tokens, name.characters);
  }
}

export function isMatch(match: GlobMatch, isDirectory: boolean): boolean {
  return match === "anything" || (match === "directory" && isDirectory);
}

/** A name that is decoded into characters at most once, and only if a wildcard needs them. */
class Name {
  #characters: number[] | undefined;

  constructor(readonly bytes: string) {}

  get characters(): number[] {
    this.#characters ??= charactersOf(this.bytes);
    return this.#characters;
  }
}

/**
 * After a mismatch, only the last "*" is retried with one more character. Extending an earlier "*" could not produce
 * any match that this misses.
 */
function matchesName(tokens: Token[], name: number[]): boolean {
  let [token, at] = [0, 0];
  let [afterStar, starEndsAt] = [-1, 0];
  while (at < name.length) {
    if (tokens[token] === "*") {
      afterStar = ++token;
      starEndsAt = at;
    } else if (matchesCharacter(tokens[token], name[at] as number)) {
      token++;
      at++;
    } else if (afterStar < 0) return false;
    else {
      token = afterStar;
      at = ++starEndsAt;
    }
  }
  return token === tokens.length || (token === tokens.length - 1 && tokens[token] === "*");
}

function matchesCharacter(token: Token | undefined, character: number): boolean {
  if (typeof token !== "object") return token === character || token === "?";
  return token.ranges.some(([first, last]) => first <= character && character <= last) !== token.negated;
}

function partsInList(names: Token[][]): Part {
  const ending = names.at(-1)?.length === 0 ? "directory" : "anything";
  const isAnchored = names.length > (ending === "directory" ? 2 : 1);
  const kept = names.filter((tokens) => tokens.length > 0 && plainOf(tokens) !== ".");
  if (kept.length === 0) throw new GlobError("names no entry of the directory");
  if (kept.some((tokens) => plainOf(tokens) === ".."))
    throw new GlobError('has "..", and only what is under the directory can match');
  return chain(isAnchored ? kept : [["*", "*"], ...kept], ending);
}

function partsInPath(names: Token[][]): Part {
  const kept = names.filter((tokens, index) => tokens.length > 0 || index === 0);
  return chain(kept, names.at(-1)?.length === 0 ? "directory" : "anything");
}

/** Links the patterns for a glob's names into a list of parts, and returns the first. */
function chain(names: Token[][], ending: Part["next"]): Part {
  let next = ending;
  for (const tokens of names.toReversed()) {
    if (tokens.length !== 2 || tokens.some((token) => token !== "*")) {
      const single = tokens.filter((token, at) => token !== "*" || tokens[at - 1] !== "*");
      next = { tokens: single, plain: plainOf(tokens), next };
    } else if (typeof next === "string") next = { next: { tokens: ["*"], next } };
    else if (next.tokens) next = { next };
  }
  return next as Part;
}

function plainOf(tokens: Token[]): string | undefined {
  return tokens.every((token) => typeof token === "number") ? bytesOf(tokens) : undefined;
}

/**
 * Adds the part that follows each "**". A "**" can match zero directories, so the next name may match that part too.
 */
function withFollowers(parts: Part[]): Part[] {
  return [...new Set(parts.flatMap((part) => (part.tokens ? [part] : [part, part.next as Part])))];
}

function freshAllowance(): Allowance {
  return { alternatives: MAX_GLOB_ALTERNATIVES, characters: MAX_GLOB_CHARACTERS };
}

function bytesFor(left: Allowance): number {
  const alternatives = MAX_GLOB_ALTERNATIVES - left.alternatives;
  return alternatives * ALTERNATIVE_BYTES + (MAX_GLOB_CHARACTERS - left.characters) * CHARACTER_BYTES;
}

function naming<T>(description: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw error instanceof GlobError ? new GlobError(`${description} ${error.message}`) : error;
  }
}
