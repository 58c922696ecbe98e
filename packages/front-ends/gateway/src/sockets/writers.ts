import type { WebSocket } from "ws";
import { Changes } from "../changes.ts";
import { SECOND_WRITER, TAKEN_OVER } from "./frames.ts";

/** Tracks each execution's writer: the one socket that may send it input. */
export class Writers {
  /** Emits the id of an execution that has gained or lost its writer. */
  readonly changes = new Changes<string>();
  readonly #writers = new Map<string, { socket: WebSocket; key: string | undefined }>();

  of(id: string): WebSocket | undefined {
    return this.#writers.get(id)?.socket;
  }

  /**
   * Makes `socket` the writer, or closes it if there is another. A caller that gives the present writer's key replaces
   * that writer, which is its own earlier socket and may have died unnoticed.
   */
  admit(id: string, socket: WebSocket, key: string | undefined, takeOver: boolean): boolean {
    const present = this.#writers.get(id);
    if (present && !takeOver && (key === undefined || key !== present.key)) {
      socket.close(SECOND_WRITER, "another socket is the writer");
      return false;
    }
    present?.socket.close(TAKEN_OVER, "another socket has become the writer");
    this.#writers.set(id, { socket, key });
    socket.once("close", () => {
      if (this.of(id) !== socket) return;
      this.#writers.delete(id);
      this.changes.emit(id);
    });
    this.changes.emit(id);
    return true;
  }
}
