// Checks which files a client's sync ignores. The first case compares it with git itself, which the runner's machine
// must have.
import type { ClientCase } from "../context.ts";
import { expectResult, hostTree, inBothDirections, treesFor } from "../trees.ts";

/**
 * Runs git with an empty environment. Under a git hook, GIT_DIR would otherwise point it at the user's own repository.
 */
const GIT = 'env -i PATH="$PATH" HOME=/nonexistent GIT_CONFIG_NOSYSTEM=1 git -c core.ignorecase=false';

/** The ignore files and their contents, as formats for printf. */
const RULES = {
  ".git/info/exclude": String.raw`private\nshown\n`,
  ".gitignore": String.raw`\357\273\277.env\r\n*.log\r\n!keep.log\n# comment\n\\#hash\n\\!bang\n/top\nbuild/\nvendor/\nSecret\n!shown\ndoc/*.tmp\n**/gen/*.js\nall/**\n!all/back\nm/**/z\n[a-c]x\n[!a-c]y\n[[:digit:]]n\nq?\nspace\\ \ntrail  \nvoilà\nwide /\nin/**/\npadded/  \ndead/\n!dead/alive\nlast`,
  "sub/.gitignore": String.raw`!vendor/\n!*.log\n/local\ninner/deep\n`,
  "only/.gitignore": String.raw`*\n!*/\n!*.c\n`,
};
const FILES = `.env a.log keep.log '#hash' '!bang' '# comment' top sub/top build/x sub/build/x other/build vendor/x
  sub/vendor/x sub/vendor/.env sub/a.log secret2/secret Secret private shown doc/a.tmp doc/d/a.tmp sub/doc/a.tmp gen/a.js
  sub/gen/a.js gen/d/a.js all/x all/back all/d/x m/z m/a/b/z ax dx ay dy 1n an q1 qé q12 'space ' space trail voilà voil
  dead/alive 'wide /x' wide/x in/x in/d/x padded/x last sub/local sub/inner/local sub/inner/deep sub/inner/.env only/a.c only/a.h only/d/b.c only/d/b.h ...`;
const FILL = `mkdir -p .git/info sub only
  ${Object.entries(RULES)
    .map(([path, text]) => `printf '${text}' > ${path}`)
    .join("\n")}
  for file in ${FILES.replace(/\n/g, "")}; do mkdir -p "$(dirname "./$file")"; : > "./$file"; done
  ln -s ../doc m/build`;

export const syncRuleCases: ClientCase[] = [
  ...inBothDirections("as-git-ignores", async (t, { source, destination, direction }) => {
    const judge = await hostTree(t);
    if ((await judge.run("command -v git || :")) === "") t.unsupported("needs git on the runner's machine");
    await judge.run(`${GIT} init -q; ${FILL}`);
    await source.run(FILL);
    const client = await t.client();
    for (const top of [".", "sub", "sub/inner", "only/d"]) {
      const listed = await judge.run(`cd ${top}; ${GIT} ls-files -z --others --exclude-standard`);
      const paths = [`${source.path}/${top}`, destination.path];
      const { sent } = await client.invoke<{ sent: string[] }>("files.sync", paths, { direction, dryRun: true });
      const tracked = sent.filter((path) => !path.startsWith(".git/"));
      t.equal(`what is sent of ${top}`, tracked.sort(), listed.split("\0").filter(Boolean).sort());
    }
  }),
  ...inBothDirections("beyond-gitignore", async (t, { source, destination, direction }) => {
    const client = await t.client();
    await source.run(`mkdir -p .git/info .git/logs .git/worktrees/w dist/logs nested/.git work
      printf 'logs\\ndist\\n*.js\\n.*\\n' > .gitignore; echo private > .git/info/exclude
      echo 'gitdir: ../.git/worktrees/w' > work/.git; echo ../.. > .git/worktrees/w/commondir
      for file in .git/logs/HEAD dist/a.js dist/logs/x nested/a.js work/private work/a.js a.js b.js; do : > $file; done`);
    const sentOf = async (top: string, options = {}): Promise<string> => {
      const paths = [source.path + top, destination.path];
      const result = await client.invoke<{ sent: string[] }>("files.sync", paths, {
        direction,
        dryRun: true,
        ...options,
      });
      return result.sent.join(" ");
    };
    t.equal(
      "what is sent with .git, a nested repository and a work tree",
      await sentOf(""),
      ".git/info/exclude .git/logs/HEAD .git/worktrees/w/commondir nested/a.js work/.git work/a.js",
    );
    t.equal("of a top inside .git", await sentOf("/.git"), "info/exclude logs/HEAD worktrees/w/commondir");
    t.equal("of a top that is ignored", await sentOf("/dist"), "a.js logs/x");
    t.equal(
      "with excludes alone",
      await sentOf("", { gitignore: false, exclude: [".git", "/dist/", "*.js", "!b.js"] }),
      ".gitignore b.js work/private",
    );
    t.equal("with an exclude that would let in", await sentOf("/work", { exclude: ["!private"] }), ".git a.js");
  }),
  ...inBothDirections("rules-that-are-refused", async (t, { source, sync, expectSync }) => {
    const client = await t.client();
    await source.run("for name in '#a' '{a,b}' '[a' ... 'a ' kept; do : > \"$name\"; done");
    for (const pattern of ["", " ", "!", "/", "./a", "!./a", "../a", "a/.", "a//", "#a", "[a", "a\\", "*.{a,b}"])
      await t.rejects(`the pattern "${pattern}"`, sync(client, { exclude: [pattern] }), "INVALID_ARGUMENT");
    const exclude = ["\\#a", "\\{a,b}", "\\[a", "/...", "a\\ ", "kept/ "];
    await expectSync(client, "with patterns that look like those", { sent: ["kept"] }, { exclude });
    await source.run("head -c 262145 /dev/zero | tr '\\0' '#' > .gitignore");
    await t.rejects("rules of over 256 KiB", sync(client), "IO_FAILED");
  }),
  {
    name: "client/sync/in/the-guest-has-no-say-in-what-is-sent",
    rules: ["26.3"],
    needs: ["files.sync"],
    async run(t) {
      const { source, destination, sync } = await treesFor(t, "in");
      await source.run("echo .env > .gitignore; echo secret > .env");
      await destination.run("echo '!.env' > .gitignore; echo public > .env");
      expectResult(t, "the sync", await sync(await t.client(), { checksum: true }), { sent: [".gitignore"] });
      t.equal("the guest's own", await destination.run("cat .env"), "public\n");
    },
  },
];
