import { VMError } from "@guestwire/client";
import * as check from "@guestwire/client/arguments";
import { executionOf, runAttempt, withGuest } from "./attempt.ts";
import { checkCopy, type GuestActivities, pinnedGuest, positive, runOptions } from "./calls.ts";
import { copyIn, copyOut } from "./copy.ts";
import { release } from "./release.ts";
import { run } from "./run.ts";
import { type ActivitySettings, checkSettings } from "./settings.ts";

/** The activities for the workers of one VM host. They check their arguments again, since any workflow can schedule them. */
export function createActivities(settings: ActivitySettings): GuestActivities {
  checkSettings(settings);
  const copying =
    (copy: typeof copyIn): GuestActivities["guestwireCopyIn"] =>
    (guest, source, folder, options) =>
      runAttempt(settings, (attempt) => {
        pinnedGuest(guest, "guest");
        checkCopy(source, folder, options);
        return copy(attempt, guest, source, folder, options ?? {});
      });
  return {
    guestwireOpen: (name) =>
      runAttempt(settings, ({ context }) => {
        check.text(name, "name");
        return withGuest(settings, name, context.cancellationSignal, async ({ info }) => {
          if (info.capabilities.includes("resume"))
            return { instanceId: info.instanceId, activityId: context.info.activityId };
          const message = `the agent of ${JSON.stringify(name)} ends with its connection, so it cannot outlive a worker: give a target that listens`;
          throw new VMError("UNSUPPORTED", message, { capability: "resume" });
        });
      }),
    guestwireRun: (guest, options, abandonAfterMs) =>
      runAttempt(settings, (attempt) => {
        pinnedGuest(guest, "guest");
        runOptions(options, "options");
        positive(abandonAfterMs, "abandonAfterMs");
        return run(attempt, guest, options, abandonAfterMs);
      }),
    guestwireRelease: (guest, activityId, recorded) =>
      runAttempt(settings, (attempt) => {
        pinnedGuest(guest, "guest");
        check.text(activityId, "activityId");
        check.boolean(recorded, "recorded");
        const { context } = attempt;
        return release(attempt, guest, executionOf(context, guest, activityId), recorded, context.cancellationSignal);
      }),
    guestwireCopyIn: copying(copyIn),
    guestwireCopyOut: copying(copyOut),
  };
}
