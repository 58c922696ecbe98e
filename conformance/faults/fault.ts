/** A mistake that a backend's author could make, planted in the example backend to show that the suite catches it. */
export interface Fault {
  /** Completes "a backend that …". */
  name: string;
  /** The number of the rule that it breaks, such as "6.1". */
  rule: string;
  /** Applied in order, to a copy of the source. No edit may signal or remove what is not the backend's own. */
  edits: Edit[];
  /** The case that catches it in every run. A new fault has none until it has been measured, and fails the tests. */
  caughtBy?: string;
}

export interface Edit {
  /** A file of conformance/example-backend, such as "stop.go". */
  file: string;
  /** Exact text, which must occur once in that file. */
  from: string;
  to: string;
}
