#include "portable/legalise.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ir/traverse.h"

namespace opwright::portable {
namespace {

using enum Primitive;

constexpr int kFirstOpset = 13;
constexpr std::int64_t kLiteRtRank = 8;

/// Why the format cannot hold a value, or nothing.
std::string objection_to(const Value& value, const Target& target) {
  if (target.library == Library::Onnx && target.opset < kFirstOpset)
    return fmt::format("it needs opset {} or later, not {}", kFirstOpset, target.opset);
  if (target.library != Library::LiteRt) return {};
  if (is_float(value.dtype) && value.dtype != DType::Float32) {
    return fmt::format("it computes in {}, which LiteRT has no kernels for; use float32",
                       name_of(value.dtype));
  }
  if (value.rank() <= kLiteRtRank) return {};
  return fmt::format("it has a tensor of {} axes, and LiteRT allows {}", value.rank(), kLiteRtRank);
}

void require_held(const Region& region, const std::string& name, const Target& target) {
  for (const Instruction& instruction : region.instructions) {
    std::string reason = objection_to(instruction.result, target);
    if (instruction.primitive == Bitcast && target.library == Library::Onnx)
      reason = "it takes the bits of a float by `view`, which ONNX has no op for";
    // A run-time float may come as any, and is only converted.
    for (const Value& operand : instruction.operands) {
      if (reason.empty() && operand.rank() > 0) reason = objection_to(operand, target);
    }
    if (!reason.empty()) {
      throw Error(ErrorKind::Compile,
                  fmt::format("`{}` cannot be exported to {}: {}", name, target.name(), reason),
                  instruction.span);
    }
    for (const Region& inner : instruction.regions) require_held(inner, name, target);
  }
}

Expr are_empty(const Values& results) {
  Expr all = boolean(true);
  for (const Value& result : results) {
    Expr any = boolean(false);
    for (const Expr& size : result.shape) any = any | eq(size, 0);
    all = all & any;
  }
  return all;
}

/// The sizes, in classes that the conditions say are equal.
std::vector<std::vector<HostSymbol>> equal_sizes(const Graph& graph) {
  std::vector<std::vector<HostSymbol>> classes;
  for (const HostSymbol& symbol : graph.symbols) {
    if (symbol.axis >= 0) classes.push_back({symbol});
  }
  const auto class_of = [&](const Expr& size) {
    return std::ranges::find_if(classes, [&](const std::vector<HostSymbol>& members) {
      return contains(members, size, &HostSymbol::variable);
    });
  };
  for (const auto& [holds, message] : graph.conditions) {
    const Expr equality = holds->op == Op::Not ? holds[0] : holds;
    if (equality->op != (holds->op == Op::Not ? Op::Ne : Op::Eq)) continue;
    const auto first = class_of(equality[0]);
    const auto second = class_of(equality[1]);
    if (first == classes.end() || second == classes.end() || first == second) continue;
    first->insert(first->end(), second->begin(), second->end());
    classes.erase(second);
  }
  return classes;
}

bool has_negative_size(const Region& region, Substitution& at) {
  return std::ranges::any_of(region.instructions, [&](const Instruction& instruction) {
    const auto is_negative = [&](const Expr& size) { return is_true(lt(at(size), 0)); };
    const auto holds_one = [&](const Region& inner) { return has_negative_size(inner, at); };
    return std::ranges::any_of(instruction.result.shape, is_negative) ||
           std::ranges::any_of(instruction.regions, holds_one);
  });
}

/// `excuse` says where the conditions need not hold, as long as the nodes can run at all.
std::vector<ExcludedSize> excluded_sizes(const Graph& graph, const Expr& excuse) {
  std::vector<ExcludedSize> excluded;
  for (const std::vector<HostSymbol>& equal : equal_sizes(graph)) {
    for (const std::int64_t value : {0, 1}) {
      Substitution at;
      for (const HostSymbol& symbol : equal) at.add(symbol.variable, value);
      const auto fails = [&](const Condition& condition) { return is_false(at(condition.holds)); };
      if (std::ranges::any_of(graph.conditions, fails) &&
          (!is_true(at(excuse)) || has_negative_size(graph.body, at)))
        excluded.push_back({equal, value});
    }
  }
  return excluded;
}

/// Converters fold away whatever does not take the zero as data. The next pass numbers the values.
void make_results_need_a_zero(Region& body, const Span& span) {
  int id = 0;
  const auto add = [&](Primitive primitive, Values operands, DType dtype, Exprs shape = {},
                       Properties properties = {}) {
    Value result{--id, dtype, std::move(shape)};
    body.instructions.push_back(
        {primitive, std::move(operands), result, std::move(properties), {}, span});
    return result;
  };
  const Value zero = body.arguments.emplace_back(Value{--id, DType::Int32});
  const Value known = add(Constant, {}, DType::Int32, {}, {{"value", Expr(0)}});
  for (Value& result : body.results) {
    const bool is_bool = result.dtype == DType::Bool;
    const Value none =
        is_bool ? add(Greater, {zero, known}, DType::Bool) : add(Convert, {zero}, result.dtype);
    result = add(is_bool ? Or : Subtract, {result, none}, result.dtype, result.shape);
  }
}

/// A slice that takes the rest of an axis of unknown size gets a constant stop beyond it. Else a
/// converter could not infer the sizes of the other axes.
void open_slices(Region& region, const Builder& builder) {
  for (Instruction& instruction : region.instructions) {
    for (Region& inner : instruction.regions) open_slices(inner, builder);
    if (instruction.primitive != Slice) continue;
    auto& stops =
        std::get<Exprs>(std::ranges::find(instruction.properties, "stops", &Property::name)->value);
    for (std::size_t k = 0; k < stops.size(); ++k) {
      const Expr& size = instruction.operands[0].shape[k];
      if (!as_integer(size) &&
          is_true(builder.simplified(eq(stops[k], size) & le(size, INT32_MAX))))
        stops[k] = INT32_MAX;
    }
  }
}

}  // namespace

void legalise(Graph& graph, const Span& span, const std::function<Builder()>& builder) {
  const Target target = builder().target();
  if (target.library == Library::Any) return;
  const bool is_format = target.library != Library::TensorFlow;
  // A format has no use for flags: a failed check fills the results.
  if (is_format)
    graph.body.results.resize(graph.body.results.size() - std::exchange(graph.checks, {}).size());
  // Results with no elements are right whatever the sizes, so an empty batch needs no branch.
  const Expr excuse = is_format ? are_empty(graph.body.results) : boolean(false);
  graph.excluded_sizes = excluded_sizes(graph, excuse);
  for (Condition& condition : graph.conditions) condition.holds = condition.holds | excuse;
  if (is_format && !graph.conditions.empty()) make_results_need_a_zero(graph.body, span);
  graph.body = legalise_types(graph.body, builder());
  if (is_format) graph.body = legalise_scalars(graph.body, builder());
  if (target.library == Library::Onnx) graph.body = legalise_onnx_scalars(graph.body, builder());
  if (target.library == Library::LiteRt)
    graph.body = legalise_litert_scalars(graph.body, builder());
  graph.body = legalise_tensors(graph.body, builder());
  if (target.library != Library::Onnx) graph.body = legalise_ranks(graph.body, builder());
  open_slices(graph.body, builder());
  require_held(graph.body, graph.name, target);
}

}  // namespace opwright::portable
