/**
 * What the numbers of an execution's slot mean. They are the part of it that changes too often to be stored as JSON. This
 * is a part of SHARED_FORMAT.
 */
export const SLOT = {
  // The homes of its queues. Where there is one for each stream, stderr's follows stdout's.
  log: 0,
  laterLog: 1,
  input: 2,
  dropped: 3,
  head: 5,
  tail: 7,
  copy: 9,

  /** Two numbers, as the four words of a `SpawnProgress`. */
  spawnProgress: 11,

  // Output.
  acknowledged: 13,
  lost: 14,
  abandoned: 15,
  /** Plus one, so that 0 is none. */
  starvedAt: 16,
  expired: 17,
  /** One for each stream, plus one. */
  excerptCapacity: 18,
  /** One for each stream, once the output is sealed. */
  total: 20,
  gapSent: 22,

  // Input.
  inputEnded: 23,
  inputClosed: 24,
  extraCredit: 25,

  // The owner.
  /** On the monotonic clock, or 0 while it has a call open or has not yet made one. */
  ownerLeftAt: 26,
  endingArrived: 27,

  // How far the log has been sent. Plus one, so that 0 is not known.
  sentToOwner: 28,
  sentToAnyone: 29,

  /** A terminal's queries before this cursor have been answered, or were an owner's to answer. */
  queriesSettledTo: 30,
} as const;
