#include "hosts/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <set>
#include <utility>

#include "autodiff/linearity.h"
#include "autodiff/row_sparse.h"
#include "call/derivations.h"
#include "call/stand_ins.h"
#include "call/variant.h"
#include "ir/evaluate.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// What an unknown size is taken to be at first: not 0 or 1, and with many divisors.
constexpr std::int64_t kOrdinarySize = 24;
constexpr std::size_t kMostTrials = 48;

using Values = std::vector<Scalar>;

std::vector<int> row_sparse_operands(const Program& program, const std::vector<Binding>& bindings) {
  std::vector<int> operands;
  for (int i = 0; i < std::ssize(bindings); ++i) {
    const auto* input = std::get_if<TensorId>(&bindings[i]);
    if (input != nullptr && is_float(program.tensors[*input].dtype) &&
        has_row_sparse_gradient(program, *input)) {
      operands.push_back(i);
    }
  }
  return operands;
}

std::vector<Outline::Result> gradient_types(const Header& header, const Derivation& adjoint) {
  std::vector<Outline::Result> results;
  for (const int operand : adjoint.operands) {
    if (std::holds_alternative<Expr>(header.bindings[operand])) {
      results.push_back({DType::Float64});
      continue;
    }
    Tensor primal = header.program.tensors[input_of(header, operand)];
    if (std::ranges::count(adjoint.sparse, operand) != 0 && !primal.shape.empty()) {
      primal.shape.front() = Expr();
      results.push_back({DType::Int64, {Expr()}});
    }
    results.push_back({primal.dtype, std::move(primal.shape)});
  }
  return results;
}

/// Derivatives have the types of their primals, so only the op's own text is ever elaborated.
Outline trace_outline(const BoundOp& op, Header header, Specialisation& sizes) {
  Outline outline;
  if (op.description().derivations.empty()) {
    const std::vector<Binding> bindings = header.bindings;
    const auto [program, returns_tuple] = op.flat().state().tracer()(std::move(header), sizes);
    outline.row_sparse = row_sparse_operands(program, bindings);
    for (const TensorId result : program.results) {
      outline.results.push_back({program.tensors[result].dtype, program.tensors[result].shape});
    }
    for (const Check& check : program.checks) {
      const auto is_known = [&](const Expr& e) { return sizes.knows(e); };
      if (check.loops.empty() && std::ranges::all_of(expressions_of(check), is_known)) {
        outline.checks.push_back(check);
      }
    }
    outline.returns_tuple = returns_tuple;
    return outline;
  }
  const Derivation& step = op.description().derivations.back();
  const StandIns stand_ins(header, step.unread, op.flat().signature().span);
  if (step.kind == Derivation::Kind::Adjoint) return {.results = gradient_types(header, step)};
  const Binding last = header.bindings.back();
  header.bindings.resize(op.parent().flat().signature().parameters.size());
  const Expr batch = step.kind == Derivation::Kind::Batch
                         ? take_batch_axis(header, step.operands, op.flat().signature().span)
                         : Expr();
  outline = trace_outline(op.parent(), std::move(header), sizes);
  outline.returns_tuple = true;
  outline.row_sparse.clear();
  if (batch) {
    for (Outline::Result& result : outline.results)
      result.shape.insert(result.shape.begin(), batch);
  } else if (step.kind == Derivation::Kind::Tangent) {
    std::erase_if(outline.results, [](const auto& result) { return !is_float(result.dtype); });
  } else if (step.kind == Derivation::Kind::Stash) {
    outline.results.push_back({DType::UInt8, {maximum(std::get<Expr>(last), 1)}});
  }
  return outline;
}

/// Puts a question mark in the place of one `{}` of a format string.
void leave_open(std::string& format, std::size_t field) {
  for (std::size_t at = format.find('{'); at != std::string::npos; at = format.find('{', at + 2)) {
    if (format.compare(at, 2, "{}") == 0 && field-- == 0) {
      format.erase(at, 1)[at] = '?';
      return;
    }
  }
}

