// The launcher: a bundle's bin/guestwire-agent. It has two roles. When started from outside, it executes the keeper.
// The keeper then runs the launcher again for each serving process, and in that role it executes the bundled Node.
//
// The launcher is statically linked, and starts Node through the bundled dynamic loader, so the image needs no shell
// and no libc. The library path is passed as an argument of the loader, because programs would inherit an environment
// variable.
#include <unistd.h>

#include "../keeper/protocol.h"
#include "own-path.h"
#include "shared.h"


#ifdef __x86_64__
#define KEEPER KEEPER_BEFORE_ARCH "x64" KEEPER_AFTER_ARCH
#else
#define KEEPER KEEPER_BEFORE_ARCH "arm64" KEEPER_AFTER_ARCH
#endif

static int become_keeper(int count, char **args) {
  static char keeper[PATH_MAX], launcher[PATH_MAX];
  bool ok = bundle_path(keeper, KEEPER) && bundle_path(launcher, LAUNCHER);
  for (int index = 0; ok && index < count; index++) {
    char name[64];
    snprintf(name, sizeof name, COMMAND_PREFIX "%d", index);
    ok = setenv(name, index == 0 ? launcher : args[index], 1) == 0;
  }
  if (ok) execv(keeper, (char *[]){"guestwire-keeper", NULL});
  fprintf(stderr, "guestwire-agent: cannot run the bundle's " KEEPER ": %m\n");
  return 127;
}

int main(int count, char **args) {
  if (!getenv(SOCKET_VARIABLE)) return become_keeper(count, args);
  static char loader[PATH_MAX], libraries[PATH_MAX], node[PATH_MAX], agent[PATH_MAX];
  // Without "--", Node takes --env-file for itself, even after the script's name.
  char *fixed[] = {loader, "--library-path", libraries, node, "--", agent};
  char **command = calloc(count + sizeof fixed / sizeof *fixed, sizeof *command);
  if (!command || !bundle_path(loader, LOADER) || !bundle_path(libraries, LIBRARIES) ||
      !bundle_path(node, NODE) || !bundle_path(agent, "agent/guestwire-agent.cjs")) {
    perror("guestwire-agent: cannot find the bundle");
    return 127;
  }
  memcpy(command, fixed, sizeof fixed);
  if (count > 1) memcpy(command + sizeof fixed / sizeof *fixed, args + 1, (count - 1) * sizeof *args);

  // These variables are meant for the image's own programs, and would load the image's code into the agent.
  unsetenv("NODE_OPTIONS");
  unsetenv("LD_PRELOAD");
  unsetenv("LD_AUDIT");
  // Node would otherwise read the image's OpenSSL configuration, and refuse to start if that was written for another
  // version of OpenSSL.
  setenv("OPENSSL_CONF", "/dev/null", 1);
  // glibc would otherwise give each of V8's threads its own malloc arena, and those arenas retain 2 MiB of free memory.
  setenv("MALLOC_ARENA_MAX", "1", 1);
  if (access(IMAGE_SETTINGS, F_OK) == 0) setenv("GUESTWIRE_AGENT_CONFIG", IMAGE_SETTINGS, 0);

  execv(loader, command);
  fprintf(stderr, "guestwire-agent: cannot run %s: %m\n", loader);
  return 127;
}
