import type { Time } from "@guestwire/linux";

/** A time as it is stored in JSON, which has no bigint. */
export type StoredTime = [seconds: string, nanos: number];

export function packTime(time: Time | undefined): StoredTime | undefined {
  return time && [String(time.seconds), time.nanos];
}

export function unpackTime(time: StoredTime | undefined): Time | undefined {
  return time && { seconds: BigInt(time[0]), nanos: time[1] };
}
