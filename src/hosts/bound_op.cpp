#include "hosts/bound_op.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "arrays/views.h"
#include "call/stand_ins.h"
#include "hosts/float_modes.h"
#include "hosts/kernel_clock.h"
#include "hosts/stash.h"

namespace opwright {

struct BoundOp::State {
  Description description;
  std::string text;
  Operator flat;
  std::optional<BoundOp> parent;
  /// For an adjoint that resumes: the op whose variants fill its stashes.
  std::optional<BoundOp> stashed;
  Hooks hooks;
  /// Set if there are hooks: the op without them.
  std::optional<BoundOp> unhooked;
};

namespace {

constexpr std::size_t kMostDerivations = 64;
constexpr std::size_t kMostShortcuts = 4096;

/// The ops that were loaded lately. When the young table is full it becomes the old one, so an op
/// that stays in use is never forgotten.
class Recent {
 public:
  using Entry = std::shared_ptr<const BoundOp::State>;

  Entry find(std::string_view text) {
    Table forgotten;
    const auto lock = lock_tables();
    if (const auto found = young_.find(text); found != young_.end()) return found->second;
    const auto found = old_.find(text);
    return found == old_.end() ? nullptr : keep(found->second, forgotten);
  }

  /// Gives the entry of another thread that was first.
  Entry add(const Entry& entry) {
    Table forgotten;
    const auto lock = lock_tables();
    return keep(entry, forgotten);
  }

 private:
  using Table = std::unordered_map<std::string_view, Entry>;
  static constexpr std::size_t kGeneration = 2048;

  /// Kernels are freed with `forgotten`, once the lock is released.
  Entry keep(const Entry& entry, Table& forgotten) {
    if (young_.size() >= kGeneration) forgotten = std::exchange(old_, std::exchange(young_, {}));
    return young_.try_emplace(entry->text, entry).first->second;
  }

