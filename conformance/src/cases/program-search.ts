// Checks how a backend finds the file for a `command`. It must search as execvp does, using the request's own PATH and
// `cwd`. Few standard libraries do that by default.
import type { Case } from "../case.ts";
import { TOOL } from "./support/tool.ts";
import { waysToStart } from "./support/ways.ts";

/** A script that makes a program at each path that it is given. The program prints that path. */
const PROGRAMS = `for path; do
  mkdir -p "$(dirname "$path")"; printf '#!/bin/sh\\necho %s\\n' "$path" > "$path"; chmod 755 "$path"
done`;

export const programSearch: Case[] = [
  {
    name: "start/awkward-program-name",
    rules: ["3.1", "3.2"],
    async run(t) {
      const name = "a b;$c'd";
      await t.run(`${TOOL}; mv bin/tool "$1"`, name);
      t.like("the result", await t.exec({ command: `${t.dir}/${name}`, args: ["x"] }), { stdout: "tool x\n" });
    },
  },
  {
    name: "start/own-path",
    rules: ["3.2"],
    needs: ["protocol"],
    async run(t) {
      await t.run(`${TOOL}; mkdir closed; : > closed/tool`);
      const env = { PATH: `${t.dir}/missing:${t.dir}/closed:${t.dir}/bin` };
      t.like("past a file that cannot run", await t.exec({ command: "tool", env }), { stdout: "tool\n" });
      const relative = await t.exec({ command: "tool", cwd: t.dir, env: { PATH: "bin" } });
      t.like("a relative entry", relative, { stdout: "tool\n" });
      await t.rejects("a name on the default PATH only", t.exec({ command: "true", env }), "START_FAILED");
    },
  },
  {
    name: "start/relative-path",
    rules: ["3.2"],
    needs: ["cwd"],
    async run(t) {
      await t.run(TOOL);
      for (const command of ["bin/tool", "./bin/../bin/tool"]) {
        t.like(command, await t.exec({ command, cwd: t.dir }), { stdout: "tool\n" });
      }
    },
  },
  {
    name: "start/text-file-without-interpreter",
    rules: ["3.2"],
    async run(t) {
      await t.run(`echo 'echo plain "$1"' > plain; chmod 755 plain`);
      t.like("the result", await t.exec({ command: `${t.dir}/plain`, args: ["a b"] }), { stdout: "plain a b\n" });
    },
  },
  {
    name: "start/first-on-the-path",
    rules: ["3.2"],
    needs: ["protocol"],
    async run(t) {
      await t.run(`${PROGRAMS}; mkdir -p folder/tool; : > file`, "a/tool", "b/tool", "a/true", "tool");
      const find = async (what: string, command: string, path: string, found: string): Promise<void> => {
        const PATH = path.replace(/\w+/g, (folder) => `${t.dir}/${folder}`);
        t.like(what, await t.exec({ command, cwd: t.dir, env: { PATH } }), { stdout: `${found}\n` });
      };
      await find("the first of two", "tool", "a:b", "a/tool");
      await find("the same name on another PATH", "tool", "b:a", "b/tool");
      await find("a name that is on the default PATH too", "true", "a", "a/true");
      await find("past a folder of that name", "tool", "folder:b", "b/tool");
      await find("past an entry that is a file", "tool", "file:b", "b/tool");
      await find("an empty entry, which means cwd", "tool", ":a", "tool");
      await find("an empty entry at the end", "tool", "missing:", "tool");
      await find("the entry .", "tool", ".:a", "tool");
      await find("a path, which is not looked up", "./tool", "a", "tool");
      await t.run("rm a/tool");
      await find("the second of two, once the first is gone", "tool", "a:b", "b/tool");
      await t.run(PROGRAMS, "a/tool");
      await find("the first of two, once it is back", "tool", "a:b", "a/tool");
      await t.run("chmod 644 a/tool");
      await find("the second of two, once the first may not be run", "tool", "a:b", "b/tool");
      await t.run("chmod 755 a/tool");
      await find("the first of two, once it may be run again", "tool", "a:b", "a/tool");
    },
  },
  {
    name: "start/nowhere-but-on-the-path",
    rules: ["3.2", "3.9"],
    needs: ["protocol"],
    async run(t) {
      await t.run(`${PROGRAMS}; chmod 644 a/closed`, "tool", "a/sub/inner", "a/closed");
      const env = { PATH: `${t.dir}/a:${t.dir}/missing` };
      const attempts = [
        ["a name that is only in cwd", "tool", "ENOENT"],
        ["a relative path that is only under an entry", "sub/inner", "ENOENT"],
        ["a name whose only file cannot be run", "closed", "EACCES"],
      ] as const;
      for (const [what, command, errno] of attempts) {
        const wanted = { code: "START_FAILED", step: "program", errno } as const;
        const path = t.info.protocolRevision >= 3 ? { path: command } : {};
        await t.rejects(what, t.exec({ command, cwd: t.dir, env }), { ...wanted, ...path });
      }
      await t.run(PROGRAMS, "a/tool");
      const later = await t.exec({ command: "tool", cwd: t.dir, env });
      t.like("a name that was missing a moment ago", later, { stdout: "a/tool\n" });
    },
  },
  {
    name: "start/path-through-a-link",
    rules: ["3.2"],
    needs: ["cwd"],
    async run(t) {
      await t.run(`${PROGRAMS}; mkdir a/b; ln -s a/b link`, "tool", "a/tool");
      for (const command of ["link/../tool", `${t.dir}/link/../tool`]) {
        t.like(command, await t.exec({ command, cwd: t.dir }), { stdout: "a/tool\n" });
      }
      const fromLink = await t.exec({ command: "../tool", cwd: `${t.dir}/link` });
      t.like("../tool from the link", fromLink, { stdout: "a/tool\n" });
    },
  },
  {
    name: "start/dots-as-the-kernel-reads-them",
    rules: ["3.3", "3.2"],
    needs: ["protocol"],
    async run(t) {
      // Each name exists in one place only, so a backend fails even if it normalises the path only to check that it
      // exists.
      await t.run(`${PROGRAMS}; mkdir a/b; ln -s a/b link`, "outer", "a/inner");
      const spellings = (folder: string, name: string) => [
        { command: `${folder}/${name}`, cwd: t.dir },
        { command: `${t.dir}/${folder}/${name}` },
        { command: name, cwd: t.dir, env: { PATH: folder } },
        { command: name, env: { PATH: `${t.dir}/${folder}` } },
      ];
      const inLink = [
        { command: "../inner", cwd: `${t.dir}/link` },
        { command: "./inner", cwd: `${t.dir}/link/..` },
      ];
      for (const start of [...spellings("link/..", "inner"), ...inLink]) {
        t.like(JSON.stringify(start), await t.exec(start), { stdout: "a/inner\n" });
      }
      for (const start of [...spellings("link/..", "outer"), ...spellings("missing/..", "outer")]) {
        await t.rejects(JSON.stringify(start), t.exec(start), { code: "START_FAILED", errno: "ENOENT" });
      }
    },
  },
  {
    name: "start/text-file-on-the-path",
    rules: ["3.2", "3.1"],
    needs: ["protocol"],
    async run(t) {
      await t.run(`mkdir bin; echo 'printf "[%s]" "$@" "$KEY"; exit 3' > bin/plain; : > bin/empty; chmod 755 bin/*`);
      const fields = { args: ["a b", "", "$HOME"], cwd: t.dir, env: { PATH: `${t.dir}/bin:/usr/bin:/bin`, KEY: "v" } };
      for (const { name, run } of waysToStart(t)) {
        for (const command of ["plain", "bin/plain"]) {
          const wanted = { stdout: "[a b][][$HOME][v]", record: { command, args: fields.args } };
          t.like(`${name} of ${command}`, await run({ command, ...fields }), wanted);
        }
      }
      t.like("an empty file", await t.exec({ command: `${t.dir}/bin/empty` }), { exit: { code: 0 } });
    },
  },
];
