const SCRATCH_BYTES = 16 * 1024;
const MAX_VARINT_BYTES = 10;
/** Up to this length a loop over ASCII is quicker than a call into the platform. */
const SHORT_TEXT = 64;

const scratch = new Uint8Array(SCRATCH_BYTES);
const double = new DataView(new ArrayBuffer(8));
const doubleBytes = new Uint8Array(double.buffer);
const utf8 = new TextEncoder();

/** Protobuf's primitives, written into one buffer. All writers begin in the same one, so only one may be in use. */
export class Writer {
  #buffer = scratch;
  #at = 0;

  finish(): Uint8Array {
    return this.#buffer === scratch ? scratch.slice(0, this.#at) : this.#buffer.subarray(0, this.#at);
  }

  /** For a safe integer that is not negative. */
  varint(value: number): void {
    this.#reserve(MAX_VARINT_BYTES);
    let rest = value;
    for (; rest >= 128; rest = Math.floor(rest / 128)) this.#buffer[this.#at++] = (rest % 128) | 128;
    this.#buffer[this.#at++] = rest;
  }

  varint64(value: bigint): void {
    let rest = BigInt.asUintN(64, value);
    for (; rest > Number.MAX_SAFE_INTEGER; rest >>= 7n) {
      this.#reserve(1);
      this.#buffer[this.#at++] = Number(rest & 127n) | 128;
    }
    this.varint(Number(rest));
  }

  double(value: number): void {
    double.setFloat64(0, value, true);
    this.#append(doubleBytes);
  }

  bytes(value: Uint8Array): void {
    this.varint(value.length);
    this.#append(value);
  }

  string(value: string): void {
    if (value.length > SHORT_TEXT || !this.#ascii(value)) this.bytes(utf8.encode(value));
  }

  /** Opens a part that has its length before it, and returns what `close` needs. One byte is left for the length. */
  open(): number {
    this.#reserve(1);
    return ++this.#at;
  }

  close(start: number): void {
    const length = this.#at - start;
    let extra = 0;
    for (let rest = length; rest >= 128; rest = Math.floor(rest / 128)) extra++;
    this.#reserve(MAX_VARINT_BYTES);
    if (extra > 0) this.#buffer.copyWithin(start + extra, start, this.#at);
    this.#at = start - 1;
    this.varint(length);
    this.#at += length;
  }

  #ascii(value: string): boolean {
    this.#reserve(1 + value.length);
    for (let index = 0; index < value.length; index++) {
      const code = value.charCodeAt(index);
      if (code >= 128) return false;
      this.#buffer[this.#at + 1 + index] = code;
    }
    this.#buffer[this.#at] = value.length;
    this.#at += 1 + value.length;
    return true;
  }

  #append(bytes: Uint8Array): void {
    this.#reserve(bytes.length);
    this.#buffer.set(bytes, this.#at);
    this.#at += bytes.length;
  }

  #reserve(bytes: number): void {
    if (this.#at + bytes <= this.#buffer.length) return;
    // With room for the small fields that may follow a large one, so that it is copied once.
    const larger = new Uint8Array(Math.max(this.#at + bytes + SCRATCH_BYTES, 2 * this.#at));
    larger.set(this.#buffer.subarray(0, this.#at));
    this.#buffer = larger;
  }
}
