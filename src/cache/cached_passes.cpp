#include "cache/cached_passes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>

#include "analysis/estimate.h"
#include "cache/build_id.h"
#include "cache/disk_cache.h"
#include "compile/back_end.h"
#include "compile/pipeline.h"
#include "cpu/llvm/digest.h"
#include "cpu/llvm/targets.h"
#include "ir/encoding.h"
#include "support/dump.h"

namespace opwright {
namespace {

/// How many classes of sizes have their prepared forms kept, for one elaborated program.
constexpr int kMostPreparations = 16;

/// The entries that are made from one program.
class Entries {
 public:
  static std::optional<Entries> of(const SpecialisedProgram& input) {
    if (input.program.sites || is_dumping() || has_random_estimates() || build_id().empty())
      return std::nullopt;
    const std::optional<DiskCache> cache = DiskCache::from_environment();
    return cache ? std::optional(Entries(*cache, input)) : std::nullopt;
  }

  std::optional<std::string> read(std::string_view name) const { return cache_.read(key(name)); }
  void write(std::string_view name, std::string_view bytes) const {
    cache_.write(key(name), bytes);
  }

  SpecialisedProgram decoded(std::string_view bytes) const { return decode(bytes, glossary_); }
  std::string encoded(const SpecialisedProgram& output) const {
    Glossary glossary = glossary_;
    return encode(output, glossary);
  }

 private:
  Entries(DiskCache cache, const SpecialisedProgram& input)
      : cache_(std::move(cache)),
        input_(digest_of({build_id(), identify(host_processor()), encode(input, glossary_)})) {}

  std::string key(std::string_view name) const { return digest_of({input_, name}); }

  DiskCache cache_;
  Glossary glossary_;
  std::string input_;
};

}  // namespace

SpecialisedProgram prepare_cached(const Program& program, Specialisation& sizes,
                                  std::span<const Scalar> symbols) {
  const std::optional<Entries> entries = Entries::of({program, sizes.conditions()});
  std::string vacancy;
  for (int slot = 0; entries && vacancy.empty() && slot < kMostPreparations; ++slot) {
    const std::string name = "prepared " + std::to_string(slot);
    if (const std::optional<std::string> bytes = entries->read(name)) {
      SpecialisedProgram prepared = entries->decoded(*bytes);
      if (prepared.serves(symbols)) return prepared;
    } else {
      vacancy = name;
    }
  }
  SpecialisedProgram prepared{prepare(program, sizes), sizes.conditions()};
  if (!vacancy.empty()) entries->write(vacancy, entries->encoded(prepared));
  return prepared;
}

// An entry is the length of the encoded program, a line break, that program and the object file.
CompiledProgram compile_cached(const Program& program, const SizeClasses& classes,
                               KnownObjects& known) {
  const std::string name = fmt::format("kernel {}", fmt::join(classes, " "));
  const std::optional<Entries> entries = Entries::of({program});
  if (const auto bytes = entries ? entries->read(name) : std::nullopt) {
    const std::string_view rest = std::string_view(*bytes).substr(bytes->find('\n') + 1);
    const std::size_t length = std::stoull(*bytes);
    return {entries->decoded(rest.substr(0, length)).program, std::string(rest.substr(length))};
  }
  CompiledProgram compiled{optimise(with_size_classes(program, classes))};
  compiled.object = object_of(compiled.program, host_processor(), host_target(), &known);
  if (entries) {
    const std::string encoded = entries->encoded({compiled.program});
    entries->write(name, std::to_string(encoded.size()) + '\n' + encoded + compiled.object);
  }
  return compiled;
}

}  // namespace opwright