  Table young_;
  Table old_;
};

/// Never destroyed, as a host's threads may run kernels while the process exits.
Recent& recent() {
  static auto* const table = new Recent;
  return *table;
}

/// Finds an op that was made from `origin` by a short key, as its whole text is long.
Recent::Entry shortcut(const Operator& origin, std::string name,
                       const std::function<Recent::Entry()>& make) {
  using Key = std::pair<std::uint64_t, std::string>;
  static auto& targets = *new std::map<Key, std::weak_ptr<const BoundOp::State>>;
  Key key(origin.state().serial, std::move(name));
  auto tables = lock_tables();
  if (const auto found = targets.find(key); found != targets.end()) {
    if (Recent::Entry target = found->second.lock()) return target;
  }
  tables.unlock();
  Recent::Entry target = make();
  tables.lock();
  if (targets.size() >= kMostShortcuts) targets.clear();
  targets[std::move(key)] = target;
  return target;
}

Operator operator_of(const Description& description) {
  for (Operator op : parse_operators(pinned_source(description))) {
    if (op.signature().name != description.lineage.name) continue;
    for (const auto& parameters : description.lineage.adjoints) {
      for (const int parameter : parameters.value_or(std::vector<int>{})) {
        if (parameter >= std::ssize(op.signature().parameters)) {
          throw Error(ErrorKind::Value, "the stored adjoint does not match its op");
        }
      }
      op = op.adjoint(parameters);
    }
    return op;
  }
  throw Error(ErrorKind::Value,
              fmt::format("the stored source has no op `{}`", description.lineage.name));
}

bool ends_with(const Description& description, Derivation::Kind kind) {
  return !description.derivations.empty() && description.derivations.back().kind == kind;
}

Attribute scalar_of(const Signature& signature, const Parameter& parameter, const Array& array) {
  const bool is_real = is_float(array.dtype);
  if (!array.shape.empty() || (is_real && parameter.kind == ParameterKind::Int)) {
    throw Error(
        ErrorKind::Type,
        fmt::format("`{}` of `{}` must be {}, and is a {} tensor of shape {}", parameter.name,
                    signature.name, parameter.kind == ParameterKind::Int ? "an int" : "a float",
                    name_of(array.dtype), format_shape(array.shape)),
        signature.span);
  }
  const Scalar value = read_element(array.data, array.dtype);
  return is_real ? Attribute{value.real} : Attribute{value.integer};
}

/// `operands` start with those of `primal`.
ReverseCall reverse_call(const BoundOp& primal, const Derivation& step,
                         std::span<const Array> operands, const Hooks& hooks) {
  Arguments arguments =
      primal.arguments_of(operands.first(primal.flat().signature().parameters.size()));
  for (const int operand : step.unread) arguments[operand] = operand_behind(operands[operand]);
  return {{primal.flat(), arguments, {.hooks = hooks}}, step};
}

/// A host gives a stash and the results their memory before the kernel runs.
bool may_stash(const DispatchedCall& call) {
  return !has_result_sized_by_data(call.program());
}

/// For an op that is not sparse. `may_choose_capacity` is for memory of its own.
void run_dense(const BoundOp& op, const std::optional<BoundOp>& stashed,
               std::span<const Array> operands, const Allocate& allocate,
               bool may_choose_capacity) {
  if (ends_with(op.description(), Derivation::Kind::Stash)) {
    const Signature& signature = op.flat().signature();
    const auto capacity = std::get<std::int64_t>(
        scalar_of(signature, signature.parameters.back(), operands.back()).value);
    const ReverseCall reverse =
        reverse_call(op.parent(), op.description().derivations.back(), operands, op.hooks());
    if (!may_stash(reverse.call())) {
      op.flat().call(op.arguments_of(operands), {.hooks = op.hooks()}, allocate);
      return;
    }
    run_stashing(reverse,
                 capacity < 0 && may_choose_capacity ? std::nullopt : std::optional(capacity),
                 allocate);
  } else if (ends_with(op.description(), Derivation::Kind::Resume)) {
    const std::span<const Array> own = operands.first(operands.size() - 1);
    if (stashed) {
      const Derivation& step = op.parent().description().derivations.back();
      ReverseCall reverse = reverse_call(*stashed, step, own, op.hooks());
      if (auto residuals =
              may_stash(reverse.call()) ? residuals_in(operands.back(), reverse) : std::nullopt) {
        reverse.set_residuals(std::move(*residuals));
        reverse.backward(step.results, own.last(step.results.size()), allocate);
        return;
      }
    }
    op.parent().run(own, allocate);
  } else {
    op.flat().call(op.arguments_of(operands), {.hooks = op.hooks()}, allocate);
  }
}

}  // namespace

BoundOp BoundOp::load(std::string_view text) {
  if (Recent::Entry known = recent().find(text)) return BoundOp(std::move(known));
  return build(parse_description(text));
}

BoundOp BoundOp::bind(const Operator& op, std::vector<Slot> slots, const Hooks& hooks) {
  Description call{.slots = std::move(slots)};
  const BoundOp bound(shortcut(op, format_description(call), [&] {
    call.source = without_folders(*op.signature().span.source);
    call.lineage = op.lineage();
    return build(call).state_;
  }));
  return bound.hooked(hooks);
}

BoundOp BoundOp::build(const Description& description) {
  std::string text = format_description(description);
  if (Recent::Entry known = recent().find(text)) return BoundOp(std::move(known));
  if (description.derivations.size() + description.lineage.adjoints.size() > kMostDerivations) {
    throw Error(ErrorKind::Value,
                fmt::format("an op can be differentiated and batched {} times in all, and no more",
                            kMostDerivations));
  }
  return BoundOp(recent().add(std::make_shared<State>(state_of(description, std::move(text)))));
}

BoundOp::State BoundOp::state_of(const Description& description, std::string text) {
  Description earlier = description;
  if (!description.hooks.empty()) {
    earlier.hooks.clear();
    const BoundOp unhooked = build(earlier);
    const State& plain = *unhooked.state_;
    const Hooks hooks = Hooks::named(description.hooks);
    State state{description, std::move(text), plain.flat, {}, plain.stashed, hooks, unhooked};
    if (plain.parent) state.parent = plain.parent->hooked(hooks);
    return state;
  }
  if (description.derivations.empty())
    return {description, std::move(text), flatten(operator_of(description), description.slots)};
  earlier.derivations.pop_back();
  if (earlier.is_sparse()) {
    throw Error(ErrorKind::Type,
                "a sparse gradient cannot be differentiated or batched; ask for a dense one");
  }
  const BoundOp parent = build(earlier);
  const Derivation& step = description.derivations.back();
  State state{description, std::move(text), opwright::derive(parent.flat(), step), parent};
  // By way of the op that stashes, which may hold an op that `recent` has since forgotten.
  if (step.kind == Derivation::Kind::Resume && ends_with(earlier, Derivation::Kind::Adjoint))
    state.stashed = parent.parent().stashing(earlier.derivations.back().operands).parent();
  return state;
}

const std::string& BoundOp::text() const {
  return state_->text;
}

const Description& BoundOp::description() const {
  return state_->description;
}

const Hooks& BoundOp::hooks() const {
  return state_->hooks;
}

BoundOp BoundOp::hooked(const Hooks& hooks) const {
  if (hooks.token() == description().hooks) return *this;
  if (!hooks) return state_->unhooked.value_or(*this);
  return BoundOp(shortcut(flat(), hooks.token(), [&] {
    Description other = description();
    other.hooks = hooks.token();
    return build(other).state_;
  }));
}

const Operator& BoundOp::flat() const {
  return state_->flat;
}

BoundOp BoundOp::parent() const {
  const std::optional<BoundOp>& parent = state_->parent;
  if (!parent) throw Error(ErrorKind::Value, "this op was not derived from another");
  return *parent;
}

void BoundOp::check_count(std::size_t operands) const {
  const Signature& signature = flat().signature();
  if (operands == signature.parameters.size()) return;
  throw Error(ErrorKind::Type, fmt::format("`{}` takes {} operands, and was given {}",
                                           signature.name, signature.parameters.size(), operands));
}

Arguments BoundOp::arguments_of(std::span<const Array> operands) const {
  check_count(operands.size());
  const Signature& signature = flat().signature();
  Arguments arguments;
  arguments.reserve(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (signature.parameters[i].kind == ParameterKind::Tensor) {
      arguments.emplace_back(operands[i]);
    } else {
      arguments.emplace_back(scalar_of(signature, signature.parameters[i], operands[i]));
    }
  }
  return arguments;
}

Arguments BoundOp::arguments_like(std::span<const TensorType> operands) const {
  std::vector<std::int64_t> cells(operands.size());
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const TensorType& type = operands[i];
    write_element(&cells[i], type.dtype, type.value.value_or(Scalar{}));
    arrays.push_back(dense_array({}, type.dtype, type.shape));
    arrays.back().data = &cells[i];
  }
  Arguments arguments = arguments_of(arrays);
  for (Argument& argument : arguments) {
    if (auto* array = std::get_if<Array>(&argument)) array->data = nullptr;
  }
  return arguments;
}

