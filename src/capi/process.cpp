// What belongs to the whole process: versions, threads, counts and the pool.

#include "call/operator.h"
#include "capi/errors.h"
#include "runtime/blocks.h"
#include "runtime/threads.h"

using namespace opwright;
using namespace opwright::capi;

int32_t opwright_abi_version() {
  return OPWRIGHT_ABI_VERSION;
}

const char* opwright_version() {
  return OPWRIGHT_VERSION;
}

opwright_status opwright_thread_count(int32_t* count) {
  return guard([&] { *required(count, "count") = runtime::thread_count(); });
}

opwright_status opwright_set_thread_count(int32_t count) {
  return guard([&] { runtime::set_thread_count(count); });
}

int64_t opwright_compilation_count() {
  return compilation_count();
}

void opwright_empty_pool() {
  runtime::empty_pool();
}
