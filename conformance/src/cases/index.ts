// The list of all backend cases. To understand a failing case, search this folder for the last part of its name, and
// read the rules that it cites in docs/specification.md. ../case.ts describes the context `t`, and support/ holds the
// shell fragments and helpers that cases share.
import type { Case } from "../case.ts";
import { abandon } from "./abandon.ts";
import { access } from "./access.ts";
import { attaches } from "./attach.ts";
import { backpressure } from "./backpressure.ts";
import { capabilities } from "./capabilities.ts";
import { capacity } from "./capacity.ts";
import { children } from "./children.ts";
import { deadlines } from "./deadline.ts";
import { environments } from "./environment.ts";
import { errorOrder } from "./error-order.ts";
import { errors } from "./errors.ts";
import { exits } from "./exit.ts";
import { expiry } from "./expiry.ts";
import { fileChanges } from "./file-changes.ts";
import { fileEdits } from "./file-edits.ts";
import { fileFinds } from "./file-finds.ts";
import { fileMoves } from "./file-moves.ts";
import { filePaths } from "./file-paths.ts";
import { fileReads } from "./file-reads.ts";
import { fileRepeats } from "./file-repeats.ts";
import { fileReplacing } from "./file-replacing.ts";
import { fileUsers } from "./file-users.ts";
import { fileWrites } from "./file-writes.ts";
import { filters } from "./filters.ts";
import { frameBounds } from "./frame-bounds.ts";
import { frameFaults } from "./frame-faults.ts";
import { frames } from "./frames.ts";
import { graces } from "./grace.ts";
import { graceEnds } from "./grace-end.ts";
import { history } from "./history.ts";
import { hygiene } from "./hygiene.ts";
import { ids } from "./ids.ts";
import { input } from "./input.ts";
import { inputCredit } from "./input-credit.ts";
import { inputEnds } from "./input-end.ts";
import { leftovers } from "./leftovers.ts";
import { limits } from "./limits.ts";
import { longCalls } from "./long-calls.ts";
import { malformed } from "./malformed.ts";
import { manage } from "./manage.ts";
import { nameHolders } from "./name-holders.ts";
import { names } from "./names.ts";
import { once } from "./once.ts";
import { outlive } from "./outlive.ts";
import { outliveState } from "./outlive-state.ts";
import { output } from "./output.ts";
import { outputStreams } from "./output-streams.ts";
import { overflow } from "./overflow.ts";
import { overflowStops } from "./overflow-stop.ts";
import { owners } from "./owner.ts";
import { ownerKeys } from "./owner-keys.ts";
import { presence } from "./presence.ts";
import { programSearch } from "./program-search.ts";
import { readOutput } from "./read-output.ts";
import { readiness } from "./ready.ts";
import { readyLines } from "./ready-lines.ts";
import { readyWaits } from "./ready-waits.ts";
import { recordFields } from "./record-fields.ts";
import { records } from "./records.ts";
import { remembering } from "./remembering.ts";
import { resources } from "./resources.ts";
import { resume } from "./resume.ts";
import { reverseTunnels } from "./reverse.ts";
import { reverseListeners } from "./reverse-listeners.ts";
import { sameCommand } from "./same-command.ts";
import { screens } from "./screen.ts";
import { screenDrawings } from "./screen-drawings.ts";
import { scripts } from "./scripts.ts";
import { secrets } from "./secrets.ts";
import { sessionLife } from "./session-life.ts";
import { sessionState } from "./session-state.ts";
import { sessions } from "./sessions.ts";
import { signals } from "./signal.ts";
import { signalDelivery } from "./signal-delivery.ts";
import { snapshotHistories } from "./snapshot-histories.ts";
import { snapshotResuming } from "./snapshot-resuming.ts";
import { snapshots } from "./snapshots.ts";
import { starts } from "./start.ts";
import { startFailures } from "./start-failure.ts";
import { stats } from "./stats.ts";
import { everyStatus } from "./status.ts";
import { stops } from "./stop.ts";
import { stopCauses } from "./stop-causes.ts";
import { stopReach } from "./stop-reach.ts";
import { survivors } from "./survivors.ts";
import { syncs } from "./sync.ts";
import { terminals } from "./terminal.ts";
import { terminalControl } from "./terminal-control.ts";
import { tunnels } from "./tunnel.ts";
import { tunnelEndings } from "./tunnel-endings.ts";
import { unseen } from "./unseen.ts";
import { users } from "./user.ts";
import { watches } from "./watch.ts";
import { watchCursors } from "./watch-cursors.ts";
import { watchEvents } from "./watch-events.ts";
import { windows } from "./window.ts";
import { wire } from "./wire.ts";

/** The suite, in the order of docs/specification.md. */
export const cases: Case[] = [
  // These cases mostly sleep, so they start first.
  ...longCalls,
  ...wire,
  ...malformed,
  ...capabilities,
  ...errors,
  ...secrets,
  ...errorOrder,
  ...starts,
  ...programSearch,
  ...environments,
  ...scripts,
  ...startFailures,
  ...hygiene,
  ...leftovers,
  ...once,
  ...ids,
  ...sameCommand,
  ...unseen,
  ...exits,
  ...recordFields,
  ...children,
  ...filters,
  ...survivors,
  ...stops,
  ...deadlines,
  ...graces,
  ...graceEnds,
  ...stopCauses,
  ...stopReach,
  ...signals,
  ...signalDelivery,
  ...output,
  ...outputStreams,
  ...readOutput,
  ...overflow,
  ...overflowStops,
  ...backpressure,
  ...windows,
  ...resume,
  ...history,
  ...input,
  ...inputCredit,
  ...inputEnds,
  ...attaches,
  ...owners,
  ...ownerKeys,
  ...abandon,
  ...presence,
  ...everyStatus,
  ...records,
  ...terminals,
  ...terminalControl,
  ...screens,
  ...screenDrawings,
  ...users,
  ...limits,
  ...capacity,
  ...remembering,
  ...resources,
  ...manage,
  ...expiry,
  ...access,
  ...fileReads,
  ...fileWrites,
  ...fileChanges,
  ...filePaths,
  ...fileReplacing,
  ...fileMoves,
  ...fileRepeats,
  ...fileUsers,
  ...fileFinds,
  ...fileEdits,
  ...tunnels,
  ...tunnelEndings,
  ...stats,
  ...outlive,
  ...outliveState,
  ...frames,
  ...frameFaults,
  ...frameBounds,
  ...snapshots,
  ...snapshotHistories,
  ...snapshotResuming,
  ...reverseTunnels,
  ...reverseListeners,
  ...watches,
  ...watchEvents,
  ...watchCursors,
  ...readiness,
  ...readyLines,
  ...readyWaits,
  ...names,
  ...nameHolders,
  ...sessions,
  ...sessionState,
  ...sessionLife,
  ...syncs,
];
