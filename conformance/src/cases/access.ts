import type { Case } from "../case.ts";
import { COUNT, runs, SLEEP } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { recordOf, spawnOwned } from "./support/records.ts";

export const access: Case[] = [
  {
    name: "access/token",
    rules: ["16.1", "2.4"],
    needs: ["resume"],
    async run(t) {
      const right = t.token ?? t.unsupported("the backend was reached without a token");
      const { id } = await spawnOwned(t, t.sh(SLEEP));
      const wrong = { none: null, "a longer one": `${right}x`, "a shorter one": right.slice(0, -1) };
      for (const [which, token] of Object.entries(wrong)) {
        const { process, system } = t.connect({ token });
        const calls = {
          Info: () => system.info({}),
          Exec: () => process.exec(t.sh(COUNT)),
          "a start by Stream": () => start(t, t.sh(COUNT), {}, process),
          Stream: () => follow(t, id, {}, process),
          Get: () => process.get({ id }),
          Cancel: () => process.cancel({ id }),
        };
        for (const [name, call] of Object.entries(calls)) {
          const wanted = { code: "UNAUTHENTICATED", rpcStatus: "unauthenticated" } as const;
          const { message } = await t.rejects(`${name} with ${which}`, call(), wanted);
          t.ok("the message does not hold the token", right.length < 8 || !message.includes(right.slice(0, -1)));
        }
      }
      t.equal("the count of runs", await runs(t), 0);
      t.like("the execution that those calls named", await recordOf(t, id), { exit: undefined });
    },
  },
];
