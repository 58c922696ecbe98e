import { createHash, timingSafeEqual } from "node:crypto";
import { Fault } from "../fault.ts";

/**
 * Only a digest of the token is kept. Comparing digests also makes the comparison's time independent of the token's
 * length.
 */
export function tokenDigest(token: string): string {
  return createHash("sha256").update(token).digest("hex");
}

export function isSendableToken(token: string): boolean {
  return /^[\x21-\x7e]{1,4096}$/.test(token);
}

export const TOKEN_RULE = "must be 1 to 4096 visible ASCII characters, with no space";

/** Returns the error to refuse a call with, or undefined if its token is accepted. */
export function refuseToken(digest: string | undefined, authorization: string | undefined): Fault | undefined {
  if (digest === undefined) return undefined;
  const given = /^Bearer +(\S+)$/i.exec(authorization ?? "")?.[1];
  if (given !== undefined && timingSafeEqual(Buffer.from(tokenDigest(given)), Buffer.from(digest))) return undefined;
  return new Fault(
    "UNAUTHENTICATED",
    `the token is ${given === undefined ? "missing" : "wrong"}: send the agent's token as "Authorization: Bearer TOKEN"`,
  );
}