/// A call without data, some of whose symbols may be unknown.
class Sketch {
 public:
  Sketch(const BoundOp& op, std::span<const TensorType> operands) : op_(op) {
    op.check_count(operands.size());
    const Signature& signature = op.flat().signature();
    std::int64_t zero = 0;
    std::vector<Array> arrays;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const TensorType& type = operands[i];
      arrays.push_back(dense_array({}, type.dtype, Words(type.shape.size(), 1)));
      arrays.back().data = &zero;
      for (const std::int64_t size : type.shape) {
        add(size < 0 ? std::nullopt : std::optional(Scalar{size}), true);
      }
      if (signature.parameters[i].kind == ParameterKind::Tensor) continue;
      const bool is_int = signature.parameters[i].kind == ParameterKind::Int;
      std::optional<Scalar> value = type.value;
      if (value && !is_int && !is_float(type.dtype)) {
        value = Scalar{.real = static_cast<double>(value->integer)};
      }
      add(value, is_int);
    }
    const Arguments arguments = op.arguments_of(arrays);
    header_ = declare_call(signature, arguments, Invocation(signature, arguments, op.hooks()));
  }

  const Values& first_values() const { return values_; }
  const std::vector<Symbol>& symbols() const { return header_.program.symbols; }

  /// The positions of the unknown symbols in `e`.
  std::vector<std::size_t> unknowns_in(const Expr& e) const {
    std::vector<std::size_t> found = unknown_;
    std::erase_if(found, [&](std::size_t i) { return !uses(e, symbols()[i].variable); });
    return found;
  }

  Scalar value_of(const Expr& e, const Values& values) const {
    ExprMap<Scalar> known = bind_symbols(symbols(), values);
    return evaluate(e, known);
  }

  /// `sizes` keeps its conditions even if this throws.
  Outline trace(Specialisation& sizes) const {
    const CompileLock compiling;
    Outline outline = trace_outline(op_, header_, sizes);
    outline.symbols = symbols();
    outline.conditions = sizes.conditions();
    return outline;
  }

  /// The op's whole program, at the first values.
  Program program() const {
    const CompileLock compiling;
    Specialisation sizes(symbols(), values_);
    return op_.flat().state().tracer()(header_, sizes).program;
  }

  TensorId input(int operand) const { return input_of(header_, operand); }

  /// Makes the checks that the known symbols decide.
  void check(const Outline& outline) const {
    for (Check check : outline.checks) {
      if (!unknowns_in(check.failure).empty()) continue;
      if (value_of(check.failure, values_).integer == 0) continue;
      Values details;
      for (const Expr& detail : std::exchange(check.details, {})) {
        if (unknowns_in(detail).empty()) {
          check.details.push_back(detail);
          details.push_back(value_of(detail, values_));
        } else {
          leave_open(check.message, details.size());
        }
      }
      throw error_of(check, details);
    }
  }

 private:
  void add(const std::optional<Scalar>& value, bool is_integer) {
    if (!value) unknown_.push_back(values_.size());
    values_.push_back(value.value_or(is_integer ? Scalar{kOrdinarySize} : Scalar{.real = 1}));
  }

  const BoundOp& op_;
  Header header_;
  Values values_;
  std::vector<std::size_t> unknown_;
};

/// Other values for the unknown symbols, under which the first `kept` conditions hold and the next
/// does not. It tries those near the values that the condition compares.
std::optional<Values> turn_aside(const Sketch& sketch, const Values& values,
                                 const Exprs& conditions, std::size_t kept) {
  const Expr& target = conditions[kept];
  std::set<std::int64_t> candidates{0, 1, 2};
  for (const Expr& part : nodes_of(target, [](const Expr& e) { return !e->has_reduce; })) {
    if (part->type != DType::Int64) continue;
    const std::int64_t value = sketch.value_of(part, values).integer;
    if (value == static_cast<std::int32_t>(value)) {
      candidates.insert({value - 1, value, value + 1, 2 * value, value * value});
    }
  }
  const auto is_wanted = [&](const Values& tried) {
    const auto holds = [&](const Expr& e) { return sketch.value_of(e, tried).integer != 0; };
    return std::ranges::all_of(std::span(conditions).first(kept), holds) && !holds(target);
  };
  for (const std::size_t position : sketch.unknowns_in(target)) {
    const Symbol& symbol = sketch.symbols()[position];
    for (const std::int64_t candidate : candidates) {
      if (candidate < 0 && symbol.is_size) continue;
      Values tried = values;
      tried[position] = is_float(symbol.variable->type)
                            ? Scalar{.real = static_cast<double>(candidate)}
                            : Scalar{candidate};
      if (is_wanted(tried)) return tried;
    }
  }
  return std::nullopt;
}

/// Replaces each unknown symbol that must equal something known, for the call to go this way.
Substitution pinned_symbols(const Sketch& sketch, const Outline& outline) {
  Exprs facts = outline.conditions;
  for (const Check& check : outline.checks) {
    for (const Expr& term : flatten(Op::Or, check.failure)) facts.push_back(~term);
  }
  Substitution pinned;
  for (Expr fact : facts) {
    if (fact->op == Op::Not && fact[0]->op == Op::Ne) fact = eq(fact[0][0], fact[0][1]);
    if (fact->op != Op::Eq) continue;
    for (const int side : {0, 1}) {
      if (fact[side]->op == Op::Variable && !sketch.unknowns_in(fact[side]).empty() &&
          sketch.unknowns_in(fact[1 - side]).empty()) {
        pinned.add(fact[side], fact[1 - side]);
      }
    }
  }
  return pinned;
}

