import { openGuest } from "guestwire/temporal/workflow";

/** Runs every suite under every shell. Each host takes the next job when it is free. */
export async function testMatrix({ hosts, shells, suites }) {
  const jobs = shells.flatMap((shell) => suites.map((suite) => ({ shell, suite })));
  const results = [];
  const workOn = async (host) => {
    const guest = await openGuest(host, "tests");
    await guest.copyIn("project/.", ".");
    for (let job = jobs.shift(); job; job = jobs.shift()) {
      const { ok, stderrText } = await guest.run({ command: job.shell, args: [`tests/${job.suite}.sh`] });
      results.push({ ...job, host, ok, trace: ok ? "" : stderrText });
    }
  };
  await Promise.all(hosts.map(workOn));
  return results;
}
