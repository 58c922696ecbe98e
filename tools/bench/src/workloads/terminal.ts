import { startProgram } from "../programs.ts";
import type { Testbed } from "../testbed.ts";
import { latency } from "../timing.ts";
import type { Round, Workload } from "../workload.ts";

const KEYS = 1000;
/** In raw mode each key goes through the program, as it does in a shell or an editor. */
const ECHO = "stty raw -echo; printf '>'; exec cat";

export const terminalEcho: Workload = {
  name: "terminal/echo",
  title: "Echo of a keystroke, p50",
  unit: "ms",
  rounds: 7,
  charted: true,
  contenders: {
    guestwire: async (testbed) => {
      const terminal = await testbed.vm.terminal({ command: "sh", args: ["-c", ECHO] });
      testbed.defer(() => terminal.cancel());
      return typing(testbed, (key) => terminal.write(key), terminal);
    },
  },
  onHost: {
    OpenSSH: async (testbed) => {
      const [ssh, ...args] = (await testbed.ssh()).command;
      const { child } = startProgram(testbed, [ssh, ...args.toSpliced(-1, 0, "-tt"), ECHO]);
      return typing(testbed, (key) => child.stdin.write(key), child.stdout);
    },
  },
  targets: [{ of: "guestwire", against: "OpenSSH", atMost: 2 }],
};

async function typing(
  testbed: Testbed,
  press: (key: string) => unknown,
  screen: AsyncIterable<Uint8Array>,
): Promise<Round> {
  const shown = screen[Symbol.asyncIterator]();
  const expect = async (wanted: string): Promise<void> => {
    const seen = String(Buffer.from((await shown.next()).value ?? ""));
    if (seen !== wanted) throw new Error(`the terminal showed ${JSON.stringify(seen)} in place of "${wanted}"`);
  };
  await expect(">");
  let typed = 0;
  return () =>
    latency(testbed.scale(KEYS), () => {
      const key = (typed++ % 36).toString(36);
      press(key);
      return expect(key);
    });
}
