import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";
import { existsSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readTokenFile } from "@guestwire/transport/settings-files";
import type { GatewayOptions } from "../options.ts";

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const MIN_KEY_CHARS = 32;

export function loadToken({ tokenFile, data, onNewToken }: GatewayOptions): string {
  const file = tokenFile ?? join(data, "token");
  if (tokenFile === undefined && !existsSync(file)) onNewToken(makeSecret(file), file);
  return readTokenFile(file);
}

/** Encrypts and decrypts the secrets that are stored in the database. It creates the key file if there is none. */
export class Sealer {
  readonly #file: string;
  readonly #cipherKey: Buffer;
  readonly #digestKey: Buffer;

  constructor(file: string) {
    if (!existsSync(file)) makeSecret(file);
    const secret = readTokenFile(file);
    if (secret.length < MIN_KEY_CHARS) {
      throw new Error(`the key in ${file} is too short: give ${MIN_KEY_CHARS} random characters or more`);
    }
    const derive = (use: string): Buffer => Buffer.from(hkdfSync("sha256", secret, "", use, 32));
    this.#file = file;
    this.#cipherKey = derive("seal");
    this.#digestKey = derive("digest");
  }

  seal(value: unknown): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#cipherKey, nonce);
    return Buffer.concat([nonce, cipher.update(JSON.stringify(value)), cipher.final(), cipher.getAuthTag()]);
  }

  open<Value>(sealed: Buffer): Value {
    try {
      const cipher = createDecipheriv(CIPHER, this.#cipherKey, sealed.subarray(0, NONCE_BYTES));
      cipher.setAuthTag(sealed.subarray(-TAG_BYTES));
      const text = Buffer.concat([cipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]);
      return JSON.parse(text.toString());
    } catch (cause) {
      throw new Error(`the database was written under another key than ${this.#file}: restore that file`, { cause });
    }
  }

  /** A keyed hash: equal values give equal digests, but without the key a digest cannot be used to test guesses. */
  digest(value: unknown): string {
    return createHmac("sha256", this.#digestKey).update(JSON.stringify(value)).digest("hex");
  }
}

function makeSecret(file: string): string {
  const secret = randomBytes(32).toString("hex");
  writeFileSync(`${file}.new`, `${secret}\n`, { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
  return secret;
}
