import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { type Greeting, GreetingSchema, OpenSchema } from "@guestwire/protocol";
import { dial, parseTarget } from "@guestwire/transport";
import { journalFrames } from "../journal/frames.ts";
import type { Journal } from "../journal/journal.ts";
import { encode, frame, GREETING, OFFER, OPEN } from "./bytes.ts";
import type { RawCall } from "./call.ts";
import { RawConnection } from "./connection.ts";

export type OpenFields = Exclude<MessageInitShape<typeof OpenSchema>, { $typeName: string }>;

/** The caller's end of a connection of frames. */
export class RawCaller extends RawConnection {
  greeting!: Greeting;
  /** The number of the latest call. */
  lastNumber = 0;

  /** Dials, but does not yet send the offer. */
  static async dial(target: string, journal?: Journal): Promise<RawCaller> {
    const caller = new RawCaller(await dial(parseTarget(target)));
    caller.tap = journal && journalFrames(journal);
    return caller;
  }

  /** Sends the offer, or what is left of it, and waits for the Greeting. */
  async offer(bytes: Buffer = OFFER): Promise<this> {
    this.onFrame = (type, number, payload) => {
      this.onFrame = () => {};
      if (type === GREETING && number === 0) this.greeting = fromBinary(GreetingSchema, payload);
      else this.violate("the answer to the offer", "a GREETING for call 0", `type ${type} for call ${number}`);
    };
    this.send(bytes);
    await this.until(() => this.greeting);
    return this;
  }

  /**
   * Creates the next call and encodes its OPEN frame without sending it, so that a case can send the frame its own way.
   */
  prepare(fields: OpenFields): [RawCall, Buffer] {
    const call = this.track(++this.lastNumber, { send: this.greeting.credit, receive: fields.credit ?? 0 });
    return [call, frame(OPEN, call.number, encode(OpenSchema, fields))];
  }

  open(fields: OpenFields): RawCall {
    const [call, opening] = this.prepare(fields);
    this.send(opening);
    return call;
  }
}
