// Checks a client's terminals: size, interrupts, hanging up, and reattaching with the current screen.
import { base64, type ClientCase } from "../context.ts";

const handle = "terminal";

export const terminalCases: ClientCase[] = [
  {
    name: "client/terminal/size-and-resize",
    rules: ["12.2", "12.3"],
    needs: ["terminal"],
    async run(t) {
      const client = await t.client();
      await client.call("terminal", { handle, ...t.job("stty size; read x; stty size"), cols: 113, rows: 37 });
      t.equal("the first size", await t.readUntil(client, handle, "\n"), "37 113\r\n");
      await client.call("resize", { handle, cols: 90, rows: 20 });
      await client.call("write", { handle, data: base64("x\n") });
      t.digest(
        "the echo and the second size",
        await client.call("drain", { handle, stream: "stdout" }),
        "x\r\n20 90\r\n",
      );
      t.equal("the exit", await client.call("exit", { handle }), { code: 0 });
    },
  },
  {
    name: "client/terminal/interrupt",
    rules: ["12.1"],
    needs: ["terminal"],
    async run(t) {
      const client = await t.client();
      await client.call("terminal", { handle, command: "sleep", args: ["600"], cwd: t.dir, id: t.id() });
      await client.call("write", { handle, data: base64("\x03") });
      t.like("the exit", await client.call("exit", { handle }), { signal: 2 });
    },
  },
  {
    name: "client/terminal/hang-up",
    rules: ["12.5"],
    needs: ["terminal"],
    async run(t) {
      const client = await t.client();
      await client.call("terminal", { handle, command: "sleep", args: ["600"], cwd: t.dir, id: t.id() });
      await client.call("hangUp", { handle });
      t.like("the exit", await client.call("exit", { handle }), { signal: 1 });
    },
  },
  {
    name: "client/terminal/reattach",
    rules: ["12.7"],
    needs: ["terminal", "detach"],
    async run(t) {
      const first = await t.client();
      const job = t.job('stty -echo; echo one; read x; echo "two $x"; exit 4');
      await first.call("terminal", { handle, ...job });
      await t.readUntil(first, handle, "one\r\n");
      await first.call("detach", { handle });
      await first.call("dispose", {});
      const second = await t.client();
      await second.call("terminal", { handle, id: job.id });
      await second.call("write", { handle, data: base64("x\n") });
      t.digest(
        "the history and the rest",
        await second.call("drain", { handle, stream: "stdout" }),
        "one\r\ntwo x\r\n",
      );
      t.equal("the exit", await second.call("exit", { handle }), { code: 4 });
    },
  },
  {
    name: "client/terminal/reattach-shows-the-screen",
    rules: ["30.1", "30.2"],
    needs: ["screen", "detach"],
    async run(t) {
      const first = await t.client();
      const job = t.job("stty -echo; printf 'gone\\033[6n\\a\\r\\033[Kone\\n'; read x; echo \"two $x\"");
      await first.call("terminal", { handle, ...job });
      await t.readUntil(first, handle, "one\r\n");
      await first.call("detach", { handle });
      const second = await t.client();
      await second.call("terminal", { handle, id: job.id, cols: 90, rows: 20 });
      await second.call("write", { handle, data: base64("x\n") });
      const output = await second.call("drain", { handle, stream: "stdout" });
      t.digest("the screen and the rest", output, "one\r\ntwo x\r\n");
    },
  },
  {
    name: "client/terminal/reattach-in-mid-output",
    rules: ["30.3"],
    needs: ["screen", "detach"],
    async run(t) {
      const first = await t.client();
      const count = 'n=0; while [ ! -e stop ]; do n=$((n + 1)); printf "%s\\033[m\\n" $n; sleep 0.002; done';
      const job = t.job(`stty -echo; (${count}) & read x; : > stop; wait; echo end`);
      await first.call("terminal", { handle, ...job });
      await t.readUntil(first, handle, "3");
      await first.call("detach", { handle });
      const second = await t.client();
      await second.call("terminal", { handle, id: job.id });
      await second.call("write", { handle, data: base64("\n") });
      const numbers = ((await t.readUntil(second, handle, "end")).match(/(?<![[;\d])\d+/g) ?? []).map(Number);
      const breaks = numbers.filter((number, index) => index > 0 && number !== (numbers[index - 1] as number) + 1);
      t.ok("the screen has the lines so far", numbers.length >= 3);
      t.equal("the lines that do not follow the one before", breaks, []);
    },
  },
];
