#ifndef GUESTWIRE_THREAD_H
#define GUESTWIRE_THREAD_H

#include <pthread.h>
#include <signal.h>

// Starts a detached thread with every signal blocked, so that signals are delivered to Node's threads. Returns an
// errno, or 0.
static inline int thread_start(void *(*work)(void *), size_t stack_bytes) {
  sigset_t all, before;
  pthread_attr_t attributes;
  pthread_t thread;
  sigfillset(&all);
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(&thread, &attributes, work, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return error;
}

#endif
