import type { VNode } from "preact";
import type { ExecRecord, GuestRecord } from "../api.ts";
import { stateOf } from "../wording.ts";

export function State({ exec, guests }: { exec: ExecRecord; guests: GuestRecord[] }): VNode {
  const guest = guests.find(({ name }) => name === exec.guest);
  const { text, tone } = stateOf(exec, guest);
  return <span class={`pill ${tone}`}>{text}</span>;
}
