// Parses a glob, in the syntax that FindRequest describes, into the parts that globs.ts matches against the names in a
// path.
//
// Globs and names are byte strings here: each element of the JavaScript string stands for one byte. A name on Linux
// need not be UTF-8, so a "character" is either a well-formed UTF-8 sequence or a single stray byte.

/**
 * Braces expand one glob into many. These limits apply to a whole list of globs after expansion, and so bound the time
 * that matching one name takes.
 */
export const MAX_GLOB_ALTERNATIVES = 1024;
export const MAX_GLOB_CHARACTERS = 65_536;

/** The message completes a sentence whose subject is the glob. */
export class GlobError extends Error {}

/**
 * A byte that is not valid UTF-8 gets this number plus its value. The range holds surrogates, so it cannot collide with
 * a real character.
 */
const STRAY_BYTES = 0xdc00;
const SLASH = 0x2f;
const SEQUENCE =
  /[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|./gs;

export interface CharacterSet {
  negated: boolean;
  ranges: [first: number, last: number][];
}

/** One element of a glob. A number is the code of a literal character. */
export type Token = number | "*" | "?" | CharacterSet;
type Brace = "{" | "," | "}";

/**
 * The structure of a glob's braces, as token indexes. `commasOf` maps each "{" to its commas. `closeOf` maps the token
 * that ends each choice (a comma or the "}") to the closing "}".
 */
interface Pairs {
  commasOf: Map<number, number[]>;
  closeOf: Map<number, number>;
}

/** How much of the two limits a list of globs has left. */
export interface Allowance {
  alternatives: number;
  characters: number;
}

/** Returns each alternative that the glob's braces stand for, split at every "/". */
export function parseGlob(glob: string, allowance: Allowance): Token[][][] {
  if (glob === "") throw new GlobError("is empty");
  if (glob.includes("\0")) throw new GlobError("holds a NUL byte");
  if (glob.length > MAX_GLOB_CHARACTERS) throw tooLarge();
  return expandBraces(tokensOf(charactersOf(glob)), allowance).map(splitAtSlashes);
}

export function charactersOf(bytes: string): number[] {
  const characters: number[] = [];
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes.charCodeAt(at);
    if (byte >= 0x80) return (bytes.match(SEQUENCE) as string[]).map(decode);
    characters.push(byte);
  }
  return characters;
}

/** The reverse of `charactersOf`. */
export function bytesOf(characters: number[]): string {
  const encode = (character: number): string =>
    character >= STRAY_BYTES && character <= STRAY_BYTES + 0xff
      ? String.fromCharCode(character - STRAY_BYTES)
      : String.fromCharCode(...new TextEncoder().encode(String.fromCodePoint(character)));
  return characters
    .map((character) => (character < 0x80 ? String.fromCharCode(character) : encode(character)))
    .join("");
}

function decode(sequence: string): number {
  const first = sequence.charCodeAt(0);
  if (sequence.length === 1) return first < 0x80 ? first : STRAY_BYTES + first;
  let character = first & (0x7f >> sequence.length);
  for (let at = 1; at < sequence.length; at++) character = (character << 6) | (sequence.charCodeAt(at) & 0x3f);
  return character;
}

function is(character: number | undefined, ...texts: string[]): boolean {
  return texts.some((text) => text.charCodeAt(0) === character);
}

function tokensOf(characters: number[]): (Token | Brace)[] {
  const tokens: (Token | Brace)[] = [];
  // If a "[" is not closed, no later "[" before the next "/" is closed either, so they need not be scanned.
  let mayOpenSet = true;
  for (let at = 0; at < characters.length; at++) {
    const character = characters[at] as number;
    const found: ReturnType<typeof setAt> = mayOpenSet && is(character, "[") ? setAt(characters, at) : undefined;
    if (is(character, "[", "/")) mayOpenSet = found !== undefined || character === SLASH;
    if (found) {
      tokens.push(found.set);
      at = found.closesAt;
    } else if (is(character, "\\") && at + 1 < characters.length) tokens.push(characters[++at] as number);
    else if (is(character, "*", "?", "{", ",", "}")) tokens.push(String.fromCharCode(character) as Token | Brace);
    else tokens.push(character);
  }
  return tokens;
}

