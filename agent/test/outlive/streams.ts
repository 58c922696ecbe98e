// Two programs that keep running through every kill. Each step sends one of them some input, and resolves when that has
// come back as output.
import type { ExecutionHandle, VM } from "@guestwire/client";
import type { Dice } from "@guestwire/testing/dice";
import { expect } from "vitest";

const KiB = 1024;

export interface Stream {
  step(dice: Dice): Promise<void>;
  /** Ends the program, and checks that it prints nothing more. */
  finish(): Promise<void>;
}

/** Sends `bytes` through `cat` in `steps` equal parts. */
export async function startCat(vm: VM, bytes: number, steps: number): Promise<Stream> {
  const child = await vm.spawn({ command: "sh", args: ["-c", "echo cat >> long-runs; exec cat"] });
  const input = child.stdin.getWriter();
  const output = new ExpectedOutput("cat", child);
  let sent = 0;
  return {
    async step(dice) {
      const data = dice.bytes(Math.min(Math.ceil(bytes / steps), bytes - sent));
      sent += data.length;
      const work: Promise<void>[] = [output.expect(data)];
      for (let at = 0, size = 0; at < data.length; at += size) {
        size = dice.between(1, 256 * KiB);
        work.push(input.write(data.subarray(at, at + size)));
      }
      await Promise.all(work);
    },
    async finish() {
      await Promise.all([input.close(), output.expectEnd()]);
      const wanted = { status: "exited", exit: { code: 0 }, outputBytes: bytes, input: { offset: bytes } };
      expect(await child.result).toMatchObject(wanted);
    },
  };
}

/**
 * Starts a terminal. Each step resizes it and types a line key by key. The terminal echoes each key, and the program
 * answers with the line and the terminal's size.
 */
export async function startTerminal(vm: VM): Promise<Stream> {
  const script = 'echo terminal >> long-runs; while read -r line; do echo "$line $(stty size)"; done; exit 7';
  const terminal = await vm.terminal({ command: "sh", args: ["-c", script] });
  const screen = new ExpectedOutput("the terminal", terminal);
  let typing: Promise<unknown> = Promise.resolve();
  const type = async (dice: Dice): Promise<void> => {
    const [cols, rows] = [dice.between(1, 500), dice.between(1, 200)];
    const word = dice.bytes(dice.between(1, 10)).toString("hex");
    const resized = terminal.resize(cols, rows);
    for (const key of word) await Promise.all([terminal.write(key), screen.expect(Buffer.from(key))]);
    await resized;
    await Promise.all([terminal.write("\r"), screen.expect(Buffer.from(`\r\n${word} ${rows} ${cols}\r\n`))]);
  };
  return {
    step(dice) {
      const typed = typing.then(() => type(dice));
      typing = typed;
      return typed;
    },
    async finish() {
      await Promise.all([terminal.write("\x04"), screen.expectEnd()]);
      expect(await terminal.exit).toEqual({ kind: "exited", code: 7 });
    },
  };
}

/** Compares a log with the parts that are expected of it, in the order in which they were announced. */
class ExpectedOutput {
  readonly #events: ReturnType<ExecutionHandle["events"]>;
  #unread: Uint8Array = new Uint8Array();
  #cursor = 0;
  #checked: Promise<void> = Promise.resolve();

  constructor(
    private readonly name: string,
    execution: ExecutionHandle,
  ) {
    this.#events = execution.events();
  }

  expect(wanted: Buffer): Promise<void> {
    this.#checked = this.#checked.then(() => this.#read(wanted));
    return this.#checked;
  }

  async expectEnd(): Promise<void> {
    await this.#checked;
    expect([this.#unread.length, await this.#events.next()], this.name).toMatchObject([0, { done: true }]);
  }

  async #read(wanted: Buffer): Promise<void> {
    for (let at = 0; at < wanted.length; ) {
      if (this.#unread.length === 0) {
        const { value } = await this.#events.next();
        if (value?.stream !== "stdout")
          throw new Error(`${this.name} has ${value?.stream ?? "its end"} at ${this.#cursor}`);
        this.#unread = value.bytes;
      }
      const length = Math.min(this.#unread.length, wanted.length - at);
      const [got, due] = [Buffer.from(this.#unread.subarray(0, length)), wanted.subarray(at, at + length)];
      if (!got.equals(due)) {
        const first = got.findIndex((byte, index) => byte !== due[index]);
        const excerpt = (bytes: Buffer): string => bytes.toString("latin1", first, first + 24);
        expect(excerpt(got), `${this.name} at ${this.#cursor + first}`).toBe(excerpt(due));
      }
      this.#unread = this.#unread.subarray(length);
      this.#cursor += length;
      at += length;
    }
  }
}
