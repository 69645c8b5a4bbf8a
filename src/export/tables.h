#pragma once

#include <array>
#include <string>
#include <vector>

#include "cpu/llvm/glue.h"
#include "export/interface.h"

/// The structures of `standalone/tables.h`, as words.
namespace opwright {

using Record = std::vector<glue::Word>;

/// `kernels` are symbols, by `runtime::VectorUnit`. The program gives the tables and the checks.
Record code_record(const std::array<std::string, 3>& kernels, const Program& program);

/// Each of `cases` has the address of the forward code, and that of the gradients' or zero.
Record library_record(const Interface& interface, Record selector,
                      const std::vector<Record>& cases);

}  // namespace opwright