ResultTypes BoundOp::imminent_types(std::span<const TensorType> operands) const {
  expect(!description().is_sparse(), "the sizes of a sparse gradient depend on data");
  const DispatchedCall call(flat(), arguments_like(operands), {.hooks = hooks()});
  const Program& program = call.program();
  ResultTypes types{.is_tuple = call.variant().returns_tuple()};
  for (std::size_t i = 0; i < program.results.size(); ++i) {
    types.types.push_back({program.tensors[program.results[i]].dtype, call.dispatch->shapes[i]});
  }
  return types;
}

StashSize BoundOp::stash_size(std::span<const TensorType> operands) const {
  if (!ends_with(description(), Derivation::Kind::Stash))
    throw Error(ErrorKind::Value, "this op fills no stash");
  // Higher orders are rare, and each stash costs two more kernels.
  const auto is_batch = [](const Derivation& step) { return step.kind == Derivation::Kind::Batch; };
  if (!std::ranges::all_of(parent().description().derivations, is_batch)) return {};
  const Arguments arguments = parent().arguments_like(operands);
  try {
    const DispatchedCall call(parent().flat(), arguments, {.hooks = hooks()});
    return may_stash(call) ? size_of_stash({call, description().derivations.back()}) : StashSize{};
  } catch (const Error&) {
    return {};  // The sizes may be mere examples. A real call raises what it must.
  }
}

