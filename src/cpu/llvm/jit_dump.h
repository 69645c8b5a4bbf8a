#pragma once

#include <string_view>

#include "cpu/llvm/code_generator.h"

namespace opwright {

/// Whether the environment variable OPWRIGHT_DUMP names a folder.
bool is_dumping();

/// Writes an optimised module to that folder as <process>-<count>-<entry>.ll, and its assembly
/// beside it as .s.
void dump_listings(const CodeGenerator& generator, const llvm::Module& module,
                   std::string_view entry);

/// Adds the functions of an object file, loaded with `entry` at `address`, to /tmp/perf-<pid>.map.
void dump_addresses(std::string_view object, std::string_view entry, const void* address);

}  // namespace opwright
