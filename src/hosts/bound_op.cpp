#include "hosts/bound_op.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "call/derivations.h"
#include "call/stand_ins.h"
#include "hosts/float_modes.h"
#include "hosts/kernel_clock.h"
#include "hosts/stash.h"
#include "runtime/memory.h"

namespace opwright {

struct BoundOp::State {
  Description description;
  std::string text;
  Operator flat;
  std::optional<BoundOp> parent;
  /// Set for an op that fills a stash, and shared by the adjoints that resume from it.
  std::shared_ptr<const Stasher> stasher;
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

bool is_sparse(const Description& description) {
  return !description.derivations.empty() && !description.derivations.back().sparse.empty();
}

bool ends_with(const Description& description, Derivation::Kind kind) {
  return !description.derivations.empty() && description.derivations.back().kind == kind;
}

/// Whether the op is a dense adjoint by tensors alone, which is all that a pullback computes.
bool can_resume(const BoundOp& op) {
  if (!ends_with(op.description(), Derivation::Kind::Adjoint)) return false;
  const auto is_tensor = [&](int operand) {
    return op.flat().signature().parameters[operand].kind == ParameterKind::Tensor;
  };
  return std::ranges::all_of(op.description().derivations.back().operands, is_tensor);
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

/// An adjoint's operands, as a pullback takes them.
struct ReverseCall {
  Arguments arguments;
  std::vector<std::optional<Array>> cotangents;
};

ReverseCall reverse_call(const BoundOp& adjoint, std::span<const Array> operands) {
  const Derivation& step = adjoint.description().derivations.back();
  const BoundOp primal = adjoint.parent();
  const std::size_t count = operands.size() - step.results.size();
  Arguments arguments = primal.arguments_of(operands.first(count));
  for (const int operand : step.unread) arguments[operand] = operand_behind(operands[operand]);
  std::vector<std::optional<Array>> cotangents(
      primal.flat().result_count(arguments, adjoint.hooks()));
  for (std::size_t i = 0; i < step.results.size(); ++i) {
    if (step.results[i] >= std::ssize(cotangents)) {
      throw Error(ErrorKind::Value, fmt::format("`{}` has no result {}",
                                                primal.flat().signature().name, step.results[i]));
    }
    cotangents[step.results[i]] = operands[count + i];
  }
  return {std::move(arguments), std::move(cotangents)};
}

std::vector<Array> run_sparse(const BoundOp& adjoint, std::span<const Array> operands) {
  const Derivation& step = adjoint.description().derivations.back();
  const auto [arguments, cotangents] = reverse_call(adjoint, operands);
  const auto call = std::make_shared<Pullback::State>(adjoint.parent().flat(), arguments,
                                                      GradientRequest{step.operands, step.sparse},
                                                      Context{.hooks = adjoint.hooks()});
  call->leave_unread(step.unread);
  Gradients computed = Pullback(call)(cotangents);
  std::vector<Array> arrays;
  for (Gradient& gradient : computed.gradients) {
    expect(gradient.rows.has_value() == (std::ranges::count(step.sparse, gradient.parameter) != 0),
           "a gradient is not as sparse as was asked");
    if (gradient.rows) arrays.push_back(std::move(*gradient.rows));
    arrays.push_back(std::move(gradient.values.front()));
  }
  return arrays;
}

/// For an op that is not sparse. `may_choose_room` is for memory of its own.
void run_dense(const BoundOp& op, const Stasher* stasher, std::span<const Array> operands,
               const Allocate& allocate, bool may_choose_room) {
  if (ends_with(op.description(), Derivation::Kind::Stash)) {
    Arguments arguments = op.arguments_of(operands);
    const auto room = std::get<std::int64_t>(std::get<Attribute>(arguments.back()).value);
    arguments.pop_back();
    const bool chooses = room < 0 && may_choose_room;
    stasher->forward(op.hooks(), arguments, chooses ? std::nullopt : std::optional(room), allocate);
  } else if (ends_with(op.description(), Derivation::Kind::Resume)) {
    const std::span<const Array> own = operands.first(operands.size() - 1);
    if (stasher != nullptr) {
      const auto [arguments, cotangents] = reverse_call(op.parent(), own);
      const std::vector<int> unread = op.parent().description().derivations.back().unread;
      if (stasher->backward(op.hooks(), arguments, unread, cotangents, operands.back(), allocate))
        return;
    }
    op.parent().run(own, allocate);
  } else {
    op.flat().call(op.arguments_of(operands), {.hooks = op.hooks()}, allocate);
  }
}

/// Arguments without data, but for scalars.
Arguments arguments_like(const BoundOp& op, std::span<const TensorType> operands) {
  std::vector<std::int64_t> cells(operands.size());
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const TensorType& type = operands[i];
    write_element(&cells[i], type.dtype, type.value.value_or(Scalar{}));
    arrays.push_back(dense_array({}, type.dtype, type.shape));
    arrays.back().data = &cells[i];
  }
  Arguments arguments = op.arguments_of(arrays);
  for (Argument& argument : arguments) {
    if (auto* array = std::get_if<Array>(&argument)) array->data = nullptr;
  }
  return arguments;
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

BoundOp::State BoundOp::hook(const Description& description, std::string text) {
  Description plain = description;
  plain.hooks.clear();
  const BoundOp unhooked = build(plain);
  State state = *unhooked.state_;
  state.description = description;
  state.text = std::move(text);
  state.hooks = Hooks::named(description.hooks);
  state.unhooked = unhooked;
  if (state.parent) state.parent = state.parent->hooked(state.hooks);
  return state;
}

BoundOp BoundOp::build(const Description& description) {
  std::string text = format_description(description);
  if (Recent::Entry known = recent().find(text)) return BoundOp(std::move(known));
  if (description.derivations.size() + description.lineage.adjoints.size() > kMostDerivations) {
    throw Error(ErrorKind::Value,
                fmt::format("an op can be differentiated and batched {} times in all, and no more",
                            kMostDerivations));
  }
  if (!description.hooks.empty())
    return BoundOp(recent().add(std::make_shared<const State>(hook(description, std::move(text)))));
  if (description.derivations.empty()) {
    return BoundOp(recent().add(std::make_shared<const State>(State{
        description, std::move(text), flatten(operator_of(description), description.slots)})));
  }
  Description earlier = description;
  earlier.derivations.pop_back();
  if (is_sparse(earlier)) {
    throw Error(ErrorKind::Type,
                "a sparse gradient cannot be differentiated or batched; ask for a dense one");
  }
  const BoundOp parent = build(earlier);
  const Derivation& step = description.derivations.back();
  State state{description, std::move(text), opwright::derive(parent.flat(), step), parent};
  if (step.kind == Derivation::Kind::Stash) {
    state.stasher = std::make_shared<const Stasher>(parent.flat(), step.operands);
  } else if (step.kind == Derivation::Kind::Resume && can_resume(parent)) {
    state.stasher = parent.parent().stashing(earlier.derivations.back().operands).state_->stasher;
  }
  return BoundOp(recent().add(std::make_shared<const State>(std::move(state))));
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

ResultTypes BoundOp::imminent_types(std::span<const TensorType> operands) const {
  expect(!is_sparse(description()), "the sizes of a sparse gradient depend on data");
  const Arguments arguments = arguments_like(*this, operands);
  const auto dispatch =
      flat().state().find(arguments, Invocation(flat().signature(), arguments, hooks()));
  const Program& program = dispatch->variant->program(Engine::Compiled);
  ResultTypes types{.is_tuple = dispatch->variant->returns_tuple()};
  for (std::size_t i = 0; i < program.results.size(); ++i) {
    types.types.push_back({program.tensors[program.results[i]].dtype, dispatch->shapes[i]});
  }
  return types;
}

Room BoundOp::room(std::span<const TensorType> operands) const {
  if (!ends_with(description(), Derivation::Kind::Stash))
    throw Error(ErrorKind::Value, "this op fills no stash");
  // Higher orders are rare, and each stash costs two more kernels.
  const auto is_batch = [](const Derivation& step) { return step.kind == Derivation::Kind::Batch; };
  if (!std::ranges::all_of(parent().description().derivations, is_batch)) return {};
  const Arguments arguments = arguments_like(parent(), operands);
  try {
    return state_->stasher->room(hooks(), arguments);
  } catch (const Error&) {
    return {};  // The sizes may be mere examples. A real call raises what it must.
  }
}

std::vector<int> BoundOp::unread_by_derivatives(std::span<const TensorType> operands,
                                                const std::vector<int>& sources) const {
  const Arguments arguments = arguments_like(*this, operands);
  std::vector<int> unread;
  try {
    // The elaborated program answers for all sizes that the op's text treats alike, which is as
    // much as a host that traces with symbolic sizes guards.
    const Pullback::State call(flat(), arguments, {sources}, {Engine::Interpreter, hooks()});
    const Halves& halves = call.halves();
    for (std::size_t i = 0; i < call.invocation.owners.size(); ++i) {
      if (!halves.is_read_by_whole(i)) unread.push_back(call.invocation.owners[i]);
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
  if (is_sparse(description())) return run_sparse(*this, operands);
  std::vector<Array> results;
  const auto allocate = [&](int, DType dtype, std::span<const std::int64_t> shape) {
    auto memory = runtime::allocate_shared(dense_bytes(dtype, shape));
    return results.emplace_back(dense_array(std::move(memory), dtype, {shape.begin(), shape.end()}))
        .data;
  };
  run_dense(*this, state_->stasher.get(), operands, allocate, true);
  return results;
}

void BoundOp::run(std::span<const Array> operands, const Allocate& allocate) const {
  if (!is_sparse(description())) {
    check_count(operands.size());
    const KernelClock clock;
    const StandardFloatModes modes;
    run_dense(*this, state_->stasher.get(), operands, allocate, false);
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
