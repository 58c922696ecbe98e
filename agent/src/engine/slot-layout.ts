/**
 * The fields of an execution's slot. They hold the state that changes too often to be saved as JSON. This layout is a
 * part of SHARED_FORMAT.
 */
export const SLOT = {
  // The start offsets of the execution's queues. The last four take two fields each: stdout's, and then stderr's.
  log: 0,
  laterLog: 1,
  input: 2,
  dropped: 3,
  head: 5,
  tail: 7,
  copy: 9,

  /** Two fields, which hold the four 32-bit words of a `SpawnProgress`. */
  spawnProgress: 11,

  // Output.
  acknowledged: 13,
  lost: 14,
  abandoned: 15,
  /** The size of an Exec's output when the budget ran out, plus one. 0 means that it has not run out. */
  outOfBudgetAt: 16,
  expired: 17,
  /** Two fields: the capacity of each stream's excerpt, plus one. 0 means that the stream has no excerpt. */
  excerptCapacity: 18,
  /** Two fields: the size of each stream, stored when the output is sealed. */
  total: 20,
  gapSent: 22,

  // Input.
  inputEnded: 23,
  inputClosed: 24,
  extraCredit: 25,

  // The owner.
  /**
   * When the owner's last call closed, on the monotonic clock. It is 0 while the owner has a call open, and before its
   * first call.
   */
  ownerLeftAt: 26,
  endingArrived: 27,

  // The cursor up to which the log has been sent, plus one. 0 means that it is not known.
  sentToOwner: 28,
  sentToAnyone: 29,

  /**
   * The terminal queries before this cursor have been answered, or were sent to an owner whose terminal had to answer
   * them.
   */
  queriesSettledTo: 30,
} as const;
