/**
 * A unary answer whose large `bytes` fields are given as lists of buffers, so that it can be sent in pieces with no
 * copy of the whole. The buffers are already charged to the budget, and stay as they are until the call closes.
 */
export class PiecedAnswer<Message extends object> {
  constructor(
    /** The answer without those fields. */
    readonly message: Message,
    /** By the field's name in generated code, such as `stdout`. */
    readonly fields: Readonly<Record<string, readonly Uint8Array[]>>,
  ) {}
}
