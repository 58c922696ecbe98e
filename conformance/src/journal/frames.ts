// Records a connection on which a case writes frames itself, by decoding a copy of its bytes. The bytes may be
// malformed on purpose, so nothing here throws on bad input.
import { type DescMessage, type DescMethod, fromBinary, type MessageShape } from "@bufbuild/protobuf";
import {
  EndSchema,
  FileService,
  GreetingSchema,
  OpenSchema,
  ProcessService,
  SystemService,
  TunnelService,
} from "@guestwire/protocol";
import { DATA, END, GREETING, HEADER_BYTES, OFFER, OPEN, PREFIX_BYTES, RESET } from "../frames/bytes.ts";
import { describeMessage } from "./describe.ts";
import type { Call, Journal } from "./journal.ts";
import { noteAnswer, noteRequest } from "./messages.ts";

const METHODS = [ProcessService, SystemService, FileService, TunnelService].flatMap(
  ({ methods }): DescMethod[] => methods,
);
const NAMES = ["", "GREETING", "OPEN", "DATA", "END", "RESET", "CREDIT", "PING", "PONG"];
/** A longer message is noted by its size alone. */
const MAX_DECODED_BYTES = 1 << 20;
const MAX_FOLLOWED_CALLS = 256;

type Direction = ">" | "<";
type Feed = (bytes: Uint8Array) => void;

/** Receives a copy of every byte that either side writes. */
export interface Tap {
  sent: Feed;
  received: Feed;
  closed(): void;
}

export function journalFrames(journal: Journal): Tap {
  const calls = new Map<number, { call: Call } & Record<Direction, Feed>>();

  const open = (number: number, payload: Buffer): void => {
    const path = decode(OpenSchema, payload)?.path ?? "";
    const method = METHODS.find(({ parent, name }) => path === `/${parent.typeName}/${name}`);
    const call = journal.begin(`${method?.name ?? JSON.stringify(path.slice(0, 100))} (frames, call ${number})`);
    const messages = (direction: Direction): Feed =>
      splitter(
        PREFIX_BYTES,
        (prefix) => prefix.readUInt32BE(1),
        (prefix, body) => {
          const message = method && body && decode(direction === ">" ? method.input : method.output, body);
          if (message) (direction === ">" ? noteRequest : noteAnswer)(journal, call, method, message);
          else call[direction === ">" ? "sent" : "received"](`(${prefix.readUInt32BE(1)} bytes, not decoded)`);
        },
      );
    calls.set(number, { call, ">": messages(">"), "<": messages("<") });
  };

  const frames = (direction: Direction): Feed =>
    splitter(
      HEADER_BYTES,
      (header) => header.readUIntBE(0, 3),
      (header, payload = Buffer.alloc(0)) => {
        const [type, number] = [header.readUInt8(3), header.readUInt32BE(5)];
        const schema = { [GREETING]: GreetingSchema, [OPEN]: OpenSchema, [END]: EndSchema }[type];
        const message = schema && decode(schema, payload);
        const content = message ? describeMessage(schema, message) : `(${header.readUIntBE(0, 3)} bytes)`;
        journal.note(`frame ${direction} ${NAMES[type] || `type ${type}`} for call ${number} ${content}`);
        if (type === OPEN && direction === ">" && calls.size < MAX_FOLLOWED_CALLS) open(number, payload);
        const followed = calls.get(number);
        if (type === DATA) followed?.[direction](payload);
        if (type !== RESET && !(type === END && direction === "<")) return;
        followed?.call.ended(
          type === END ? `END ${content}` : `RESET by the ${direction === ">" ? "case" : "backend"}`,
        );
        calls.delete(number);
      },
    );

  const sent = frames(">");
  let offerLeft = OFFER.length;
  return {
    sent(bytes) {
      sent(bytes.subarray(offerLeft));
      offerLeft = Math.max(0, offerLeft - bytes.length);
    },
    received: frames("<"),
    closed() {
      for (const { call } of calls.values()) call.ended("the end of the connection");
    },
  };
}

/**
 * Splits a byte stream into pieces, each a fixed-size head that gives the length of the body after it. If a body is too
 * long, `take` gets only the head.
 */
function splitter(
  headBytes: number,
  lengthOf: (head: Buffer) => number,
  take: (head: Buffer, body?: Buffer) => void,
): Feed {
  let unparsed = Buffer.alloc(0);
  let skipping = 0;
  return (bytes) => {
    unparsed = Buffer.concat([unparsed, bytes]);
    for (;;) {
      const skipped = Math.min(skipping, unparsed.length);
      skipping -= skipped;
      unparsed = unparsed.subarray(skipped);
      if (unparsed.length < headBytes) return;
      const head = unparsed.subarray(0, headBytes);
      const end = headBytes + lengthOf(head);
      if (end <= MAX_DECODED_BYTES && unparsed.length < end) return;
      take(head, end <= MAX_DECODED_BYTES ? unparsed.subarray(headBytes, end) : undefined);
      skipping = end;
    }
  };
}

function decode<Desc extends DescMessage>(schema: Desc, bytes: Buffer): MessageShape<Desc> | undefined {
  try {
    return fromBinary(schema, bytes);
  } catch {
    return undefined;
  }
}
