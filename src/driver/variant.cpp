#include "driver/variant.h"

#include <pthread.h>

#include <algorithm>
#include <new>

#include "driver/pipeline.h"
#include "ir/evaluate.h"

namespace opwright {
namespace {

constexpr std::size_t kMostRecentSizes = 256;
constexpr std::size_t kMostShortcuts = 256;

std::recursive_mutex compiler_mutex;
/// Guards the tables that calls read, and is held only briefly, so a call never waits for another's
/// compilation. Variants and executables are added only under both locks.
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
  prepared_ = prepare(elaborated_, sizes);
  conditions_ = sizes.conditions();
}

bool Variant::serves(std::span<const Scalar> symbols) const {
  ExprMap<Scalar> known = bind_symbols(prepared_.symbols, symbols);
  return std::ranges::all_of(
      conditions_, [&](const Expr& condition) { return evaluate(condition, known).integer != 0; });
}

const Program& Variant::program(Engine engine) const {
  return engine == Engine::Interpreter ? elaborated_ : prepared_;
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

std::shared_ptr<const Dispatch> Dispatcher::find(const Arguments& arguments,
                                                 const Invocation& invocation) {
  Words exact;
  exact.reserve(invocation.key.size() + invocation.symbols.size());
  exact = invocation.key;
  for (const Scalar& symbol : invocation.symbols) exact.push_back(word_of(symbol));

  std::shared_ptr<Variant> variant;
  const auto search = [&] {
    const auto [first, last] = variants_.equal_range(invocation.key);
    const auto found = std::find_if(
        first, last, [&](const auto& entry) { return entry.second->serves(invocation.symbols); });
    if (found != last) variant = found->second;
    return found != last;
  };
  std::unique_lock tables(tables_mutex);
  if (const auto found = recent_.find(exact); found != recent_.end()) return found->second;
  if (!search()) {
    tables.unlock();
    const auto compiling = lock_compiler();
    const bool is_new = !search();
    if (is_new)
      variant = std::make_shared<Variant>(trace_, declare_call(signature_, arguments, invocation),
                                          invocation.symbols);
    tables.lock();
    if (is_new) variants_.emplace(invocation.key, variant);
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
