// The limits on reading and searching a stored log. The page imports this file too.

/** The most that one block, and so one page of lines, covers. A longer line is cut into several. */
export const BLOCK_BYTES = 64 * 1024;
export const PAGE_LINES = 500;
export const MAX_SEARCH_CHARACTERS = 256;
