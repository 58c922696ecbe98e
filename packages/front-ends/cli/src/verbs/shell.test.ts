import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect, type VM } from "@guestwire/client";
import { startRelay } from "@guestwire/conformance/relay";
import { openTmux, signalPid, startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, describe, test } from "vitest";

let agent: TestAgent;
let vm: VM;
beforeAll(async () => {
  agent = await startAgent();
  vm = await connect(agent.target);
  writeFileSync(join(agent.workspace, ".profile"), "PS1='guest$ '\n");
  writeFileSync(join(agent.workspace, "lines"), Array.from({ length: 99 }, (_, n) => `line ${n + 1}\n`).join(""));
});
afterAll(async () => {
  await vm.close();
  await agent.stop();
});

/**
 * Opens a terminal at the host's prompt. `restored(code)` checks that the CLI exited with `code`, and left the
 * terminal's settings as they were.
 */
async function terminal({ expect, onTestFinished }) {
  const window = await openTmux({ GUESTWIRE_TARGET: agent.target });
  onTestFinished(() => window.close());
  const shows = (pattern) => expect.poll(window.screen).toMatch(pattern);
  await shows(/host\$$/);
  await window.type("before=$(stty -g); echo saved");
  await shows(/^saved\nhost\$$/m);
  const restored = async (code) => {
    await shows(/host\$$/);
    await window.type('echo "code $? same $(test "$(stty -g)" = "$before"; echo $?)"');
    await shows(new RegExp(`\ncode ${code} same 0\nhost\\$$`));
    expect([await window.property("alternate_on"), await window.property("cursor_flag")]).toEqual(["0", "1"]);
  };
  const cliPid = async () => {
    const shell = await window.property("pane_pid");
    return Number(readFileSync(`/proc/${shell}/task/${shell}/children`, "utf8"));
  };
  const shell = async (flags) => {
    await window.type(`guestwire shell -e HOME=${agent.workspace} ${flags}`);
    await shows(/guest\$$/);
  };
  return { ...window, shows, restored, cliPid, shell };
}

