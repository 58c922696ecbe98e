// Connects an xterm.js terminal to an execution over the gateway's WebSocket, and reconnects when that is lost.
//
// At most one window is the writer, which "has the keyboard". The others are watchers.
//
// A terminal replies to the queries in the output that it draws, such as a query for the cursor's position. The program
// must get each reply once, and must never get a stale one. So only the writer's replies are sent, and only for output
// that was printed after it became the writer. The output before that is called history.
import type { Terminal } from "@xterm/xterm";
import { SECOND_WRITER, type StatusFrame, TAKEN_OVER } from "../../src/sockets/frames.ts";
import { type ExecRecord, openSocket, randomKey } from "../api.ts";
import { Keys } from "./keys.ts";
import { takeTypeAhead } from "./type-ahead.ts";

const REDIAL_MS = 500;
/** The gateway sends a frame at least every 15 s, and at once for a key. A socket that is silent for longer is dead. */
const SILENCE_MS = 35_000;
const SILENCE_AFTER_KEY_MS = 8000;
/**
 * A browser cannot pause a WebSocket. So when this much is waiting to be drawn, the socket is closed and later
 * reopened.
 */
const MAX_UNDRAWN_BYTES = 4 * 1024 * 1024;
/** Only this much of the end of a finished terminal's output is drawn. The log view shows the rest. */
const FINISHED_BYTES = 16 * 1024 * 1024;
const WRITER_KEY = "guestwire-writer";
const RESET = "\x1bc";
const PASTE_START = "\x1b[200~";

export interface LinkState {
  phase: "connecting" | "reconnecting" | "unreachable" | "writing" | "watching" | "ended";
  /** True if no browser window is the terminal's writer. */
  free: boolean;
  keysWaiting: boolean;
  keysLost: boolean;
  /** Some earlier output was not drawn. */
  incomplete: boolean;
}

interface Listener {
  onState(state: LinkState): void;
  onExit(): void;
  /** Gives the terminal the size of its element. */
  fit(): void;
}

