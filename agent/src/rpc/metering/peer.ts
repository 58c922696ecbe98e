import { Charge } from "./charges.ts";

/** One connection, as its calls' meters see it. */
export class Peer {
  /** The total of request bytes that the connection has delivered. */
  requestBytes = 0;
  /** How many of its calls were evicted because their answers were not read. */
  unreadAnswers = 0;
  readonly charge = new Charge();
}
