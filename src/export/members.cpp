#include "export/members.h"

#include <fmt/core.h>

#include <algorithm>

#include "autodiff/reverse_mode.h"
#include "call/derivations.h"
#include "compile/back_end.h"
#include "compile/pipeline.h"
#include "cpu/llvm/archive.h"
#include "cpu/llvm/compile.h"
#include "cpu/llvm/digest.h"
#include "export/embedded_runtime.h"
#include "export/selector.h"
#include "export/tables.h"
#include "ir/verifier.h"

namespace opwright {
namespace {

using runtime::VectorUnit;

constexpr std::size_t kHashDigits = 12;
/// A kernel for other sizes than the examples' gets no second version if its first has more bytes.
constexpr std::size_t kLargestRepeated = 20'000;

/// What to compile for one vector unit. It serves the wider ones too, until the next entry.
struct Version {
  VectorUnit unit;
  bool is_scalar = false;
};

/// Every version of every class would take megabytes, and scalar code is several times smaller.
std::vector<Version> versions_for(Role role, Architecture architecture) {
  if (role == Role::EmptyOrEnormous) return {{VectorUnit::Baseline, true}};
  if (architecture == Architecture::AArch64) return {{VectorUnit::Baseline}};
  if (role == Role::General) return {{VectorUnit::Baseline, true}, {VectorUnit::Avx2}};
  return {{VectorUnit::Baseline}, {VectorUnit::Avx2}, {VectorUnit::Avx512}};
}

class Members {
 public:
  Members(std::string name, Architecture architecture)
      : name_(std::move(name)),
        architecture_(architecture),
        runtime_(members_of(embedded_runtime(architecture))) {
    const std::string hash = digest_of({embedded_runtime(architecture)}).substr(0, kHashDigits);
    for (const ArchiveMember& part : runtime_) {
      for (const std::string& symbol : symbols_of(part.object).defined)
        renaming_[symbol] = fmt::format("{}.{}", symbol, hash);
    }
  }

  Record add_code(Program program, Role role) {
    verify(program);
    program = optimise(std::move(program));
    std::array<std::string, 3> kernels;
    for (const auto& [unit, is_scalar] : versions_for(role, architecture_)) {
      const Processor processor = portable_processor(architecture_, unit);
      Target target = target_of(processor);
      if (is_scalar) target.vector_bytes = 0;
      const std::string object = object_of(program, processor, target);
      std::fill(kernels.begin() + static_cast<int>(unit), kernels.end(), add_kernel(object));
      if (role != Role::Example && object.size() > kLargestRepeated) break;
    }
    return code_record(kernels, program);
  }

  Record add_selector(const Selector& selector) {
    std::array<std::string, 3> kernels;
    kernels.fill(add_kernel(compile(selector.kernel, baseline())));
    return code_record(kernels, {.checks = selector.failures});
  }

  std::string finish(const std::vector<CFunction>& functions, const Record& library) {
    std::vector<glue::Entry> entries;
    for (const CFunction& function : functions) {
      glue::Entry& entry =
          entries.emplace_back(glue::Entry{fmt::format("{}_{}", name_, function.suffix),
                                           renaming_.at("ow_exported_" + function.suffix)});
      for (const std::vector<CParameter>& group : function.parameters) {
        for (const CParameter& parameter : group) entry.is_double.push_back(parameter.is_double);
      }
    }
    members_.push_back({"entries.o", glue::object_of(library, entries, baseline())});
    add_runtime();
    return archive_of(members_);
  }

 private:
  Processor baseline() const { return portable_processor(architecture_, VectorUnit::Baseline); }

  /// Gives its symbol.
  std::string add_kernel(std::string_view object) {
    Renaming renaming = renaming_;
    const std::string symbol = fmt::format("{}.kernel{}", name_, members_.size());
    renaming[std::string(kKernelEntry)] = symbol;
    members_.push_back(
        {fmt::format("kernel{}.o", members_.size()), hide_symbols(object, renaming)});
    return symbol;
  }

  /// Adds the parts of the runtime that the members need, and those that these need.
  void add_runtime() {
    for (ArchiveMember& part : runtime_) part.object = hide_symbols(part.object, renaming_);
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const std::vector<std::string> needed = symbols_of(members_[i].object).undefined;
      std::erase_if(runtime_, [&](const ArchiveMember& part) {
        const std::vector<std::string> defined = symbols_of(part.object).defined;
        if (std::ranges::find_first_of(defined, needed) == defined.end()) return false;
        members_.push_back(part);
        return true;
      });
    }
  }

  std::string name_;
  Architecture architecture_;
  std::vector<ArchiveMember> runtime_;
  Renaming renaming_;
  std::vector<ArchiveMember> members_;
};

/// The backward pass that takes a row-major cotangent for each float result, and no residuals.
Program gradients_of(Program program, std::span<const CallOperand> operands,
                     const Derivation& step) {
  const std::vector<TensorId> sources = sources_of(program, operands, step);
  const ReverseMode mode(std::move(program), sources);
  return mode.fused(mode.all_cotangents());
}

}  // namespace

std::string build_archive(const Interface& interface, const Coverage& coverage,
                          std::span<const CallOperand> operands, Architecture architecture) {
  Members members(interface.name, architecture);
  const Derivation step{.operands = interface.sources};
  std::vector<Record> cases;
  for (const Path& path : coverage.paths) {
    for (const auto& [prepared, role, typical] : path.classes) {
      const Program program = prepare_for_cpu(prepared.program).value_or(prepared.program);
      Record& both = cases.emplace_back(2, std::int64_t{0});
      both[0] = members.add_code(with_size_classes(program, typical), role);
      if (!step.operands.empty())
        both[1] = members.add_code(
            with_size_classes(gradients_of(program, operands, step), typical), role);
    }
  }
  const std::vector<Symbol>& symbols = coverage.paths[0].classes[0].prepared.program.symbols;
  const Record selector = members.add_selector(selector_of(coverage, symbols, interface));
  return members.finish(functions_of(interface), library_record(interface, selector, cases));
}

}  // namespace opwright
