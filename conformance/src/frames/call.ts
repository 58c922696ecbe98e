import { CREDIT, cut, DATA, END, frame, MAX_PAYLOAD_BYTES, PREFIX_BYTES, RESET, uint32 } from "./bytes.ts";

/** Far above any real message. It keeps a wrong length from filling the runner's memory. */
const MAX_MESSAGE_BYTES = 256 << 20;

/** What a call uses of its connection. RawConnection implements and documents these members. */
export interface CallConnection {
  readonly closed: boolean;
  send(...bytes: Uint8Array[]): void;
  until(holds: () => unknown): Promise<void>;
  ping(): Promise<void>;
  forget(call: RawCall): void;
  violate(what: string, wanted: string, actual: string): void;
  close(): void;
}

/**
 * One side of a call in frames. It tracks the credit in both directions, and splits the incoming DATA into messages.
 */
export class RawCall {
  /** How much DATA this side may still send. */
  credit: number;
  /** How many bytes of DATA have arrived. */
  receivedBytes = 0;
  /** Whether any frame has arrived for this call. */
  heardOf = false;
  /** The payload of the other side's END. */
  ending: Buffer | undefined;
  /** Either side has sent RESET. */
  wasReset = false;
  #allowedBytes: number;
  readonly #unread: Buffer[] = [];

  constructor(
    readonly connection: CallConnection,
    readonly number: number,
    credit: { send: number; receive: number },
  ) {
    this.credit = credit.send;
    this.#allowedBytes = credit.receive;
  }

  get lost(): boolean {
    return this.wasReset || this.connection.closed;
  }

  /** Resolves when the other side will send no more. */
  finished(): Promise<void> {
    return this.connection.until(() => this.ending || this.lost);
  }

  grant(bytes: number): void {
    this.#allowedBytes += bytes;
    this.connection.send(frame(CREDIT, this.number, uint32(bytes)));
  }

  /** Sends `bytes` as credit allows, in frames of up to `frameBytes`. It stops early if `giveUp` holds or the call is lost. */
  async write(bytes: Buffer, { frameBytes = MAX_PAYLOAD_BYTES, giveUp = (): unknown => false } = {}): Promise<void> {
    for (let rest = bytes; rest.length > 0; ) {
      await this.connection.until(() => this.credit > 0 || this.lost || giveUp());
      if (this.credit <= 0 || this.lost) return;
      const part = rest.subarray(0, this.credit);
      this.credit -= part.length;
      rest = rest.subarray(part.length);
      this.connection.send(...cut(part, frameBytes).map((piece) => frame(DATA, this.number, piece)));
    }
  }

  end(payload?: Uint8Array): void {
    if (!this.wasReset) this.connection.send(frame(END, this.number, payload));
  }

  reset(): void {
    if (!this.wasReset) this.connection.send(frame(RESET, this.number));
    this.wasReset = true;
    this.connection.forget(this);
  }

  /**
   * Reads the other side's next message, or returns undefined if no complete message will come. It grants credit for
   * the bytes that it reads.
   */
  async nextMessage(): Promise<Buffer | undefined> {
    const prefix = await this.#take(PREFIX_BYTES);
    if (!prefix) return undefined;
    const length = prefix.readUInt32BE(1);
    if (prefix[0] !== 0 || length > MAX_MESSAGE_BYTES) {
      this.connection.violate("the start of a message", "a zero byte and a length", prefix.toString("hex"));
    }
    return this.#take(length);
  }

  /** Called by the connection for each frame of this call. */
  receive(type: number, payload: Buffer): void {
    this.heardOf = true;
    if (type === DATA) {
      this.receivedBytes += payload.length;
      this.#unread.push(payload);
      if (this.receivedBytes <= this.#allowedBytes) return;
      this.connection.violate("a call's DATA", `at most its credit of ${this.#allowedBytes}`, `${this.receivedBytes}`);
    } else if (type === CREDIT) {
      if (payload.length === 4) this.credit += payload.readUInt32BE();
      else this.connection.violate("the payload of CREDIT", "4 bytes", String(payload.length));
    } else if (type === END) {
      this.ending = payload;
    } else {
      this.wasReset = true;
      this.connection.forget(this);
    }
  }

  async #take(count: number): Promise<Buffer | undefined> {
    const parts: Buffer[] = [];
    for (let missing = count; missing > 0; ) {
      await this.connection.until(() => this.#unread.length > 0 || this.ending || this.lost);
      if (this.#unread.length === 0) return undefined;
      const before = missing;
      while (missing > 0 && this.#unread.length > 0) {
        const next = this.#unread.shift() as Buffer;
        if (next.length > missing) this.#unread.unshift(next.subarray(missing));
        parts.push(next.subarray(0, missing));
        missing -= Math.min(missing, next.length);
      }
      if (before > missing && !this.ending && !this.lost) this.grant(before - missing);
    }
    return Buffer.concat(parts);
  }
}
