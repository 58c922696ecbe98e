import { fchmodSync, fchownSync } from "node:fs";
import {
  type Credentials,
  Descriptor,
  enlargePipe,
  openPipe,
  openPty,
  openPtySlave,
  type SpawnOptions,
} from "@guestwire/linux";
import { KEY } from "../../keeper/descriptors.ts";
import { keeper } from "../../keeper/keeper.ts";
import type { Slot } from "../../memory/slots.ts";
import type { Transfers } from "../../memory/transfers.ts";
import type { InputSink } from "../input.ts";
import type { StreamName } from "../output/log.ts";
import { SLOT } from "../slot-layout.ts";
import { attempt } from "./failure.ts";
import { type StartRequest, terminalOf } from "./request.ts";

const PROGRAM_FD = { input: 0, terminal: 1, stdout: 1, stderr: 2 };

/** The descriptors between the agent and one program. The keeper holds a copy of the agent's ends. */
export class Stdio {
  child: SpawnOptions["stdio"] = [undefined, undefined, undefined];
  /** The agent's end of the stdin pipe. The next two fields hold its other ends. */
  input: Descriptor | undefined;
  readonly outputs: [StreamName | "terminal", Descriptor][] = [];
  terminal: { master: Descriptor; slave?: Descriptor } | undefined;
  readonly #childEnds: Descriptor[] = [];

  constructor(private readonly slot: Slot) {}

  /** If this throws, `close` frees what was opened. */
  open(request: StartRequest, wantsInput: boolean, owner: Credentials | undefined): void {
    const size = terminalOf(request);
    if (size) {
      const { master, slave } = attempt(
        "terminal",
        "open a terminal",
        () => openPty(size.cols, size.rows),
        "/dev/ptmx",
      );
      this.terminal = { master, slave };
      this.outputs.push(["terminal", master]);
      this.child = [slave, slave, slave];
    } else {
      attempt("program", "create pipes", () => {
        const stdin = wantsInput ? this.#inputPipe() : undefined;
        const stdout = this.#outputPipe("stdout");
        this.child = [stdin, stdout, request.mergeStderr ? stdout : this.#outputPipe("stderr")];
      });
    }
    // The program's user must own the pipes, because opening /dev/stdout checks the permissions of the pipe.
    if (owner) attempt("user", `give descriptors to uid ${owner.uid}`, () => this.#changeOwner(owner));
    const ends = this.input ? [["input", this.input] as const, ...this.outputs] : this.outputs;
    keeper().descriptors.hold(ends.map(([role, end]) => [this.#dropWhenClosed(role, end), end.fd]));
  }

  /** Claims from the keeper the ends that the previous serving process had not closed. */
  takeOver(hasTerminal: boolean, programLives: boolean): void {
    for (const role of hasTerminal ? (["terminal"] as const) : (["input", "stdout", "stderr"] as const)) {
      const fd = keeper().descriptors.claim(KEY.stdio(this.slot.index, PROGRAM_FD[role]));
      if (fd === undefined) continue;
      const end = new Descriptor(fd);
      this.#dropWhenClosed(role, end);
      if (role === "input") this.input = end;
      else this.outputs.push([role, end]);
      if (role === "terminal") this.terminal = { master: end, slave: programLives ? reopenSlave(end) : undefined };
    }
  }

  /**
   * Closes the child's ends of the pipes, once the program has its own copies. A terminal's slave stays open until the
   * program ends, because the master reports the end of output whenever no process has the slave open, and a program
   * may close and reopen it.
   */
  closeChildEnds(): void {
    for (const end of this.#childEnds) end.close();
  }

  inputSink(transfers: Transfers): InputSink | undefined {
    const end = this.input ?? this.terminal?.master;
    if (!end) return undefined;
    const location = this.slot.queueAt(SLOT.input);
    const write = (bytes: Uint8Array): number => transfers.write(end, !this.terminal, bytes, location);
    const writing = { write, whenWritable: end.whenWritable.bind(end) };
    // Closing the input leaves a terminal open, because closing its descriptor would hang it up.
    if (this.terminal) return { ...writing, close: () => end.whenWritable(undefined) };
    return { ...writing, enlarge: (bytes) => enlargePipe(end, bytes), close: () => end.close() };
  }

  close(): void {
    this.closeChildEnds();
    this.input?.close();
    this.terminal?.slave?.close();
    for (const [, end] of this.outputs) end.close();
  }

  /** Makes closing `end` also close the keeper's copy, and returns the key of that copy. */
  #dropWhenClosed(role: keyof typeof PROGRAM_FD, end: Descriptor): number {
    const key = KEY.stdio(this.slot.index, PROGRAM_FD[role]);
    end.onClose = () => keeper().descriptors.drop(key, role === "input" || role === "terminal" ? "now" : "soon");
    return key;
  }

  #inputPipe(): Descriptor {
    const { read, write } = openPipe();
    this.input = write;
    this.#childEnds.push(read);
    return read;
  }

  #outputPipe(stream: StreamName): Descriptor {
    const { read, write } = openPipe();
    this.outputs.push([stream, read]);
    this.#childEnds.push(write);
    return write;
  }

  #changeOwner({ uid, gid }: Credentials): void {
    for (const end of this.#childEnds) fchownSync(end.fd, uid, gid);
    const slave = this.terminal?.slave;
    if (!slave) return;
    fchownSync(slave.fd, uid, -1);
    fchmodSync(slave.fd, 0o600);
  }
}

/** This fails if a program has set TIOCEXCL, in which case that program has the slave open itself. */
function reopenSlave(master: Descriptor): Descriptor | undefined {
  try {
    return openPtySlave(master);
  } catch {
    return undefined;
  }
}
