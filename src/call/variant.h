#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "call/executable.h"
#include "call/invocation.h"
#include "ir/specialised_program.h"
#include "support/locks.h"

namespace opwright {

/// Elaborates an op, or an op derived from one, for a call.
using Tracer = std::function<Elaboration(Header header, Specialisation& sizes)>;

/// An op elaborated for one key, and for the sizes that meet its conditions.
class Variant {
 public:
  Variant(const Tracer& trace, Header header, std::span<const Scalar> symbols);

  bool serves(std::span<const Scalar> symbols) const { return prepared_.serves(symbols); }
  bool returns_tuple() const { return returns_tuple_; }
  /// What `engine` starts from.
  const Program& program(Engine engine, Device device = Device::Cpu) const;

  const std::vector<CallOperand>& operands() const { return operands_; }

  /// What `make` gave the first time, which lives as long as the variant. One key has one type.
  template <typename Make>
  const auto& memoise(const Words& key, const Make& make) {
    using Value = decltype(make());
    const auto erased = [&] { return std::shared_ptr<const void>(new Value(make())); };
    return *static_cast<const Value*>(find_or_make(key, erased));
  }

 private:
  const void* find_or_make(const Words& key,
                           const std::function<std::shared_ptr<const void>()>& make);

  std::vector<CallOperand> operands_;
  Program elaborated_;
  SpecialisedProgram prepared_;
  /// The prepared program, if `prepare_for_cpu` changes it.
  std::optional<Program> for_cpu_;
  bool returns_tuple_ = false;
  std::map<Words, std::shared_ptr<const void>> memoised_;
};

/// What a call with certain sizes needs.
struct Dispatch {
  std::shared_ptr<Variant> variant;
  /// Of the op's results.
  Shapes shapes;
};

/// An op's variants, and a memory of which one served recent sizes. Past a limit the variant that
/// was used longest ago is dropped, and its machine code is freed once no call holds it.
struct Operator::State {
  const Signature signature;
  const Tracer trace;
  const Lineage lineage;
  /// No other operator of this process has it, or ever will.
  const std::uint64_t serial;

  State(Signature declared, Tracer tracer, Lineage origin = {});

  std::shared_ptr<const Dispatch> find(const Arguments& arguments, const Invocation& invocation);

 private:
  struct Kept {
    std::shared_ptr<Variant> variant;
    std::int64_t last_search = 0;
  };

  /// These two need `lock_tables`.
  std::shared_ptr<Variant> search(const Invocation& invocation);
  std::shared_ptr<Variant> evict();
  std::shared_ptr<Variant> add(const Arguments& arguments, const Invocation& invocation);

  std::multimap<Words, Kept> variants_;
  std::int64_t searches_ = 0;
  std::map<Words, std::shared_ptr<const Dispatch>> recent_;
};

}  // namespace opwright
