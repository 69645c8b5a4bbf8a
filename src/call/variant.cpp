#include "call/variant.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "cache/cached_passes.h"
#include "compile/pipeline.h"

namespace opwright {
namespace {

constexpr std::size_t kMostVariants = 256;
constexpr std::size_t kMostRecentSizes = 256;

std::atomic<std::uint64_t> operators = 0;

}  // namespace

Variant::Variant(const Tracer& trace, Header header, std::span<const Scalar> symbols)
    : operands_(operands_of(header)) {
  Specialisation sizes(header.program.symbols, symbols);
  Elaboration elaboration = trace(std::move(header), sizes);
  elaborated_ = std::move(elaboration.program);
  returns_tuple_ = elaboration.returns_tuple;
  prepared_ = prepare_cached(elaborated_, sizes, symbols);
  for_cpu_ = prepare_for_cpu(prepared_.program);
}

const Program& Variant::program(Engine engine, Device device) const {
  if (engine == Engine::Interpreter) return elaborated_;
  return device == Device::Cpu && for_cpu_ ? *for_cpu_ : prepared_.program;
}

const void* Variant::find_or_make(const Words& key,
                                  const std::function<std::shared_ptr<const void>()>& make) {
  const auto find = [&] {
    const auto reading = lock_tables();
    const auto found = memoised_.find(key);
    return found == memoised_.end() ? nullptr : found->second.get();
  };
  if (const void* known = find()) return known;
  const CompileLock compiling(this, key);
  if (const void* known = find()) return known;
  std::shared_ptr<const void> made = make();
  const auto writing = lock_tables();
  return memoised_.emplace(key, std::move(made)).first->second.get();
}

Operator::State::State(Signature declared, Tracer tracer, Lineage origin)
    : signature(std::move(declared)),
      trace(std::move(tracer)),
      lineage(std::move(origin)),
      serial(++operators) {}

std::shared_ptr<Variant> Operator::State::search(const Invocation& invocation) {
  const auto [first, last] = variants_.equal_range(invocation.key);
  for (auto& [key, kept] : std::ranges::subrange(first, last)) {
    if (!kept.variant->serves(invocation.symbols)) continue;
    kept.last_search = ++searches_;
    return kept.variant;
  }
  return nullptr;
}

std::shared_ptr<Variant> Operator::State::evict() {
  const auto oldest = std::ranges::min_element(
      variants_, {}, [](const auto& entry) { return entry.second.last_search; });
  // This also makes the variants in use be searched for again.
  recent_.clear();
  return variants_.extract(oldest).mapped().variant;
}

std::shared_ptr<Variant> Operator::State::add(const Arguments& arguments,
                                              const Invocation& invocation) {
  const CompileLock compiling(this, invocation.key);
  // Outlives the tables' lock, as freeing machine code takes a while.
  std::shared_ptr<Variant> evicted;
  auto tables = lock_tables();
  if (std::shared_ptr<Variant> made_meanwhile = search(invocation)) return made_meanwhile;
  tables.unlock();
  auto variant = std::make_shared<Variant>(trace, declare_call(signature, arguments, invocation),
                                           invocation.symbols);
  tables.lock();
  if (variants_.size() >= kMostVariants) evicted = evict();
  variants_.emplace(invocation.key, Kept{variant, ++searches_});
  return variant;
}

std::shared_ptr<const Dispatch> Operator::State::find(const Arguments& arguments,
                                                      const Invocation& invocation) {
  Words exact;
  exact.reserve(invocation.key.size() + invocation.symbols.size());
  exact = invocation.key;
  for (const Scalar& symbol : invocation.symbols) exact.push_back(word_of(symbol));

  auto tables = lock_tables();
  if (const auto found = recent_.find(exact); found != recent_.end()) return found->second;
  std::shared_ptr<Variant> variant = search(invocation);
  if (!variant) {
    tables.unlock();
    variant = add(arguments, invocation);
    tables.lock();
  }
  if (recent_.size() >= kMostRecentSizes) recent_.clear();
  const Program& program = variant->program(Engine::Compiled);
  return recent_[std::move(exact)] = std::make_shared<const Dispatch>(
             Dispatch{variant, shapes_of(program, program.results, invocation.symbols)});
}

}  // namespace opwright
