// What a library's functions call, each with the library's tables and its own arguments as words.

#include <bit>
#include <new>
#include <string>

#include "call.h"
#include "messages.h"
#include "runtime/threads.h"

namespace opwright::standalone {
namespace {

thread_local std::string message;
thread_local const char* last_error = "";

template <typename Body>
std::int64_t status_of(const Body& body) noexcept {
  try {
    body();
    return static_cast<std::int64_t>(Status::Ok);
  } catch (Refusal& refusal) {
    message = std::move(refusal.message);
    last_error = message.c_str();
    return static_cast<std::int64_t>(refusal.status);
  } catch (const std::bad_alloc&) {
    last_error = "there is not enough memory for the op's temporaries";
    return static_cast<std::int64_t>(Status::MemoryError);
  }
}

}  // namespace

extern "C" {

std::int64_t ow_exported_shapes(const Library* library, const std::int64_t* arguments) {
  return status_of([&] { ExportedCall(*library, arguments, false).give_shapes(); });
}

std::int64_t ow_exported_forward(const Library* library, const std::int64_t* arguments) {
  return status_of([&] { ExportedCall(*library, arguments, true).run_forward(); });
}

std::int64_t ow_exported_gradients(const Library* library, const std::int64_t* arguments) {
  return status_of([&] { ExportedCall(*library, arguments, true).run_gradients(); });
}

std::int64_t ow_exported_error(const Library* /*library*/, const std::int64_t* /*arguments*/) {
  return std::bit_cast<std::int64_t>(last_error);
}

std::int64_t ow_exported_set_num_threads(const Library* /*library*/,
                                         const std::int64_t* arguments) {
  return status_of([&] {
    if (runtime::try_set_thread_count(arguments[0])) return;
    throw Refusal{Status::ValueError, "the number of threads must be from 1 to " +
                                          std::to_string(runtime::kMostThreads) + ", not " +
                                          std::to_string(arguments[0])};
  });
}

}  // extern "C"

}  // namespace opwright::standalone
