import type { Terminal } from "@xterm/xterm";
import { openSocket } from "./api.ts";

const MAX_FRAME_BYTES = 32 * 1024;
const SECOND_WRITER = 4409;
const REDIAL_MS = 500;
/** After a reload, the gateway may not have seen the last page's socket close yet. */
const WRITER_TRIES = 6;
/** With this much not yet drawn the socket is closed, and opened again at its cursor: a browser cannot pause one. */
const MAX_UNDRAWN_BYTES = 4 * 1024 * 1024;

/** Joins an xterm.js terminal to an execution, and keeps it joined. */
export class TerminalLink {
  #socket: WebSocket | undefined;
  #redial: ReturnType<typeof setTimeout> | undefined;
  #closed = false;
  #cursor = 0;
  #undrawn = 0;
  #refusals = 0;
  #historyEnd = 0;
  /** While history is drawn, xterm.js answers the queries in it again, and the program must not get those. */
  #replaying = true;

  constructor(
    private readonly id: string,
    private readonly terminal: Terminal,
    private readonly notify: (notice: string) => void,
    private readonly onExit: () => void,
  ) {
    terminal.onData((text) => this.#type(new TextEncoder().encode(text)));
    terminal.onBinary((text) => this.#type(bytesOf(text)));
    terminal.onResize(() => this.#resize());
    notify("Connecting…");
    this.#dial();
  }

  close(): void {
    this.#closed = true;
    this.#hangUp();
  }

  #hangUp(): void {
    clearTimeout(this.#redial);
    if (!this.#socket) return;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  get #readOnly(): boolean {
    return this.#refusals >= WRITER_TRIES;
  }

  #dial(): void {
    this.#socket = openSocket(this.id, this.#cursor, this.#readOnly);
    this.#socket.onmessage = ({ data }) => this.#take(data);
    this.#socket.onclose = ({ code }) => {
      if (code === SECOND_WRITER) this.#refusals++;
      this.notify("Reconnecting…");
      this.#redial = setTimeout(() => this.#dial(), REDIAL_MS);
    };
  }

  #take(text: string): void {
    const frame = JSON.parse(text);
    this.#cursor = frame.sequence ?? this.#cursor;
    if (frame.kind === "record") {
      if (this.#replaying) this.#historyEnd = frame.record.outputBytes;
      if (frame.record.finishedAt === null) this.#resize();
      if (!this.#readOnly) this.#refusals = 0;
    }
    if (frame.kind === "error") this.notify(frame.message);
    else if (frame.kind === "exit") {
      this.close();
      this.onExit();
    } else this.#draw(bytesOf(atob(frame.data_base64 ?? "")));
  }

  #draw(bytes: Uint8Array): void {
    const cursor = this.#cursor;
    this.#undrawn += bytes.length;
    const overrun = this.#undrawn > MAX_UNDRAWN_BYTES;
    if (overrun) this.#hangUp();
    this.terminal.write(bytes, () => {
      this.#undrawn -= bytes.length;
      if (overrun && !this.#closed) this.#dial();
      if (cursor < this.#historyEnd) return;
      this.#replaying = false;
      this.notify(this.#readOnly ? "Read-only: another window has the keyboard." : "");
    });
  }

  #type(bytes: Uint8Array<ArrayBuffer>): void {
    if (this.#replaying) return;
    for (let at = 0; at < bytes.length; at += MAX_FRAME_BYTES) this.#send(bytes.subarray(at, at + MAX_FRAME_BYTES));
  }

  #resize(): void {
    this.#send(JSON.stringify({ kind: "resize", rows: this.terminal.rows, cols: this.terminal.cols }));
  }

  #send(frame: string | Uint8Array<ArrayBuffer>): void {
    if (!this.#readOnly && this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(frame);
  }
}

function bytesOf(latin1: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(latin1, (char) => char.charCodeAt(0));
}
