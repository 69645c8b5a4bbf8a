#include "call/variant.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "cache/cached_passes.h"
#include "call/halves.h"

namespace opwright {
namespace {

constexpr std::size_t kMostVariants = 256;
constexpr std::size_t kMostRecentSizes = 256;

}  // namespace

Variant::Variant(const Tracer& trace, Header header, std::span<const Scalar> symbols) {
  Specialisation sizes(header.program.symbols, symbols);
  Elaboration elaboration = trace(std::move(header), sizes);
  elaborated_ = std::move(elaboration.program);
  returns_tuple_ = elaboration.returns_tuple;
  prepared_ = prepare_cached(elaborated_, sizes, symbols);
}

const Program& Variant::program(Engine engine) const {
  return engine == Engine::Interpreter ? elaborated_ : prepared_.program;
}

const Executable& Variant::executable(Words key, Engine engine,
                                      const std::function<Program()>& derive) {
  key.push_back(static_cast<std::int64_t>(engine));
  {
    const auto reading = lock_tables();
    if (const auto found = executables_.find(key); found != executables_.end())
      return found->second;
  }
  const auto compiling = lock_compiler();
  if (const auto found = executables_.find(key); found != executables_.end()) return found->second;
  std::map<Words, Executable> made;
  made.try_emplace(key, derive(), engine);
  const auto writing = lock_tables();
  return executables_.insert(made.extract(key)).position->second;
}

const Halves& Variant::halves(const std::vector<TensorId>& sources, Engine engine) {
  Words key(sources.begin(), sources.end());
  key.push_back(static_cast<std::int64_t>(engine));
  {
    const auto reading = lock_tables();
    if (const auto found = halves_.find(key); found != halves_.end()) return *found->second;
  }
  const auto compiling = lock_compiler();
  auto made = std::make_shared<const Halves>(program(engine), sources);
  const auto writing = lock_tables();
  return *halves_.try_emplace(std::move(key), std::move(made)).first->second;
}

std::shared_ptr<Variant> Dispatcher::search(const Invocation& invocation) {
  const auto [first, last] = variants_.equal_range(invocation.key);
  for (auto& [key, kept] : std::ranges::subrange(first, last)) {
    if (!kept.variant->serves(invocation.symbols)) continue;
    kept.last_search = ++searches_;
    return kept.variant;
  }
  return nullptr;
}

std::shared_ptr<Variant> Dispatcher::evict() {
  const auto oldest = std::ranges::min_element(
      variants_, {}, [](const auto& entry) { return entry.second.last_search; });
  // This also makes the variants in use be searched for again.
  recent_.clear();
  return variants_.extract(oldest).mapped().variant;
}

std::shared_ptr<const Dispatch> Dispatcher::find(const Arguments& arguments,
                                                 const Invocation& invocation) {
  Words exact;
  exact.reserve(invocation.key.size() + invocation.symbols.size());
  exact = invocation.key;
  for (const Scalar& symbol : invocation.symbols) exact.push_back(word_of(symbol));

  // Outlives the lock, as freeing machine code takes a while.
  std::shared_ptr<Variant> evicted;
  auto tables = lock_tables();
  if (const auto found = recent_.find(exact); found != recent_.end()) return found->second;
  std::shared_ptr<Variant> variant = search(invocation);
  if (!variant) {
    tables.unlock();
    const auto compiling = lock_compiler();
    tables.lock();
    variant = search(invocation);
    if (!variant) {
      tables.unlock();
      variant = std::make_shared<Variant>(trace_, declare_call(signature_, arguments, invocation),
                                          invocation.symbols);
      tables.lock();
      if (variants_.size() >= kMostVariants) evicted = evict();
      variants_.emplace(invocation.key, Kept{variant, ++searches_});
    }
  }
  if (recent_.size() >= kMostRecentSizes) recent_.clear();
  const Program& program = variant->program(Engine::Compiled);
  return recent_[std::move(exact)] = std::make_shared<const Dispatch>(
             Dispatch{variant, shapes_of(program, program.results, invocation.symbols)});
}

Operator::State::State(Signature signature, Tracer trace, Lineage origin)
    : Dispatcher(std::move(signature), std::move(trace)), lineage(std::move(origin)) {
  static std::atomic<std::uint64_t> count = 0;
  serial = ++count;
}

}  // namespace opwright
