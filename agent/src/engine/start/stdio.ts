import { fchmodSync, fchownSync } from "node:fs";
import { type Credentials, type Descriptor, enlargePipe, openPipe, openPty, type SpawnOptions } from "@guestwire/linux";
import type { InputSink } from "../input.ts";
import type { StreamName } from "../output/log.ts";
import { attempt } from "./failure.ts";
import { type StartRequest, terminalOf } from "./request.ts";

/** The descriptors between the agent and one program. */
export class Stdio {
  child: SpawnOptions["stdio"] = [undefined, undefined, undefined];
  /** The agent's ends. */
  input: Descriptor | undefined;
  readonly outputs: [StreamName | "terminal", Descriptor][] = [];
  terminal: { master: Descriptor; slave: Descriptor } | undefined;
  readonly #childEnds: Descriptor[] = [];

  /** If this throws, `close` frees what was opened. */
  open(request: StartRequest, wantsInput: boolean, owner: Credentials | undefined): void {
    const size = terminalOf(request);
    if (size) {
      this.terminal = attempt("terminal", "open a terminal", () => openPty(size.cols, size.rows), "/dev/ptmx");
      const { master, slave } = this.terminal;
      this.outputs.push(["terminal", master]);
      this.child = [slave, slave, slave];
    } else {
      attempt("program", "create pipes", () => {
        const stdin = wantsInput ? this.#inputPipe() : undefined;
        const stdout = this.#outputPipe("stdout");
        this.child = [stdin, stdout, request.mergeStderr ? stdout : this.#outputPipe("stderr")];
      });
    }
    // Opening /dev/stdout again is checked against the pipe's owner.
    if (owner) attempt("user", `give descriptors to uid ${owner.uid}`, () => this.#handOver(owner));
  }

  /**
   * Once the program has them. A terminal's other side stays open until the program ends: the
   * master reads as ended whenever no one has it open, and a program may close and reopen it.
   */
  closeChildEnds(): void {
    for (const end of this.#childEnds) end.close();
  }

  inputSink(): InputSink | undefined {
    const end = this.input ?? this.terminal?.master;
    if (!end) return undefined;
    const writing = { write: end.write.bind(end), whenWritable: end.whenWritable.bind(end) };
    // Closing a terminal would hang it up, which the end of input does not ask for.
    if (this.terminal) return { ...writing, close: () => end.whenWritable(undefined) };
    return { ...writing, enlarge: (bytes) => enlargePipe(end, bytes), close: () => end.close() };
  }

  close(): void {
    this.closeChildEnds();
    this.input?.close();
    this.terminal?.slave.close();
    for (const [, end] of this.outputs) end.close();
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

  #handOver({ uid, gid }: Credentials): void {
    for (const end of this.#childEnds) fchownSync(end.fd, uid, gid);
    if (!this.terminal) return;
    fchownSync(this.terminal.slave.fd, uid, -1);
    fchmodSync(this.terminal.slave.fd, 0o600);
  }
}
