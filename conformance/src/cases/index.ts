import { Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";

export const cases: Case[] = [
  {
    name: "output/no-final-newline",
    rules: ["5.1"],
    async run(t) {
      const result = await t.exec(t.sh("printf abc; exit 7"));
      t.like("the result", result, { status: "exited", exit: { code: 7 }, stdout: "abc" });
    },
  },
  {
    name: "once/cancel-overtakes-start",
    rules: ["3.1"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      t.like("the record", (await t.process.cancel({ id })).record, { status: Status.CANCELLED });
      await t.rejects("a later start", t.process.exec({ ...t.sh(": > ran"), id }), "ABORTED");
      t.equal("the folder", await t.run("ls"), "");
    },
  },
];
