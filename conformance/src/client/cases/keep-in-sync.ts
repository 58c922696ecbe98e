// Checks `keepInSync`, which syncs a folder again whenever the source changes.
import type { ClientCase } from "../context.ts";
import { expectResult, inBothDirections, type SyncResult, treesFor } from "../trees.ts";

export const keepInSyncCases: ClientCase[] = [
  ...inBothDirections(
    "kept",
    async (t, { source, destination, direction }) => {
      const relay = await t.relay();
      const client = await t.client({ target: relay.target });
      await source.run("printf '.env\\nbuild/\\n' > .gitignore; mkdir build src; echo 1 > src/a");
      await client.open("kept", "files.keepInSync", [source.path, destination.path], { direction, delete: true });
      const next = () => t.within("the next result", client.next<SyncResult>("kept"));
      expectResult(t, "the first result", await next(), { sent: [".gitignore", "src/a"], updated: ["src"] });
      /** Makes a change, and reads results until one lists `path`, because one change may take several passes. */
      const expectAfter = async (script: string, list: "sent" | "deleted", path: string): Promise<void> => {
        const waiting = next();
        await source.run(script);
        for (let result = await waiting; !result?.[list].includes(path); result = await next())
          t.ok("the iteration goes on", result);
      };

      await expectAfter("echo x > .env; : > build/x; echo 2 > src/a.tmp; mv src/a.tmp src/a", "sent", "src/a");
      await expectAfter("mkdir -p new/deep; echo 3 > new/deep/b", "sent", "new/deep/b");
      relay.cut();
      await expectAfter("rm -r new; mkdir -p new/deep; echo 4 > new/deep/c", "sent", "new/deep/c");
      await expectAfter("echo 5 > new/deep/d", "sent", "new/deep/d");
      await expectAfter("echo .env > rules; mv rules .gitignore", "sent", "build/x");
      await expectAfter("echo 6 > build/y", "sent", "build/y");
      await expectAfter("rm new/deep/c", "deleted", "new/deep/c");
      const described = (await source.describe()).filter((line) => !line.startsWith("./.env "));
      t.equal("the destination", await destination.describe(), described);

      await client.invoke("kept.close");
      t.equal("the result after close", await next(), undefined);
    },
    ["files.watch"],
  ),
  ...inBothDirections(
    "kept-while-the-source-is-remade",
    async (t, { source, destination, direction }) => {
      const client = await t.client();
      await source.run("mkdir dist; : > dist/old");
      await client.open("kept", "files.keepInSync", [`${source.path}/dist`, destination.path], { direction });
      const next = () => t.within("the next result", client.next<SyncResult>("kept"));
      expectResult(t, "the first result", await next(), { sent: ["old"] });
      for (const [script, path] of [
        ["rm -r dist; sleep 1; mkdir dist; : > dist/new", "new"],
        [": > dist/later", "later"],
      ] as const) {
        const [result] = await Promise.all([next(), source.run(script)]);
        expectResult(t, `after ${script}`, result, { sent: [path] });
      }
    },
    ["files.watch"],
  ),
  {
    name: "client/sync/in/kept-through-changes-above",
    rules: ["26.1"],
    needs: ["files.sync"],
    async run(t) {
      const { source, destination } = await treesFor(t, "in");
      const client = await t.client();
      await source.run("mkdir .git one two; echo late > .gitignore; : > one/late; : > two/other; ln -s one current");
      await client.open("kept", "files.keepInSync", [`${source.path}/current`, destination.path], {});
      const next = () => t.within("the next result", client.next<SyncResult>("kept"));
      expectResult(t, "the first result", await next(), {});
      await source.run(": > .gitignore");
      expectResult(t, "with other rules above", await next(), { sent: ["late"] });
      await source.run("ln -sfn two current");
      expectResult(t, "with the link leading elsewhere", await next(), { sent: ["other"] });
    },
  },
];
