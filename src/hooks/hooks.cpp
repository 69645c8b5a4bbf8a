#include "hooks/hooks.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <random>
#include <utility>

#include "arrays/views.h"
#include "ir/sites.h"
#include "support/lists.h"
#include "support/locks.h"

namespace opwright {

struct Hooks::State {
  std::vector<std::shared_ptr<const Hook>> hooks;
  Interest interest;
  std::string token;
};

namespace {

/// Never destroyed, as a host's threads may run kernels while the process exits.
auto& states_by_token() {
  static auto* const table =
      new std::map<std::string, std::weak_ptr<const Hooks::State>, std::less<>>;
  return *table;
}

/// Its random part keeps a graph that another process stored from naming hooks of this one.
std::string new_token() {
  static const std::uint64_t process = [] {
    std::random_device device;
    return std::uniform_int_distribution<std::uint64_t>()(device);
  }();
  static std::atomic<std::uint64_t> count = 0;
  return fmt::format("{:016x}-{}", process, ++count);
}

void forget(const Hooks::State* state) {
  const std::unique_ptr<const Hooks::State> freed_without_lock(state);
  const auto lock = lock_tables();
  states_by_token().erase(state->token);
}

Interest interest_of(const std::vector<std::shared_ptr<const Hook>>& hooks) {
  Interest interest;
  bool has_matmul = false;
  for (const auto& hook : hooks) {
    if (const auto* taken = std::get_if<OverrideHook>(hook.get())) {
      interest.ops.push_back(taken->op);
    } else if (!std::exchange(has_matmul, true)) {
      const auto& innermost = std::get<MatmulHook>(*hook);
      interest.derivatives = !innermost.forward_only;
      interest.products = interest.derivatives || !innermost.is_backward;
    }
  }
  std::ranges::sort(interest.ops);
  interest.ops.erase(std::ranges::unique(interest.ops).begin(), interest.ops.end());
  return interest;
}

const Hooks::State& or_empty(const std::shared_ptr<const Hooks::State>& state) {
  static const auto* const empty = new Hooks::State;
  return state ? *state : *empty;
}

}  // namespace

Multiply multiply_by(MatmulFunction function, void* context) {
  if (function == nullptr) throw Error(ErrorKind::Value, "the pointer to the function is null");
  return [function, context](const Array& a, const Array& b, const Array& c) {
    const Array left = row_major(a);
    const Array right = row_major(b);
    const int status = function(context, 8 * bytes_of(c.dtype), a.shape[0], a.shape[1], b.shape[1],
                                left.data, right.data, c.data);
    if (status == 0) return;
    throw Error(ErrorKind::Value,
                fmt::format("the matmul function failed, with status {}", status));
  };
}

void MatmulHook::miss(const std::string& op, const std::string& reason, const Span& span) const {
  const auto permits = [&](const std::string& name) {
    return name == "*" || name == op || (name == label && !label.empty());
  };
  if (std::ranges::none_of(allowed, permits)) {
    throw UnreplacedProduct(
        fmt::format(
            "`{0}`{1} holds a matrix product that cannot be replaced, as {2}. To let it run "
            "unreplaced, pass allow=\"{0}\"",
            op, label.empty() || label == op ? "" : ", in " + label + ",", reason),
        span);
  }
  if (report) report->add_unreplaced(op, reason);
}

Hooks::Hooks(std::vector<std::shared_ptr<const Hook>> hooks) {
  if (hooks.empty()) return;
  Interest interest = interest_of(hooks);
  state_ = {new State{std::move(hooks), std::move(interest), new_token()}, forget};
  const auto lock = lock_tables();
  states_by_token()[state_->token] = state_;
}

Hooks Hooks::with(Hook hook) const {
  std::vector hooks = {std::make_shared<const Hook>(std::move(hook))};
  append(hooks, all());
  return Hooks(std::move(hooks));
}

Hooks Hooks::with(const Hooks& inner) const {
  std::vector hooks = opwright::without(inner.all(), all());
  if (hooks.empty()) return *this;
  append(hooks, all());
  return Hooks(std::move(hooks));
}

Hooks Hooks::without(const Hook& hook) const {
  return Hooks(filtered(all(), [&](const auto& other) { return other.get() != &hook; }));
}

const std::vector<std::shared_ptr<const Hook>>& Hooks::all() const {
  return or_empty(state_).hooks;
}

const Hook& Hooks::innermost_matmul() const {
  const auto found = std::ranges::find_if(
      all(), [](const auto& hook) { return std::holds_alternative<MatmulHook>(*hook); });
  expect(found != all().end(), "a product is left to a hook that is not in force");
  return **found;
}

const Interest& Hooks::interest() const {
  return or_empty(state_).interest;
}

void Hooks::note_call() const {
  for (const auto& hook : all()) {
    const auto* matmul = std::get_if<MatmulHook>(hook.get());
    if (matmul != nullptr && matmul->report) matmul->report->note_call();
  }
}

bool Hooks::includes(const Hooks& others) const {
  return std::ranges::all_of(others.all(), [&](const auto& hook) { return contains(all(), hook); });
}

const std::string& Hooks::token() const {
  return or_empty(state_).token;
}

Hooks Hooks::named(std::string_view token) {
  Hooks hooks;
  if (token.empty()) return hooks;
  const auto lock = lock_tables();
  if (const auto found = states_by_token().find(token); found != states_by_token().end())
    hooks.state_ = found->second.lock();
  if (hooks) return hooks;
  throw Error(ErrorKind::Value,
              "this op was traced under `replace_matmul` or `override`, whose function is gone or "
              "is in another process; keep the scope's object alive, and save models outside it");
}

}  // namespace opwright
