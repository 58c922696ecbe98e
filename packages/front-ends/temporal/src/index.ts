export { createActivities } from "./activities.ts";
export type { GuestActivities } from "./calls.ts";
export { folderSink } from "./folder-sink.ts";
export type { ActivitySettings, GuestAddress } from "./settings.ts";
export type { OutputSink, SinkExecution, SinkPiece } from "./sink.ts";
