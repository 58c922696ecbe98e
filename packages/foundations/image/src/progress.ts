/** Called as each slow step begins. */
export type Progress = (step: string) => void;

/** Prints progress on stderr, because stdout belongs to the command that is run. */
export const reportOnStderr: Progress = (step) => {
  process.stderr.write(`guestwire: ${step}\n`);
};
