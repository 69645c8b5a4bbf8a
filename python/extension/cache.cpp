#include "cache.h"

#include <nanobind/stl/string_view.h>

#include <optional>
#include <string_view>

#include "cache/build_id.h"
#include "cache/disk_cache.h"
#include "cpu/llvm/digest.h"

namespace opwright::python {
namespace {

std::optional<DiskCache> cache_of_this_build() {
  return build_id().empty() ? std::nullopt : DiskCache::from_environment();
}

/// Whether some process of this build left the fact in the kernel cache.
bool is_remembered(std::string_view fact) {
  const std::optional<DiskCache> cache = cache_of_this_build();
  return cache && cache->read(digest_of({build_id(), fact})) == fact;
}

void remember(std::string_view fact) {
  if (const auto cache = cache_of_this_build()) cache->write(digest_of({build_id(), fact}), fact);
}

}  // namespace

void define_cache(nanobind::module_& module) {
  module.def("is_remembered", is_remembered);
  module.def("remember", remember);
}

}  // namespace opwright::python
