// The limits and layouts that sync.proto states in its comments.

/** The most directories in a Scan, and files in a Checksum. */
export const MAX_SYNC_PATHS = 1024;
/** The most that one file of ignore rules may hold. */
export const MAX_RULES_BYTES = 256 * 1024;
/** The size of one entry in ScannedDirectory's `statuses`. */
export const SCANNED_STATUS_BYTES = 24;
export const SCANNED_FLAGS = { sparse: 1, stamped: 2, shared: 4 } as const;
