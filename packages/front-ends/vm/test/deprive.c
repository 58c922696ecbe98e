// `deprive PID` lets that process open no more descriptors, prints a line, and undoes it at the end of its input.
#define _GNU_SOURCE 1
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

int main(int count, char **arguments) {
  struct rlimit before, lowered;
  int pid = count == 2 ? atoi(arguments[1]) : 0;
  // Waits for the first byte of input, by which the test says that the agent has closed the descriptors that it needed
  // to start this program.
  if (pid <= 0 || getchar() == EOF || prlimit(pid, RLIMIT_NOFILE, NULL, &before) < 0) return 1;
  lowered = before;
  for (lowered.rlim_cur = 0;; lowered.rlim_cur++) {
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%lu", pid, (unsigned long)lowered.rlim_cur);
    if (lstat(path, &status) < 0) break;
  }
  if (prlimit(pid, RLIMIT_NOFILE, &lowered, NULL) < 0) return 1;
  puts("deprived");
  fflush(stdout);
  while (getchar() != EOF) continue;
  return prlimit(pid, RLIMIT_NOFILE, &before, NULL) < 0;
}
