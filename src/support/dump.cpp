#include "support/dump.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "support/error.h"

namespace opwright {
namespace {

std::filesystem::path dump_folder() {
  const char* setting = std::getenv("OPWRIGHT_DUMP");
  return setting == nullptr ? "" : setting;
}

}  // namespace

bool is_dumping() {
  return !dump_folder().empty();
}

void dump(std::string_view name, std::string_view text) {
  static std::atomic<int> count = 0;
  std::error_code reported_below;
  std::filesystem::create_directories(dump_folder(), reported_below);
  const auto path = dump_folder() / fmt::format("{}-{:04}-{}", getpid(), count++, name);
  if (!(std::ofstream(path) << text).flush()) {
    throw Error(ErrorKind::Value,
                fmt::format("OPWRIGHT_DUMP is set, but {} cannot be written", path.string()));
  }
}

}  // namespace opwright
