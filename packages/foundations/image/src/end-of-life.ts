/**
 * The day on which a release line of Node gets its last fix. Up to 26, even lines last three years from their April and
 * odd lines eight months from their October. From 27 there is one line a year, which lasts three years.
 */
export function endOfLife(major: number): Date {
  if (major >= 27) return new Date(`${2003 + major}-04-30`);
  return new Date(major % 2 === 0 ? `${2016 + major / 2}-04-30` : `${2014 + (major - 1) / 2}-06-01`);
}
