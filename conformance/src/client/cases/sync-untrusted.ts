// Checks that a hostile guest cannot use a sync to write outside the host's destination, or to create a setuid file
// there.
import { type ScanResponse, ScanResponseSchema } from "@guestwire/protocol";
import type { ClientCase } from "../context.ts";
import { forwardEdited } from "../forging.ts";
import { treesFor } from "../trees.ts";

/** Ways to falsify a Scan answer that lists the files "a" and "b". */
const LIES: Record<string, (answer: ScanResponse) => void> = {
  "a name with a slash": withNames("../outside\0b\0"),
  "the name ..": withNames("..\0b\0"),
  "an empty name": withNames("\0b\0"),
  "a name twice": withNames("a\0a\0"),
  "more names than statuses": withNames("a\0b\0c\0"),
  "a link with no target": ({ directories }) => directories[0]?.statuses.set([0xff, 0xa1], 20),
  "no directory": (answer) => void answer.directories.pop(),
  "a directory too many": ({ directories }) => void directories.push(...directories),
  "more without end": (answer) => {
    answer.more = true;
  },
};

function withNames(names: string): (answer: ScanResponse) => void {
  return ({ directories: [first] }) => {
    if (first) first.names = Buffer.from(names);
  };
}

export const untrustedSyncCases: ClientCase[] = [
  {
    name: "client/sync/out/false-listings",
    rules: ["26.1", "26.2"],
    needs: ["files.sync"],
    async run(t) {
      const { source, destination, sync } = await treesFor(t, "out");
      await source.run("echo a > a; echo b > b; echo guest > ../outside");
      await destination.run(": > old; echo host > ../outside");
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target });
      for (const [what, lie] of Object.entries(LIES)) {
        proxy.onCall = (call) =>
          call.method === "Scan" ? forwardEdited(call, ScanResponseSchema, lie) : call.forward();
        await t.rejects(what, sync(client, { delete: true }), "PROTOCOL_ERROR");
      }
      t.equal("the host's files", await destination.run("ls -A; cat ../outside"), "old\nhost\n");
    },
  },
  {
    name: "client/sync/out/no-rights-and-no-reach",
    rules: ["26.1"],
    needs: ["files.sync"],
    async run(t) {
      const { source, destination, expectSync } = await treesFor(t, "out");
      await source.run("echo x > program; chmod 6755 program; echo same > a; echo guest > b; chmod 777 a b");
      await destination.run("echo same > ../a; echo host > ../b; chmod 600 ../a ../b; ln ../a ../b .");
      const client = await t.client();
      await expectSync(client, "the sync", { sent: ["a", "b", "program"] });
      await expectSync(client, "the next", {});
      t.equal(
        "the program's mode, and the other names of hard links",
        await destination.run("for file in program ../a ../b; do ls -l $file | cut -c1-10; done; cat ../b b"),
        "-rwxr-xr-x\n-rw-------\n-rw-------\nhost\nguest\n",
      );
    },
  },
];
