import { Charge } from "./charges.ts";

/** One connection, as its calls' meters see it. */
export class Peer {
  requestBytes = 0;
  /** How many of its calls were ended because their answers were not read. */
  unreadAnswers = 0;
  readonly charge = new Charge();
}
