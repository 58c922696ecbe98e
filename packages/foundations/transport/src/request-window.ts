/**
 * The flow-control window of a request, in frames and in HTTP/2: how many bytes a caller may send that the agent has not
 * read yet. One window must fit in the kernel's socket buffer, which by default holds 208 KiB for a Unix socket and
 * 256 KiB for vsock.
 */
export const REQUEST_WINDOW_BYTES = 192 * 1024;
