#include "support/locks.h"

#include <pthread.h>

#include <new>

#include "support/error.h"

namespace opwright {
namespace {

std::recursive_mutex compiler_mutex;
/// Guards the tables that calls read, and is held only briefly, so a call never waits for another's
/// compilation. Variants and executables come and go only under both locks.
std::mutex tables_mutex;

void lock_for_fork() {
  compiler_mutex.lock();
  tables_mutex.lock();
}

void unlock_in_parent() {
  tables_mutex.unlock();
  compiler_mutex.unlock();
}

void unlock_in_child() {
  tables_mutex.unlock();
  new (&compiler_mutex)
      std::recursive_mutex;  // Its owner is known by a thread id that has changed.
}

void register_for_fork() {
  static const int registered = pthread_atfork(lock_for_fork, unlock_in_parent, unlock_in_child);
  expect(registered == 0, "cannot register for fork");
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_compiler() {
  register_for_fork();
  return std::unique_lock(compiler_mutex);
}

std::unique_lock<std::mutex> lock_tables() {
  register_for_fork();
  return std::unique_lock(tables_mutex);
}

}  // namespace opwright
