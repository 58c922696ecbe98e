// Tracks the modes that a program has set in its terminal, as opposed to what it has drawn. From them it produces the
// escape sequences that set the same modes on another terminal, and the ones that undo them.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject

const CSI = "\x1b[";
const ALTERNATE_SCREENS = [47, 1047, 1049];
/** Only one of these modes is on at a time, and turning any of them off ends mouse reports. */
const MOUSE_TRACKING = [9, 1000, 1002, 1003];
/** Wrapping, and the visible cursor. */
const ON_BY_DEFAULT = [7, 25];
/**
 * Application cursor keys, reverse video, a blinking cursor, reverse wrapping, the application keypad, focus reports, the
 * mouse's encodings and wheel, bracketed paste, grapheme clusters, and reports of the colour scheme and the size.
 */
const OFF_BY_DEFAULT = [1, 5, 12, 45, 66, 1004, 1005, 1006, 1007, 1015, 1016, 2004, 2027, 2031, 2048];
/** The settings that a soft reset returns to their defaults. */
const SOFT = ["?1", "?7", "?25", "?45", "?66", "4", "keypad"];
const MAX_STACK = 8;
const MAX_TITLE_BYTES = 512;
const MAX_COLOUR_BYTES = 64;

interface Setting {
  set: string;
  undo: string;
}

export class TerminalModes {
  /** The number of the mode by which the alternate screen was entered, while it is shown. */
  alternate: number | undefined;
  /** The settings that differ from a fresh terminal's, in the order in which the program made them. */
  readonly #settings = new Map<string, Setting>();
  /**
   * The kitty keyboard protocol keeps a stack of flags for each screen. The first entry is the base value, which no
   * push created.
   */
  #keyboards = { main: [0], alternate: [0] };
  /** The stack of window titles that the program has saved. The last entry is the current title. */
  #titles = [""];

  /** Must be called with each complete escape sequence of the output. */
  observe(sequence: string): void {
    if (sequence[1] === "]") this.#command(sequence.slice(2).replace(/\x07$|\x1b\\$/, ""));
    else if (sequence[1] === "[") this.#control(sequence);
    else if (sequence === "\x1b=") this.#note("keypad", true, sequence, "\x1b>");
    else if (sequence === "\x1b>") this.#forget(["keypad", "?66"]);
    else if (sequence === "\x1bc") this.#reset();
  }

  isOn(privateMode: number): boolean {
    return this.#settings.has(`?${privateMode}`) !== ON_BY_DEFAULT.includes(privateMode);
  }

  /** The sequences that give a fresh terminal the same state, except for the active screen and the keyboard flags. */
  get restoring(): string {
    const title = this.#titles.at(-1);
    return [...this.#settings.values()].map(({ set }) => set).join("") + (title ? `\x1b]2;${title}\x07` : "");
  }

  /** The sequences that restore one screen's keyboard flags. They must be written while that screen is shown. */
  restoringKeyboard(screen: "main" | "alternate"): string {
    const [first, ...pushed] = this.#keyboards[screen];
    return (first ? `${CSI}=${first}u` : "") + pushed.map((flags) => `${CSI}>${flags}u`).join("");
  }

  /** The sequences that return a terminal that has shown the same output to its main screen and its defaults. */
  get undoing(): string {
    const keyboard = ([first, ...pushed]: number[]): string =>
      (pushed.length > 0 ? `${CSI}<${pushed.length}u` : "") + (first ? `${CSI}=0u` : "");
    const leaving = this.alternate ? `${keyboard(this.#keyboards.alternate)}${CSI}?${this.alternate}l` : "";
    return leaving + keyboard(this.#keyboards.main) + [...this.#settings.values()].map(({ undo }) => undo).join("");
  }

  #control(sequence: string): void {
    // Return early for the common sequences, which move the cursor, erase, or change text attributes.
    if (!"hlpqtu".includes(sequence.at(-1) as string) && sequence[2] !== ">") return;
    const [, marker, list, ending] = /^..([?<=>]?)([\d;]*)([ !]?[a-z])$/.exec(sequence) ?? [];
    if (list === undefined) return;
    const numbers = list.split(";").map((digits) => Math.min(Number(digits), 65_535));
    const [first = 0, second = 0] = numbers;
    switch (`${marker}${ending}`) {
      case "?h":
      case "?l":
        for (const mode of numbers) this.#privateMode(mode, ending === "h");
        break;
      case "h":
      case "l":
        // Mode 4 is insert mode, and mode 20 makes each line feed also return the cursor.
        for (const mode of numbers.filter((number) => number === 4 || number === 20))
          this.#note(`${mode}`, ending === "h", `${CSI}${mode}h`, `${CSI}${mode}l`);
        break;
      case " q":
        this.#note("cursor shape", first > 0, `${CSI}${first} q`, `${CSI}0 q`);
        break;
      case ">m":
        if (first === 4) this.#note("modified keys", second > 0, `${CSI}>4;${second}m`, `${CSI}>4m`);
        break;
      case ">u":
      case "<u":
      case "=u":
        this.#keyboard(marker as string, first, second);
        break;
      case "t":
        if (second !== 1) this.#titleStack(first);
        break;
      case "!p":
        this.#forget(SOFT);
    }
  }

  #privateMode(mode: number, on: boolean): void {
    const [set, reset] = [`${CSI}?${mode}h`, `${CSI}?${mode}l`];
    if (ALTERNATE_SCREENS.includes(mode)) this.alternate = on ? (this.alternate ?? mode) : undefined;
    else if (MOUSE_TRACKING.includes(mode)) this.#note("mouse", on, set, reset);
    else if (ON_BY_DEFAULT.includes(mode)) this.#note(`?${mode}`, !on, reset, set);
    else if (OFF_BY_DEFAULT.includes(mode)) this.#note(`?${mode}`, on, set, reset);
  }