/**
 * Parses the character set that opens at `opensAt`. Returns undefined if nothing closes the set. Its "[" is then a
 * plain character, as in a shell.
 */
function setAt(characters: number[], opensAt: number): { set: CharacterSet; closesAt: number } | undefined {
  const negated = is(characters[opensAt + 1], "!", "^");
  const ranges: CharacterSet["ranges"] = [];
  let at = opensAt + (negated ? 2 : 1);
  const take = (): number => {
    if (is(characters[at], "\\")) at++;
    return characters[at++] ?? SLASH;
  };
  // A "]" that comes first in a set is a member of the set, and does not close it.
  while (ranges.length === 0 || !is(characters[at], "]")) {
    if (is(characters[at], "[") && is(characters[at + 1], ":"))
      throw new GlobError('has a named class, such as "[:digit:]": write a range, such as "[0-9]"');
    const first = take();
    const isRange = is(characters[at], "-") && !is(characters[at + 1], "]");
    if (isRange) at++;
    const last = isRange ? take() : first;
    if (first === SLASH || last === SLASH) return undefined;
    ranges.push([first, last]);
  }
  return { set: { negated, ranges }, closesAt: at };
}

/** Finds each closed pair of braces that has a comma in it. As in a shell, any other brace or comma is plain. */
function pairBraces(tokens: (Token | Brace)[]): Pairs {
  const pairs: Pairs = { commasOf: new Map(), closeOf: new Map() };
  const open: { at: number; commas: number[] }[] = [];
  tokens.forEach((token, at) => {
    if (token === "{") open.push({ at, commas: [] });
    if (token === ",") open.at(-1)?.commas.push(at);
    const pair = token === "}" ? open.pop() : undefined;
    if (!pair?.commas.length) return;
    pairs.commasOf.set(pair.at, pair.commas);
    for (const end of [...pair.commas, at]) pairs.closeOf.set(end, at);
  });
  return pairs;
}

function isBrace(token: Token | Brace): token is Brace {
  return token === "{" || token === "," || token === "}";
}

/**
 * Expands the braces. Each alternative follows the first choice of every pair, and the other choices are pushed on a
 * stack to be expanded later.
 */
function expandBraces(tokens: (Token | Brace)[], allowance: Allowance): Token[][] {
  const { commasOf, closeOf } = pairBraces(tokens);
  const alternatives: Token[][] = [];
  const waiting = [{ before: [] as Token[], length: 0, from: 0 }];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const alternative = next.before.slice(0, next.length);
    for (let at = next.from; at < tokens.length; at++) {
      const token = tokens[at] as Token | Brace;
      const commas = commasOf.get(at);
      if (commas)
        for (const comma of commas) waiting.push({ before: alternative, length: alternative.length, from: comma + 1 });
      else if (closeOf.has(at)) at = closeOf.get(at) as number;
      else alternative.push(isBrace(token) ? token.charCodeAt(0) : token);
    }
    allowance.alternatives--;
    for (const token of alternative) allowance.characters -= typeof token === "object" ? token.ranges.length : 1;
    if (allowance.alternatives < waiting.length || allowance.characters < 0) throw tooLarge();
    alternatives.push(alternative);
  }
  return alternatives;
}

function splitAtSlashes(tokens: Token[]): Token[][] {
  const parts: Token[][] = [[]];
  for (const token of tokens) {
    if (token === SLASH) parts.push([]);
    else parts.at(-1)?.push(token);
  }
  return parts;
}

function tooLarge(): GlobError {
  return new GlobError(
    `is too large: with their braces written out, the globs of a list may be ${MAX_GLOB_ALTERNATIVES} in number and have ${MAX_GLOB_CHARACTERS} characters in all`,
  );
}
