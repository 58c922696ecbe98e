import { openTmux } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

test("settings that another program gives the terminal outlast the CLI, however that ends", async () => {
  const agent = await agentForTest();
  const window = await openTmux({ GUESTWIRE_TARGET: agent.target });
  onTestFinished(() => window.close());
  const shows = (pattern) => expect.poll(window.screen, { timeout: 60_000 }).toMatch(pattern);
  await shows(/host\$$/);
  await window.type(`cd ${agent.workspace}; guestwire exec -d --name job -- sh -c 'echo up; exec sleep 600'`);

  // `logs` does not catch SIGTERM and dies of it. `forward` catches it and exits.
  for (const [round, verb] of ["logs job --follow", "forward 0:1"].entries()) {
    const start = `guestwire ${verb} > out${round} & until [ -s out${round} ]; do sleep 0.05; done`;
    const report = `echo "round ${round} has $(stty -a | grep -oE -e '-?ixon')"`;
    await window.type(`stty ixon; ${start}; stty -ixon; kill $!; wait $!; ${report}`);
    await shows(new RegExp(`round ${round} has -?ixon`));
  }
  expect((await window.screen()).match(/round \d has -?ixon/g)).toEqual(["round 0 has -ixon", "round 1 has -ixon"]);
}, 180_000);