ResultTypes types_of(const Sketch& sketch, const Outline& outline) {
  Substitution pinned = pinned_symbols(sketch, outline);
  ResultTypes types{.is_tuple = outline.returns_tuple, .row_sparse = outline.row_sparse};
  for (const Outline::Result& result : outline.results) {
    TensorType& type = types.types.emplace_back(TensorType{result.dtype});
    for (const Expr& formula : result.shape) {
      const Expr size = formula ? pinned(formula) : formula;
      type.shape.push_back(
          size && sketch.unknowns_in(size).empty()
              ? std::max<std::int64_t>(sketch.value_of(size, sketch.first_values()).integer, 0)
              : kUnknownSize);
    }
  }
  return types;
}

/// Keeps what both say. False if they differ in more than sizes.
bool merge(ResultTypes& all, const ResultTypes& other) {
  if (all.is_tuple != other.is_tuple || all.types.size() != other.types.size()) return false;
  std::erase_if(all.row_sparse,
                [&](int i) { return std::ranges::count(other.row_sparse, i) == 0; });
  for (std::size_t i = 0; i < all.types.size(); ++i) {
    TensorType& type = all.types[i];
    if (type.dtype != other.types[i].dtype || type.shape.size() != other.types[i].shape.size()) {
      return false;
    }
    for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (type.shape[axis] != other.types[i].shape[axis]) type.shape[axis] = kUnknownSize;
    }
  }
  return true;
}

/// The kind of derivative that `op` is, batched or not, if `operands` are all among its seeds.
std::optional<Derivation::Kind> derivative_seeded_by(BoundOp op, std::span<const int> operands) {
  for (; !op.description().derivations.empty(); op = op.parent()) {
    const Derivation::Kind kind = op.description().derivations.back().kind;
    if (kind != Derivation::Kind::Adjoint && kind != Derivation::Kind::Tangent) continue;
    const auto primals = std::ssize(op.parent().flat().signature().parameters);
    if (std::ranges::all_of(operands, [&](int operand) { return operand >= primals; })) return kind;
    break;
  }
  return std::nullopt;
}

}  // namespace

bool BoundOp::is_linear(std::span<const TensorType> operands, std::span<const int> linear) const {
  const Sketch sketch(*this, operands);
  std::vector<TensorId> inputs;
  for (const int operand : linear) {
    if (flat().signature().parameters.at(operand).kind != ParameterKind::Tensor) return false;
    inputs.push_back(sketch.input(operand));
  }
  // A derivative is linear in its seeds whatever its form, unless the user wrote part of it.
  const std::optional<Derivation::Kind> derivative = derivative_seeded_by(*this, linear);
  if (derivative == Derivation::Kind::Tangent) return true;
  const Program program = sketch.program();
  return (derivative && program.gradient_rules.empty()) || opwright::is_linear(program, inputs);
}

Outline outline_of(const BoundOp& op, std::span<const TensorType> operands, bool strict) {
  const Sketch sketch(op, operands);
  Specialisation sizes(sketch.symbols(), sketch.first_values());
  Outline outline = sketch.trace(sizes);
  if (strict) sketch.check(outline);
  return outline;
}

// An op's text may branch on a size, as broadcasting does. So it is elaborated for each way that
// the unknown sizes can send it, and a result's size is known if all ways that succeed agree.
ResultTypes BoundOp::result_types(std::span<const TensorType> operands) const {
  const Sketch sketch(*this, operands);
  // Each trial has its values, and the number of conditions that it is not to turn aside from.
  std::vector<std::pair<Values, std::size_t>> trials{{sketch.first_values(), 0}};
  std::optional<ResultTypes> all;
  std::exception_ptr first_error;
  for (std::size_t t = 0; t < std::min(trials.size(), kMostTrials); ++t) {
    const auto [values, settled] = trials[t];
    Specialisation sizes(sketch.symbols(), values);
    std::optional<ResultTypes> types;
    try {
      const Outline outline = sketch.trace(sizes);
      sketch.check(outline);
      types = types_of(sketch, outline);
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
    if (!all) {
      all = types;
    } else if (types && !merge(*all, *types)) {
      throw Error(ErrorKind::Type,
                  fmt::format("the number, dtypes or ranks of the results of `{}` depend on a size "
                              "that is not known yet",
                              flat().signature().name),
                  flat().signature().span);
    }
    for (std::size_t kept = settled; kept < sizes.conditions().size(); ++kept) {
      if (auto other = turn_aside(sketch, values, sizes.conditions(), kept)) {
        trials.emplace_back(std::move(*other), kept + 1);
      }
    }
  }
  if (!all) std::rethrow_exception(first_error);
  return *all;
}

}  // namespace opwright
