// Sets the guest's host name and provides /etc/hosts. A container image has neither /etc/hostname nor /etc/hosts,
// because the container runtime supplies them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "init.h"

// What the kernel calls a machine that nobody has named.
#define UNNAMED "(none)"
#define BLANKS " \t\r\n"

void set_hostname(bool is_init) {
  struct utsname system;
  uname(&system);
  bool unnamed = !*system.nodename || strcmp(system.nodename, UNNAMED) == 0;
  if (!is_init && !unnamed) return;
  char name[65] = "localhost";
  FILE *file = fopen("/etc/hostname", "re");
  bool found = file && fscanf(file, " %64[^#" BLANKS "]", name) == 1;
  if (file) fclose(file);
  if ((found || unnamed) && sethostname(name, strlen(name)) < 0) say("cannot set the host name: %m");
}

// A line of /etc/hosts is an address followed by its names, up to a "#". This function modifies `line`.
static bool has_name(char *line, const char *name) {
  char *rest;
  line[strcspn(line, "#")] = '\0';
  if (!strtok_r(line, BLANKS, &rest)) return false;
  for (char *word; (word = strtok_r(NULL, BLANKS, &rest));) {
    if (strcasecmp(word, name) == 0) return true;
  }
  return false;
}

// Returns whether /etc/hosts gives `name` an address. Unless `copy` is NULL, the file's lines are also written there.
static bool hosts_has(const char *name, FILE *copy) {
  FILE *hosts = fopen("/etc/hosts", "re");
  if (!hosts) return false;
  char *line = NULL;
  size_t capacity = 0;
  bool found = false;
  while (getline(&line, &capacity, hosts) > 0) {
    if (copy) fprintf(copy, "%.*s\n", (int)strcspn(line, "\n"), line);
    found |= has_name(line, name);
  }
  free(line);
  fclose(hosts);
  return found;
}

void provide_hosts(void) {
  // A file that lists localhost was written for a real machine, and may leave the host name to DNS on purpose.
  if (hosts_has("localhost", NULL)) return;
  struct utsname system;
  uname(&system);
  char *content;
  size_t length;
  FILE *draft = open_memstream(&content, &length);
  if (!draft) return;
  bool has_own_name = hosts_has(system.nodename, draft) || strcmp(system.nodename, "localhost") == 0;
  fputs("127.0.0.1 localhost\n::1 localhost\n", draft);
  if (!has_own_name) fprintf(draft, "127.0.1.1 %s\n", system.nodename);
  if (fclose(draft) == 0) replace_etc_file("hosts", content);
  free(content);
}