  #keyboard(marker: string, value: number, how: number): void {
    const stack = this.#keyboards[this.alternate ? "alternate" : "main"];
    const present = stack.at(-1) as number;
    if (marker === "=") stack[stack.length - 1] = how === 2 ? present | value : how === 3 ? present & ~value : value;
    else if (marker === "<") stack.splice(Math.max(stack.length - (value || 1), 0));
    else if (stack.push(value) > MAX_STACK) stack.splice(1, 1);
    if (stack.length === 0) stack.push(0);
  }

  #titleStack(operation: number): void {
    if (operation === 22) this.#titles = [...this.#titles.slice(-MAX_STACK), this.#titles.at(-1) as string];
    else if (operation === 23 && this.#titles.length > 1) this.#titles.pop();
  }

  #command(body: string): void {
    const [code = "", ...values] = body.split(";");
    if (code === "0" || code === "2") {
      const title = values.join(";").replace(/[\x00-\x1f\x7f]/g, "");
      this.#titles[this.#titles.length - 1] = title.slice(0, MAX_TITLE_BYTES);
    } else if (code === "4") {
      for (let at = 0; at < values.length; at += 2)
        if (/^\d+$/.test(values[at] as string) && Number(values[at]) < 256)
          this.#colour(`4;${Number(values[at])}`, values[at + 1]);
    } else if (/^1[012]$/.test(code)) {
      this.#colour(code, values[0]);
    } else if (/^11[012]$/.test(code)) {
      this.#forget([`colour ${code.slice(1)}`]);
    } else if (code === "104") {
      const numbers = values.some(Boolean) ? values.map(Number) : [...Array(256).keys()];
      this.#forget(numbers.map((number) => `colour 4;${number}`));
    }
  }

  /** A colour of the palette, the text, the background or the cursor. A value of "?" is a query. */
  #colour(which: string, value = ""): void {
    if (!/^[\w#:/. ]+$/.test(value) || value.length > MAX_COLOUR_BYTES) return;
    const reset = which.startsWith("4;") ? `10${which}` : `1${which}`;
    this.#note(`colour ${which}`, true, `\x1b]${which};${value}\x07`, `\x1b]${reset}\x07`);
  }

  #note(name: string, differs: boolean, set: string, undo: string): void {
    this.#settings.delete(name);
    if (differs) this.#settings.set(name, { set, undo });
  }

  #forget(names: string[]): void {
    for (const name of names) this.#settings.delete(name);
  }

  #reset(): void {
    this.alternate = undefined;
    this.#settings.clear();
    this.#keyboards = { main: [0], alternate: [0] };
  }
}
