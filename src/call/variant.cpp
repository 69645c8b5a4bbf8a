#include "call/variant.h"

#include <pthread.h>

#include <algorithm>
#include <new>
#include <ranges>

#include "cache/cached_passes.h"
#include "call/halves.h"

namespace opwright {
namespace {

constexpr std::size_t kMostVariants = 256;
constexpr std::size_t kMostRecentSizes = 256;
constexpr std::size_t kMostShortcuts = 256;

std::recursive_mutex compiler_mutex;
/// Guards the tables that calls read, and is held only briefly, so a call never waits for another's
/// compilation. Variants and executables come and go only under both locks.
std::mutex tables_mutex;

void lock_for_fork() {
  compiler_mutex.lock();
  tables_mutex.lock();
}

void unlock_in_parent() {
  tables_mutex.unlock();
  compiler_mutex.unlock();
}

void unlock_in_child() {
  tables_mutex.unlock();
  new (&compiler_mutex)
      std::recursive_mutex;  // Its owner is known by a thread id that has changed.
}

void register_for_fork() {
  static const int registered = pthread_atfork(lock_for_fork, unlock_in_parent, unlock_in_child);
  expect(registered == 0, "cannot register for fork");
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_compiler() {
  register_for_fork();
  return std::unique_lock(compiler_mutex);
}

std::unique_lock<std::mutex> lock_tables() {
  register_for_fork();
  return std::unique_lock(tables_mutex);
}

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
    const std::lock_guard reading(tables_mutex);
    if (const auto found = executables_.find(key); found != executables_.end())
      return found->second;
  }
  const auto compiling = lock_compiler();
  if (const auto found = executables_.find(key); found != executables_.end()) return found->second;
  std::map<Words, Executable> made;
  made.try_emplace(key, derive(), engine);
  const std::lock_guard writing(tables_mutex);
  return executables_.insert(made.extract(key)).position->second;
}

const Halves& Variant::halves(const std::vector<TensorId>& sources, Engine engine) {
  Words key(sources.begin(), sources.end());
  key.push_back(static_cast<std::int64_t>(engine));
  {
    const std::lock_guard reading(tables_mutex);
    if (const auto found = halves_.find(key); found != halves_.end()) return *found->second;
  }
  const auto compiling = lock_compiler();
  auto made = std::make_shared<const Halves>(program(engine), sources);
  const std::lock_guard writing(tables_mutex);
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

Shortcuts::Target Shortcuts::find(const std::string& key,
                                  const std::function<Target()>& make) const {
  auto tables = lock_tables();
  if (const auto found = targets_.find(key); found != targets_.end()) {
    if (Target target = found->second.lock()) return target;
  }
  tables.unlock();
  Target target = make();
  tables.lock();
  if (targets_.size() >= kMostShortcuts) targets_.clear();
  targets_[key] = target;
  return target;
}

}  // namespace opwright
