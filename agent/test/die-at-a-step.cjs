// Preloaded into an agent, this kills each serving process just before or just after one of its system calls or saves. A
// kill from outside seldom hits those few microseconds. It does nothing until the file that DIE_IF_EXISTS names exists.
const { createHash } = require("node:crypto");
const { existsSync } = require("node:fs");

const STEPS = ["spawn", "splice", "splice", "write", "close", "sendMessage", "receiveMessage", "save", "save", "save"];
const MAX_COUNT = 40;

if (process.env.GUESTWIRE_KEEPER_SOCKET && existsSync(process.env.DIE_IF_EXISTS)) {
  const dice = createHash("sha256").update(`${process.env.DIE_SEED} ${process.pid}`).digest();
  const fatalStep = STEPS[dice[0] % STEPS.length];
  // The moment before a step and the moment after it each count as one chance to die.
  let left = 1 + (dice[1] % (2 * MAX_COUNT));
  // Seven processes in eight begin to count only once they are ready to serve.
  let counting = dice[2] < 32;
  const pass = () => {
    if (counting && --left === 0 && existsSync(process.env.DIE_IF_EXISTS)) process.kill(process.pid, "SIGKILL");
  };
  const watched = (action) =>
    function (...args) {
      pass();
      const result = action.apply(this, args);
      pass();
      return result;
    };

  const { dlopen } = process;
  process.dlopen = (addon, ...rest) => {
    dlopen.call(process, addon, ...rest);
    if (fatalStep in addon.exports)
      addon.exports = { ...addon.exports, [fatalStep]: watched(addon.exports[fatalStep]) };
  };
  const { stringify } = JSON;
  const stringifyToSave = fatalStep === "save" ? watched(stringify) : stringify;
  JSON.stringify = (value, ...rest) => {
    counting ||= value?.event === "ready";
    return typeof value === "string" && value.startsWith("execution/")
      ? stringifyToSave(value)
      : stringify(value, ...rest);
  };
}
