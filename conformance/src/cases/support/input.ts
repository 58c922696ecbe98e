import type { InputState } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { MiB } from "./programs.ts";

/** The most input that a case sends in one message. With its request, it fits the least `max_message_bytes` of a profile. */
export const PIECE_BYTES = 1.5 * MiB;

/** The fields by which a call says which execution it means, and whose call it is. */
export interface Caller {
  id: string;
  ownerKey?: string;
  ownerEpoch?: number;
}

export interface Write {
  offset?: bigint;
  data?: Uint8Array | string;
  eof?: boolean;
  waitMs?: number;
}

/** One WriteInput call. */
export async function write(t: Context, caller: Caller, { data = "", ...fields }: Write): Promise<InputState> {
  const { input } = await t.process.writeInput({ ...caller, ...fields, data: Buffer.from(data) });
  return input ?? t.fail("the answer of WriteInput", "the input's state", "none");
}

/** Writes one piece of `data` from `offset` on, with `eof` if that is all the rest. */
export function writePiece(
  t: Context,
  caller: Caller,
  data: Buffer,
  offset: bigint,
  waitMs?: number,
): Promise<InputState> {
  const end = Number(offset) + PIECE_BYTES;
  return write(t, caller, { offset, data: data.subarray(Number(offset), end), eof: end >= data.length, waitMs });
}

/** Writes zeros for a program that reads nothing, until the backend takes no more. */
export async function useUpCredit(t: Context, caller: Caller): Promise<InputState> {
  const data = Buffer.alloc(PIECE_BYTES);
  for (let offset = 0n; ; ) {
    const state = await write(t, caller, { offset, data, waitMs: 50 });
    t.between(
      "the input accepted for a program that reads none",
      state.offset,
      0,
      Math.max(t.limits.memoryBudgetBytes, 64 * MiB),
    );
    if (state.offset === offset) return state;
    offset = state.offset;
  }
}
