/** The release of guestwire. A test keeps it equal to the package's version. */
export const VERSION = "0.1.0";

export const PROTOCOL_REVISION = 3;