describe.concurrent("in a real terminal", () => {
  test("a full-screen program, resize, Ctrl-C, Ctrl-Z and fg, detach and reattach", async (context) => {
    const { expect } = context;
    const t = await terminal(context);
    await t.shell("--id work");
    await t.type("stty size; echo $TERM");
    await t.shows(/30 100\nscreen\nguest\$$/);

    await t.type(`sh -c 'echo asleep; exec sleep 300'`);
    await t.shows(/\nasleep$/);
    await t.press("C-c");
    await t.shows(/\^C\nguest\$$/);

    await t.type(`sh -c 'echo reading; read x; echo "got $x"'`);
    await t.shows(/\nreading$/);
    await t.press("C-z");
    await t.shows(/Stopped.*\nguest\$$/);
    await t.type("fg");
    await t.shows(/fg\nsh -c .*$/);
    await t.type("this");
    await t.shows(/got this\nguest\$$/);

    await t.type("less lines");
    await t.shows(/^line 1\n[\s\S]*line 29\nlines$/);
    expect(await t.property("alternate_on")).toBe("1");
    await t.resize(90, 40);
    await t.shows(/^line 1\n[\s\S]*line 39\n.*$/);

    await t.press("C-]");
    await t.shows(/detached from work: to return, run guestwire attach work/);
    await t.restored(0);
    expect(await vm.executions.get("work")).toMatchObject({ status: "running", attached: false });

    await t.resize(80, 20);
    await t.type("guestwire attach work");
    await t.shows(/^line 1\n[\s\S]*line 19\n.*$/);
    await t.press("q");
    await t.shows(/guest\$$/);
    await t.type("stty size; exit 7");
    await t.shows(/20 80\n/);
    await t.restored(7);
  });

  test("output is not changed on its way to the screen", async (context) => {
    const t = await terminal(context);
    await t.type(`guestwire exec -it -- sh -c 'stty -opost; printf "ab\\ncd\\r\\n"'`);
    await t.shows(/\nab\n {2}cd\nhost\$$/);
    await t.restored(0);
  });

  test("Ctrl-C ends a loop of terminals, and a person is told where a daemon's output goes", async (context) => {
    const t = await terminal(context);
    await t.type("guestwire exec --id daemon -- sh -c 'sleep 300 & echo up'");
    await t.shows(/guestwire logs daemon --cursor 3\nhost\$$/);
    await t.type(`for i in 1 2; do guestwire exec -it -- sh -c "echo round $i; exec sleep 300"; done`);
    await t.shows(/\nround 1$/);
    await t.press("C-c");
    await t.restored(130);
  });

  test("a start that fails leaves the terminal alone", async (context) => {
    const t = await terminal(context);
    await t.type("guestwire exec -it -- no-such-program");
    await t.shows(/guestwire: .*no-such-program/);
    await t.restored(127);
  });

  test("SIGTERM hangs up and restores the terminal", async (context) => {
    const t = await terminal(context);
    await t.shell("--id terminated");
    await t.type("less lines");
    await t.shows(/line 29\nlines$/);
    signalPid(await t.cliPid(), "SIGTERM");
    await t.restored(129);
    context.expect((await vm.executions.wait("terminated")).exit).toMatchObject({ signal: "SIGHUP" });
  });

  test("closing the window ends the shell", async (context) => {
    const t = await terminal(context);
    await t.shell("--id closed");
    await t.close();
    context.expect((await vm.executions.wait("closed")).exit).toMatchObject({ signal: "SIGHUP" });
  });

  test("keys typed while the connection is down arrive", async (context) => {
    const relay = await startRelay(agent.target);
    context.onTestFinished(() => relay.close());
    const t = await terminal(context);
    await t.shell(`--target ${relay.target}`);
    relay.refusing = true;
    relay.cut();
    await t.shows(/guestwire: reconnecting/);
    await t.type("echo $((6 * 7))");
    relay.refusing = false;
    await t.shows(/\n42\nguest\$$/);
  });

  test.for([
    ["on the alternate screen", "\\033[?1049h"],
    ["on the main screen", "\\033[?25l"],
  ])("a lost connection shows in the title, and not over a program that draws %s", async ([, mode], context) => {
    const { expect } = context;
    const relay = await startRelay(agent.target);
    context.onTestFinished(() => relay.close());
    const t = await terminal(context);
    const draw = `stty -echo; printf "${mode}\\033]2;mine\\007\\033[H\\033[Jone\\ntwo\\033[H"; read x; printf ONE; read x`;
    await t.type(`guestwire exec --target ${relay.target} -it -- sh -c '${draw}'`);
    await t.shows(/^one\ntwo$/);
    relay.refusing = true;
    relay.cut();
    await expect.poll(() => t.property("pane_title")).toBe("guestwire: reconnecting");
    expect(await t.screen()).toBe("one\ntwo");
    await t.type("");
    relay.refusing = false;
    await t.shows(/^ONE\ntwo$/);
    expect(await t.property("pane_title")).toBe("mine");
  });

  test("losing the connection for good restores the terminal", async (context) => {
    const relay = await startRelay(agent.target);
    const t = await terminal(context);
    await t.shell(`--target ${relay.target} --reconnect 200ms`);
    await relay.close();
    await t.restored(125);
  });

  test("an observer types nothing, and another detach key can be chosen", async (context) => {
    const [owner, observer] = await Promise.all([terminal(context), terminal(context)]);
    await owner.shell("--id watched --detach-key ctrl-x");
    await observer.type("guestwire attach watched --read-only");
    await observer.shows(/guest\$$/);
    await observer.type("exit");
    await owner.type("echo $((6 * 7))");
    await observer.shows(/\n42\nguest\$$/);
    await observer.press("C-c");
    await observer.restored(0);
    await owner.press("C-x");
    await owner.restored(0);
    context.expect(await vm.executions.get("watched")).toMatchObject({ status: "running", attached: false });
  });
});
