import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { provideProgram } from "@guestwire/image";
import { openTmux } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const MODES = ["alternate_on", "cursor_flag", "keypad_cursor_flag", "keypad_flag", "mouse_any_flag", "mouse_sgr_flag"];
const LAYOUT = ["scroll_region_upper", "scroll_region_lower", "wrap_flag", "insert_flag", "origin_flag"];

async function setUp() {
  const agent = await agentForTest();
  const vm = await connect(agent.target);
  onTestFinished(() => vm.close());
  return { agent, vm };
}

async function openWindow(agent) {
  const window = await openTmux({ GUESTWIRE_TARGET: agent.target });
  onTestFinished(() => window.close());
  const shows = (pattern) => expect.poll(window.screen, { timeout: 60_000 }).toMatch(pattern);
  const properties = (names) => window.property(names.join("} #{"));
  const modes = () => properties([...MODES, ...LAYOUT]);
  const pane = async () => [await window.styledScreen(), await modes(), await properties(["cursor_x", "cursor_y"])];
  const detach = async () => {
    await window.press("C-]");
    await shows(/host\$$/);
  };
  await shows(/host\$$/);
  return { ...window, shows, modes, pane, detach };
}

test("vim is as it was after 10 MiB of drawing, and after a crash", { timeout: 240_000 }, async () => {
  const { command } = await provideProgram({ name: "vim", package: "vim" });
  const { agent, vm } = await setUp();
  const lines = Array.from({ length: 200 }, (_, n) => `line ${n + 1} ${"text ".repeat(16)}\n`);
  writeFileSync(join(agent.workspace, "lines"), lines.join(""));
  writeFileSync(join(agent.workspace, "vimrc"), "set nocp ruler number mouse=a ttymouse=sgr ls=2\nmatch Search /ex/\n");
  const window = await openWindow(agent);
  const modesAtPrompt = await window.modes();
  await window.type(`guestwire exec -it --id vim --retain 64K -- ${command.join(" ")} -u vimrc -i NONE -n lines`);
  await window.shows(/line 28 /);
  while ((await vm.executions.get("vim")).outputBytes < 10 * 1024 * 1024) {
    const mark = `drawn ${performance.now()}`;
    await window.type(`:for i in range(300) | redraw! | endfor | echo toupper('${mark}')`);
    await window.shows(mark.toUpperCase());
  }
  await window.press("Down", "Down", "Right");
  await window.shows(/ 3,2 /);
  const before = await window.pane();

  await window.detach();
  expect(await window.modes()).toBe(modesAtPrompt);
  await window.type("guestwire attach vim");
  await expect.poll(window.pane).toEqual(before);

  await window.detach();
  await agent.crash();
  const observer = await openWindow(agent);
  await observer.type("guestwire attach vim --read-only");
  await window.type("guestwire attach vim");
  for (const { pane } of [window, observer]) await expect.poll(pane).toEqual(before);
  await window.press("Down", "Right");
  await window.shows(/ 4,3 /);

  await observer.detach();
  await observer.resize(60, 20);
  await observer.type("guestwire attach vim --read-only");
  await observer.shows(/^ +4 line 4 text.*\n +5 line 5 /m);
  await window.type(":q");
  await window.shows(/host\$$/);
  expect(await window.modes()).toBe(modesAtPrompt);
});

test.each(["", "--cursor 0", "--tail 1K"])("attach %s types nothing into the program", async (flags) => {
  const { agent, vm } = await setUp();
  const queries = String.raw`\033[6n\033[c\033[>q\033[18t\033]11;?\a\033[?1004h\033[?1004l\033[?1004h`;
  const script = `stty raw -echo; printf '${queries}asked '; exec cat -v`;
  const terminal = await vm.terminal({ id: "asks", script, detached: true });
  await terminal.waitForOutput("asked");
  const window = await openWindow(agent);
  await window.type(`guestwire attach asks ${flags}`);
  await window.shows(/^asked/m);
  await window.press("x");
  await window.shows(/x$/);
  expect(await window.screen()).toMatch(/^asked x$/m);
});

test("leaving undoes the modes that the screen brought", async () => {
  const { agent, vm } = await setUp();
  const script = String.raw`printf '\033[3;9r\033[?6;1;1003;1006h\033[?7;25l\033[4h\033=set\033(0'; sleep 600`;
  await (await vm.terminal({ id: "modes", script, cols: 100, rows: 30, detached: true })).waitForOutput("set");
  const window = await openWindow(agent);
  const modesAtPrompt = await window.modes();
  await window.type("guestwire attach modes");
  await expect.poll(window.modes).toBe("0 0 1 1 1 1 2 8 0 1 1");
  await window.detach();
  expect(await window.modes()).toBe(modesAtPrompt);
});
