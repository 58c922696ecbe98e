import { startProgram } from "../programs.ts";
import type { Stage } from "../stage.ts";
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
    guestwire: async (stage) => {
      const terminal = await stage.vm.terminal({ command: "sh", args: ["-c", ECHO] });
      stage.defer(() => terminal.cancel());
      return typing(stage, (key) => terminal.write(key), terminal);
    },
  },
  onHost: {
    OpenSSH: async (stage) => {
      const [ssh, ...args] = (await stage.ssh()).command;
      const { child } = startProgram(stage, [ssh, ...args.toSpliced(-1, 0, "-tt"), ECHO]);
      return typing(stage, (key) => child.stdin.write(key), child.stdout);
    },
  },
  targets: [{ of: "guestwire", against: "OpenSSH", atMost: 2 }],
};

async function typing(
  stage: Stage,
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
    latency(stage.scale(KEYS), () => {
      const key = (typed++ % 36).toString(36);
      press(key);
      return expect(key);
    });
}
