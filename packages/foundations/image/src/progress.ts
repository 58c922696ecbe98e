/** Called as each slow step begins. */
export type Progress = (step: string) => void;

/** Stdout belongs to the command that is run, so progress goes to stderr. */
export const reportOnStderr: Progress = (step) => {
  process.stderr.write(`guestwire: ${step}\n`);
};
