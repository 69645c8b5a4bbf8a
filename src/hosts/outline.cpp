#include "hosts/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "autodiff/linearity.h"
#include "autodiff/row_sparse.h"
#include "call/derivations.h"
#include "call/stand_ins.h"
#include "call/variant.h"
#include "hosts/example_call.h"
#include "hosts/size_search.h"
#include "ir/evaluate.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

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
    if (contains(adjoint.sparse, operand) && !primal.shape.empty()) {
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
    const auto [program, returns_tuple] = op.flat().state().trace(std::move(header), sizes);
    outline.row_sparse = row_sparse_operands(program, bindings);
    for (const TensorId result : program.results) {
      Tensor tensor = program.tensors[result];
      std::ranges::replace_if(tensor.shape, reads_memory, Expr());
      outline.results.push_back({tensor.dtype, tensor.shape});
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

/// `sizes` keeps its conditions even if this throws.
Outline trace(const BoundOp& op, const ExampleCall& call, Specialisation& sizes) {
  const CompileLock compiling;
  Outline outline = trace_outline(op, call.header(), sizes);
  outline.symbols = call.symbols();
  outline.conditions = sizes.conditions();
  return outline;
}

Scalar value_of(const ExampleCall& call, const Expr& e) {
  ExprMap<Scalar> known = bind_symbols(call.symbols(), call.values());
  return evaluate(e, known);
}

/// Makes the checks that the known symbols decide.
void make_checks(const ExampleCall& call, const Outline& outline) {
  for (Check check : outline.checks) {
    if (!call.is_known(check.failure) || value_of(call, check.failure).integer == 0) continue;
    Values details;
    for (const Expr& detail : std::exchange(check.details, {})) {
      if (call.is_known(detail)) {
        check.details.push_back(detail);
        details.push_back(value_of(call, detail));
      } else {
        leave_open(check.message, details.size());
      }
    }
    throw error_of(check, details);
  }
}

/// Replaces each unknown symbol that must equal something known, for the call to take this path.
Substitution pinned_symbols(const ExampleCall& call, const Outline& outline) {
  Exprs facts = outline.conditions;
  for (const Check& check : outline.checks) {
    for (const Expr& term : flatten(Op::Or, check.failure)) facts.push_back(~term);
  }
  Substitution pinned;
  for (Expr fact : facts) {
    if (fact->op == Op::Not && fact[0]->op == Op::Ne) fact = eq(fact[0][0], fact[0][1]);
    if (fact->op != Op::Eq) continue;
    for (const int side : {0, 1}) {
      if (fact[side]->op == Op::Variable && !call.is_known(fact[side]) &&
          call.is_known(fact[1 - side])) {
        pinned.add(fact[side], fact[1 - side]);
      }
    }
  }
  return pinned;
}

ResultTypes types_of(const ExampleCall& call, const Outline& outline) {
  Substitution pinned = pinned_symbols(call, outline);
  ResultTypes types{.is_tuple = outline.returns_tuple, .row_sparse = outline.row_sparse};
  for (const Outline::Result& result : outline.results) {
    TensorType& type = types.types.emplace_back(TensorType{result.dtype});
    for (const Expr& formula : result.shape) {
      const Expr size = formula ? pinned(formula) : formula;
      type.shape.push_back(size && call.is_known(size)
                               ? std::max<std::int64_t>(value_of(call, size).integer, 0)
                               : kUnknownSize);
    }
  }
  return types;
}

/// Keeps what both say. False if they differ in more than sizes.
bool merge(ResultTypes& all, const ResultTypes& other) {
  if (all.is_tuple != other.is_tuple || all.types.size() != other.types.size()) return false;
  std::erase_if(all.row_sparse, [&](int i) { return !contains(other.row_sparse, i); });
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
  const ExampleCall call(*this, operands, hooks());
  std::vector<TensorId> inputs;
  for (const int operand : linear) {
    if (flat().signature().parameters.at(operand).kind != ParameterKind::Tensor) return false;
    inputs.push_back(input_of(call.header(), operand));
  }
  // A derivative is linear in its seeds whatever its form, unless the user wrote part of it.
  const std::optional<Derivation::Kind> derivative = derivative_seeded_by(*this, linear);
  if (derivative == Derivation::Kind::Tangent) return true;
  const CompileLock compiling;
  Specialisation sizes(call.symbols(), call.values());
  const Program program = flat().state().trace(call.header(), sizes).program;
  return (derivative && program.gradient_rules.empty()) || opwright::is_linear(program, inputs);
}

Outline outline_of(const BoundOp& op, std::span<const TensorType> operands, bool strict) {
  const ExampleCall call(op, operands, op.hooks());
  Specialisation sizes(call.symbols(), call.values());
  Outline outline = trace(op, call, sizes);
  if (strict) make_checks(call, outline);
  return outline;
}

// An op's text may branch on a size, as broadcasting does. So it is elaborated along each path
// that the unknown sizes allow, and a result's size is known if all paths that succeed agree.
ResultTypes BoundOp::result_types(std::span<const TensorType> operands) const {
  const ExampleCall call(*this, operands, hooks());
  // Each trial has its values, and the number of leading conditions that it is not to negate.
  std::vector<std::pair<Values, std::ptrdiff_t>> trials{{call.values(), 0}};
  std::optional<ResultTypes> all;
  std::exception_ptr first_error;
  for (std::size_t t = 0; t < std::min(trials.size(), kMostTrials); ++t) {
    const auto [values, settled] = trials[t];
    Specialisation sizes(call.symbols(), values);
    std::optional<ResultTypes> types;
    try {
      const Outline outline = trace(*this, call, sizes);
      make_checks(call, outline);
      types = types_of(call, outline);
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
    const Exprs& conditions = sizes.conditions();
    for (auto flipped = settled; flipped < std::ssize(conditions); ++flipped) {
      Exprs wanted(conditions.begin(), conditions.begin() + flipped);
      wanted.push_back(~conditions[flipped]);
      if (auto other = find_sizes(call.symbols(), call.unknown(), wanted, values))
        trials.emplace_back(std::move(*other), flipped + 1);
    }
  }
  if (!all) std::rethrow_exception(first_error);
  return *all;
}

}  // namespace opwright
