#pragma once

#include <map>
#include <string>
#include <string_view>

#include "cpu/llvm/targets.h"
#include "cpu/loops/statement.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace opwright {

constexpr std::string_view kKernelEntry = "kernel";

/// Object files for one processor, each by a digest of the IR that it was made from.
using KnownObjects = std::map<std::string, std::string>;

/// An ELF object file, whose one global symbol is `kKernelEntry`: a `runtime::Kernel`. It is taken
/// from `known` if it is there, and otherwise added.
std::string compile(const loops::Kernel& kernel, const Processor& processor,
                    KnownObjects* known = nullptr);

/// The object file of a module, which is then fit for nothing else. Any number of threads may
/// compile at once.
///
/// The module needs no triple, data layout or target attributes. It is only tidied: vectorising and
/// unrolling are left to whoever built it. One that is malformed is an internal error. If the
/// environment variable OPWRIGHT_DUMP names a folder, its IR and assembly go there under `name`.
std::string compile(llvm::Module& module, const Processor& processor, std::string_view name);

}  // namespace opwright