std::vector<int> BoundOp::unread_by_derivatives(std::span<const TensorType> operands,
                                                const std::vector<int>& sources) const {
  const Arguments arguments = arguments_like(operands);
  std::vector<int> unread;
  try {
    // The elaborated program answers for all sizes that the op's text treats alike, which is as
    // much as a host that traces with symbolic sizes guards.
    const DispatchedCall call(flat(), arguments, {Engine::Interpreter, hooks()});
    const ReverseCall reverse(call, {.operands = call.operands_of(sources)});
    for (const auto& [parameter, input, scalar] : call.variant().operands()) {
      if (!scalar && !reverse.mode().is_read_if_fused(input)) unread.push_back(parameter);
    }
  } catch (const Error&) {
    return {};  // The sizes may be mere examples. A real call raises what it must.
  }
  return unread;
}

std::vector<Array> BoundOp::run(std::span<const Array> operands) const {
  check_count(operands.size());
  const KernelClock clock;
  const StandardFloatModes modes;
  if (description().is_sparse()) {
    const Derivation& step = description().derivations.back();
    return reverse_call(parent(), step, operands, hooks())
        .backward(step.results, operands.last(step.results.size()))
        .arrays;
  }
  std::vector<Array> results;
  const auto allocate = [&](int, DType dtype, std::span<const std::int64_t> shape) {
    return results.emplace_back(new_array(dtype, {shape.begin(), shape.end()})).data;
  };
  run_dense(*this, state_->stashed, operands, allocate, true);
  return results;
}

void BoundOp::run(std::span<const Array> operands, const Allocate& allocate) const {
  if (!description().is_sparse()) {
    check_count(operands.size());
    const KernelClock clock;
    const StandardFloatModes modes;
    run_dense(*this, state_->stashed, operands, allocate, false);
    return;
  }
  int index = 0;
  for (const Array& result : run(operands)) {
    void* target = allocate(index++, result.dtype, result.shape);
    const std::int64_t bytes = dense_bytes(result.dtype, result.shape);
    if (bytes > 0) std::memcpy(target, result.data, bytes);
  }
}

BoundOp BoundOp::derive(Derivation derivation) const {
  if (hooks()) return hooked({}).derive(std::move(derivation)).hooked(hooks());
  const std::string step = format_description({.derivations = {derivation}});
  return BoundOp(shortcut(flat(), step, [&] {
    Description derived = description();
    derived.derivations.push_back(std::move(derivation));
    return build(derived).state_;
  }));
}

BoundOp BoundOp::adjoint(std::vector<int> operands, std::vector<int> results,
                         std::vector<int> sparse, std::vector<int> unread) const {
  return derive({Derivation::Kind::Adjoint, std::move(operands), std::move(results),
                 std::move(sparse), std::move(unread)});
}

BoundOp BoundOp::tangent(std::vector<int> operands, std::vector<int> unread) const {
  return derive({Derivation::Kind::Tangent, std::move(operands), {}, {}, std::move(unread)});
}

BoundOp BoundOp::batched(std::vector<int> operands) const {
  return derive({Derivation::Kind::Batch, std::move(operands)});
}

BoundOp BoundOp::stashing(std::vector<int> operands) const {
  return derive({Derivation::Kind::Stash, std::move(operands)});
}

BoundOp BoundOp::resuming() const {
  return derive({Derivation::Kind::Resume});
}

}  // namespace opwright