export class TerminalLink {
  readonly keys = new Keys(() => this.#report());
  #socket: WebSocket | undefined;
  #phase: LinkState["phase"] = "connecting";
  #writer = true;
  #status: StatusFrame | undefined;
  #redial: ReturnType<typeof setTimeout> | undefined;
  #silence: ReturnType<typeof setTimeout> | undefined;
  #closed = false;
  #hangUps = 0;
  #incomplete = false;
  /** The offsets in the log up to which output has been received, and up to which it has been drawn. */
  #cursor = 0;
  #drawn = 0;
  #undrawnBytes = 0;
  /** Where history ends. It is Infinity until the socket's first frame has said. */
  #historyEnd = Number.POSITIVE_INFINITY;

  constructor(
    private readonly exec: ExecRecord,
    private readonly terminal: Terminal,
    private readonly listener: Listener,
  ) {
    let pressed: string | undefined;
    terminal.onKey(({ key }) => {
      pressed = key;
    });
    // xterm.js emits typed keys and its own replies through the same event. A reply begins with Escape, is not a paste,
    // and has no key event before it.
    terminal.onData((text) => {
      const typed = text === pressed || !text.startsWith("\x1b") || text.startsWith(PASTE_START);
      pressed = undefined;
      if (typed) this.type(text);
      else this.#answer(new TextEncoder().encode(text));
    });
    terminal.onBinary((text) => this.#answer(bytesOf(text)));
    if (exec.finishedAt !== null) {
      this.#writer = false;
      this.#cursor = Math.max(exec.outputBytes - FINISHED_BYTES, 0);
      this.#incomplete = this.#cursor > 0;
    }
    const { isNew, text, broken } = takeTypeAhead(exec.id);
    if (isNew) this.#historyEnd = 0;
    if (broken && this.#writer) this.keys.lose();
    if (text) this.type(text);
    this.#dial({ screen: !isNew });
    this.#report();
  }

  type(text: string): void {
    if (this.#phase === "ended" || this.exec.finishedAt !== null) return;
    // A watcher becomes the writer only when the user types, so that a writer who is reloading its page can return.
    if (!this.#writer && this.#status?.hasWriter === false) this.#reconnect({ writer: true });
    // A watcher's keys count as lost. Otherwise, if it became the writer in mid-line, only the rest would be sent.
    if (!this.#writer) this.keys.lose();
    if (this.keys.lost) return;
    if (this.#status && this.#phase === "writing" && !this.keys.unconfirmed) this.#expectFrame(SILENCE_AFTER_KEY_MS);
    this.keys.type(new TextEncoder().encode(text));
  }

  takeKeyboard(): void {
    this.keys.resume();
    this.#reconnect({ writer: true, takeOver: true });
  }

  /** The writer's window sets the terminal's size. A window that only watches adopts that size. */
  resize(): void {
    const size = this.#status?.size;
    if (this.#phase === "watching" && size) this.terminal.resize(size.cols, size.rows);
    if (this.#phase === "ended") this.listener.fit();
    if (this.#phase !== "writing") return;
    this.listener.fit();
    const { cols, rows } = this.terminal;
    if (this.#status) this.#socket?.send(JSON.stringify({ kind: "resize", cols, rows }));
  }

  close(): void {
    this.#closed = true;
    this.#hangUp();
  }

  #dial({ screen = true, takeOver = false }): void {
    const writerKey = sessionStorage.getItem(WRITER_KEY) ?? randomKey();
    sessionStorage.setItem(WRITER_KEY, writerKey);
    const query = { after: this.#cursor, readOnly: !this.#writer, writerKey, takeOver, screen, status: true };
    this.#socket = openSocket(this.exec.id, query);
    this.#expectFrame(SILENCE_MS);
    this.#socket.onmessage = ({ data }) => {
      this.#expectFrame(SILENCE_MS);
      this.#take(JSON.parse(data));
    };
    this.#socket.onclose = ({ code }) => {
      const displaced = code === SECOND_WRITER || code === TAKEN_OVER;
      if (displaced && this.keys.waiting) this.keys.lose();
      this.#reconnect(displaced ? { writer: false } : { delayMs: REDIAL_MS });
    };
  }

  #reconnect({ writer = this.#writer, takeOver = false, delayMs = 0 }): void {
    this.#hangUp();
    this.#writer = writer;
    this.#historyEnd = Number.POSITIVE_INFINITY;
    this.#phase = "reconnecting";
    this.#redial = setTimeout(() => this.#dial({ takeOver }), delayMs);
    this.#report();
  }

  #hangUp(): void {
    this.#hangUps++;
    clearTimeout(this.#redial);
    clearTimeout(this.#silence);
    this.keys.socketClosed();
    if (this.#socket) this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket?.close();
    this.#socket = this.#status = undefined;
  }

  #expectFrame(withinMs: number): void {
    clearTimeout(this.#silence);
    this.#silence = setTimeout(() => this.#reconnect({}), withinMs);
  }

  #take(frame: Frame): void {
    switch (frame.kind) {
      case "record":
        if (this.#historyEnd === Number.POSITIVE_INFINITY) this.#historyEnd = frame.historyEnd;
        break;
      case "status":
        this.#takeStatus(frame);
        break;
      case "screen":
        this.#incomplete = false;
        this.terminal.write(RESET, () => this.terminal.resize(frame.cols, frame.rows));
        this.#draw(bytesOf(atob(frame.data_base64)), frame.sequence);
        break;
      case "output":
        this.#takeOutput(bytesOf(atob(frame.data_base64)), frame.sequence);
        break;
      case "gap":
        this.#incomplete = true;
        this.#draw(new Uint8Array(), frame.sequence);
        break;
      case "error":
        if (frame.code !== "INVALID_STATE") this.keys.lose();
        break;
      case "exit":
        this.close();
        this.#phase = "ended";
        this.#report();
        this.listener.onExit();
    }
  }

  #takeStatus(status: StatusFrame): void {
    const before = this.#status;
    this.#status = status;
    this.keys.confirm(status.inputBytes);
    // Resize only after the pending output has been drawn, since that was printed for the old size.
    if (!this.#writer && JSON.stringify(before?.size) !== JSON.stringify(status.size)) {
      this.terminal.write("", () => this.#closed || this.resize());
    }
    this.#updatePhase();
  }

  #takeOutput(bytes: Uint8Array, end: number): void {
    const historyBytes = Math.min(Math.max(this.#historyEnd - (end - bytes.length), 0), bytes.length);
    if (historyBytes > 0) this.#draw(bytes.subarray(0, historyBytes), end - bytes.length + historyBytes);
    if (historyBytes < bytes.length) this.#draw(bytes.subarray(historyBytes), end);
    if (this.#undrawnBytes <= MAX_UNDRAWN_BYTES || this.keys.unconfirmed) return;
    this.#hangUp();
    const hangUps = this.#hangUps;
    this.terminal.write("", () => hangUps === this.#hangUps && this.#dial({ screen: false }));
  }

  #draw(bytes: Uint8Array, end: number): void {
    this.#cursor = end;
    this.#undrawnBytes += bytes.length;
    this.terminal.write(bytes, () => {
      this.#undrawnBytes -= bytes.length;
      this.#drawn = end;
      this.#updatePhase();
    });
  }

  /**
   * Once the history has been drawn, sets the phase from the latest status, and lets keys flow if this is the writer.
   */
  #updatePhase(): void {
    const [status, socket, before] = [this.#status, this.#socket, this.#phase];
    if (!status || !socket || this.#drawn < this.#historyEnd) return;
    this.#phase = !this.#writer ? "watching" : status.reachable ? "writing" : "unreachable";
    if (this.#phase !== before) this.resize();
    this.keys.connect(this.#phase === "writing" ? (frame) => socket.send(frame) : undefined);
    this.#report();
  }

  #answer(bytes: Uint8Array<ArrayBuffer>): void {
    if (this.#drawn >= this.#historyEnd) this.keys.answer(bytes);
  }

  #report(): void {
    const { waiting: keysWaiting, lost: keysLost } = this.keys;
    const free = this.#status?.hasWriter === false;
    this.listener.onState({ phase: this.#phase, free, keysWaiting, keysLost, incomplete: this.#incomplete });
  }
}

type Frame =
  | StatusFrame
  | { kind: "record"; historyEnd: number }
  | { kind: "screen"; sequence: number; data_base64: string; cols: number; rows: number }
  | { kind: "output"; sequence: number; data_base64: string }
  | { kind: "gap"; sequence: number }
  | { kind: "error"; code: string }
  | { kind: "exit" };

function bytesOf(latin1: string): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(latin1.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = latin1.charCodeAt(at);
  return bytes;
}
