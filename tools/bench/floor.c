// The least that each piece of work can cost, and the programs that make and check the benchmark's bytes.
//
//   floor time COUNT PROGRAM ARG...     runs it COUNT times, and prints each time in milliseconds
//   floor serve SOCKET PROGRAM ARG...   runs it for each byte that a caller sends, and answers with a byte
//   floor relay SOCKET PROGRAM ARG...   runs it for each connection, and copies between that and its pipes
//   floor inetd PROGRAM ARG...          prints a loopback TCP port, and runs it on each connection to that
//   floor lines COUNT                   prints numbered lines, with one write for each
//   floor check FILE                    prints the size of its input, which must be FILE over and over
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char buffer[256 * 1024];

static long checked(const char *what, long result) {
  if (result < 0) err(1, "%s", what);
  return result;
}

static pid_t start(char **argv, const posix_spawn_file_actions_t *actions) {
  pid_t pid;
  int error = posix_spawnp(&pid, argv[0], actions, NULL, argv, environ);
  if (error) errx(1, "%s: %s", argv[0], strerror(error));
  return pid;
}

static void finish(pid_t pid) {
  int status;
  checked("waitpid", waitpid(pid, &status, 0));
  if (status != 0) errx(1, "the program ended with wait status %d", status);
}

static void write_all(int fd, const char *bytes, long count) {
  for (long done = 0; done < count;) done += checked("write", write(fd, bytes + done, count - done));
}

static void copy(int from, int to) {
  for (long count; (count = checked("read", read(from, buffer, sizeof buffer)));) write_all(to, buffer, count);
}

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void time_runs(long count, char **argv) {
  while (count-- > 0) {
    double began = now_ms();
    finish(start(argv, NULL));
    printf("%f\n", now_ms() - began);
  }
}

static void serve(int connection, char **argv) {
  while (checked("read", read(connection, buffer, 1))) {
    finish(start(argv, NULL));
    write_all(connection, buffer, 1);
  }
}

static void relay(int connection, char **argv) {
  int in[2], out[2];
  checked("pipe", pipe2(in, O_CLOEXEC));
  checked("pipe", pipe2(out, O_CLOEXEC));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in[0], 0);
  posix_spawn_file_actions_adddup2(&actions, out[1], 1);
  pid_t program = start(argv, &actions);
  posix_spawn_file_actions_destroy(&actions);
  close(in[0]);
  close(out[1]);
  pid_t feeder = checked("fork", fork());
  if (feeder == 0) {
    copy(connection, in[1]);
    _exit(0);
  }
  close(in[1]);
  copy(out[0], connection);
  close(out[0]);
  finish(program);
  finish(feeder);
}

static void hand_over(int connection, char **argv) {
  checked("setsockopt", setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, connection, 0);
  posix_spawn_file_actions_adddup2(&actions, connection, 1);
  finish(start(argv, &actions));
  posix_spawn_file_actions_destroy(&actions);
}

static void accept_forever(int listener, void (*handle)(int, char **), char **argv) {
  for (;;) {
    int connection = checked("accept", accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    handle(connection, argv);
    close(connection);
  }
}

static void listen_on_loopback(char **argv) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int listener = checked("socket", socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  checked("bind", bind(listener, (struct sockaddr *)&address, sizeof address));
  checked("listen", listen(listener, 1));
  checked("getsockname", getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
  write_all(1, buffer, sprintf(buffer, "%d\n", ntohs(address.sin_port)));
  accept_forever(listener, hand_over, argv);
}

static void listen_on(const char *path, void (*handle)(int, char **), char **argv) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (strlen(path) >= sizeof address.sun_path) errx(1, "%s is too long for a socket", path);
  strcpy(address.sun_path, path);
  int listener = checked("socket", socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  checked("bind", bind(listener, (struct sockaddr *)&address, sizeof address));
  checked("listen", listen(listener, 1));
  write_all(1, "ready\n", 6);
  accept_forever(listener, handle, argv);
}

static void print_lines(long count) {
  for (long line = 0; line < count; line++) write_all(1, buffer, sprintf(buffer, "line %ld\n", line));
}

static void check_input(const char *path) {
  int fd = checked(path, open(path, O_RDONLY));
  long size = checked("lseek", lseek(fd, 0, SEEK_END)), total = 0;
  const char *block = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
  if (block == MAP_FAILED) err(1, "mmap");
  for (long count = 1; count > 0; total += count) {
    size_t left = size - total % size;
    count = checked("read", read(0, buffer, left < sizeof buffer ? left : sizeof buffer));
    if (memcmp(buffer, block + total % size, count) != 0) errx(1, "the input is wrong after %ld bytes", total);
  }
  printf("%ld\n", total);
}

int main(int count, char **args) {
  const char *mode = count > 2 ? args[1] : "";
  if (count > 3 && strcmp(mode, "time") == 0) time_runs(atol(args[2]), args + 3);
  else if (count > 3 && strcmp(mode, "serve") == 0) listen_on(args[2], serve, args + 3);
  else if (count > 3 && strcmp(mode, "relay") == 0) listen_on(args[2], relay, args + 3);
  else if (strcmp(mode, "inetd") == 0) listen_on_loopback(args + 2);
  else if (strcmp(mode, "lines") == 0) print_lines(atol(args[2]));
  else if (strcmp(mode, "check") == 0) check_input(args[2]);
  else errx(2, "usage: see the top of floor.c");
}
