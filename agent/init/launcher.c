// A bundle's bin/guestwire-agent. It is static, and starts the bundled Node through the bundled loader, so the image
// needs no shell and no libc. The library path is the loader's argument and never a variable that could be inherited.
#include <unistd.h>

#include "own-path.h"

#define IMAGE_CONFIG "/etc/guestwire/agent.json"

int main(int count, char **args) {
  static char loader[PATH_MAX], libraries[PATH_MAX], node[PATH_MAX], agent[PATH_MAX];
  // Without "--", Node takes --env-file for itself, even after the script's name.
  char *fixed[] = {loader, "--library-path", libraries, node, "--", agent};
  char **command = calloc(count + sizeof fixed / sizeof *fixed, sizeof *command);
  // The kernel names a process after the file that it ran, so the loader is stored under the agent's name.
  if (!command || !bundle_path(loader, "libexec/guestwire-agent") || !bundle_path(libraries, "lib") ||
      !bundle_path(node, "libexec/node") || !bundle_path(agent, "agent/guestwire-agent.cjs")) {
    perror("guestwire-agent: cannot find the bundle");
    return 127;
  }
  memcpy(command, fixed, sizeof fixed);
  if (count > 1) memcpy(command + sizeof fixed / sizeof *fixed, args + 1, (count - 1) * sizeof *args);

  // These are meant for the image's own programs, and would load its code into the agent.
  unsetenv("NODE_OPTIONS");
  unsetenv("LD_PRELOAD");
  unsetenv("LD_AUDIT");
  // Node would otherwise read the image's OpenSSL configuration, and refuse to start on one of another version.
  setenv("OPENSSL_CONF", "/dev/null", 1);
  if (access(IMAGE_CONFIG, F_OK) == 0) setenv("GUESTWIRE_AGENT_CONFIG", IMAGE_CONFIG, 0);

  execv(loader, command);
  fprintf(stderr, "guestwire-agent: cannot run %s: %m\n", loader);
  return 127;
}
