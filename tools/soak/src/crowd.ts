import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { assertBytes, type Kind } from "./job.ts";

/** A kind for `size` jobs, none of which ends before the agent has said that all are running. */
export function crowd(size: number): Kind {
  let missing = size;
  let disperse: (running: Promise<number>) => void;
  const counted = new Promise<number>((resolve) => {
    disperse = resolve;
  });
  return {
    name: "crowd",
    weight: 1,
    async run({ vm, dice, sh }) {
      const word = dice.bytes(8).toString("hex");
      const child = await vm.spawn(sh('read word; echo "$word"')).finally(() => {
        if (--missing === 0) disperse(vm.stats().then(({ agent }) => agent.running));
      });
      const running = await counted;
      await child.stdin.getWriter().write(`${word}\n`);
      assertBytes("stdout", await buffer(child.stdout), `${word}\n`);
      assert.equal(running, size, "executions running at once");
      return "once";
    },
  };
}
