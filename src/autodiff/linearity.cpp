#include "autodiff/linearity.h"
#include "ir/scan.h"

#include <algorithm>
#include <set>

namespace opwright {
namespace {

enum class Degree : std::uint8_t { Constant, Linear, Other };

/// Of a function that is linear in nothing.
Degree opaque(Degree operand) {
  return operand == Degree::Constant ? operand : Degree::Other;
}

class Degrees {
 public:
  Degrees(const Program& program, std::span<const TensorId> inputs)
      : tensors_(program.tensors.size(), Degree::Constant) {
    for (const TensorId input : inputs) tensors_[input] = Degree::Linear;
    // The adjoint follows a gradient rule, which need not be the transpose of anything.
    std::set<TensorId> under_rules;
    for (const GradientRule& rule : program.gradient_rules)
      under_rules.insert(rule.results.begin(), rule.results.end());
    const auto follow = [&](const auto& stage) {
      const Degree degree = of(stage);
      tensors_[stage.result] = under_rules.contains(stage.result) ? opaque(degree) : degree;
    };
    const auto flow = [&](TensorId from, TensorId to) {
      if (tensors_[from] <= tensors_[to]) return false;
      tensors_[to] = tensors_[from];
      done_.clear();
      return true;
    };
    follow_stages(
        program.stages, flow, [&](const Compute& stage) { follow(stage); },
        [&](const Sort& sort) { follow(sort); },
        [&](const Extern& call) { std::ranges::for_each(fallback_copies(program, call), follow); });
  }

  Degree of_tensor(TensorId tensor) const { return tensors_[tensor]; }

 private:
  Degree of(const Sort& sort) const { return opaque(of_tensor(sort.keys)); }

  Degree of(const Compute& stage) {
    Degree values = of(stage.init);
    Exprs control = bounds_of(stage.loops);
    for (const Update& update : stage.updates) {
      const bool adds = stage.combine == Combine::Add || stage.combine == Combine::Assign;
      values = std::max(values, of(update.value));
      if (!adds) values = opaque(values);
      append(control, update.index);
      control.push_back(update.guard);
    }
    return std::max(values, opaque(greatest(control)));
  }

  Degree of(const Expr& e) {
    if (!e->reads_memory) return Degree::Constant;
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    const Degree degree = derive(e);
    return done_[e] = is_float(e->type) ? degree : opaque(degree);
  }

  Degree greatest(std::span<const Expr> list) {
    Degree degree = Degree::Constant;
    for (const Expr& e : list) degree = std::max(degree, of(e));
    return degree;
  }

  /// Indices, bounds and conditions are no floats, so they are constant or spoil the whole.
  Degree derive(const Expr& e) {
    const Degree operands = greatest(e->args);
    switch (e->op) {
      case Op::Load: return std::max(of_tensor(e->tensor), operands);
      case Op::Cast:
      case Op::Narrow:
      case Op::Select:
      case Op::Add:
      case Op::Sub:
      case Op::Neg: return operands;
      case Op::Mul:
      case Op::Scale:
        return std::min(of(e[0]), of(e[1])) == Degree::Constant ? operands : Degree::Other;
      case Op::Div: return std::max(operands, opaque(of(e[1])));
      case Op::Pow: return is_constant(e[1], 1) ? operands : opaque(operands);
      case Op::Reduce: return e->reduction == Reduction::Sum ? operands : opaque(operands);
      default: return opaque(operands);
    }
  }

  std::vector<Degree> tensors_;
  ExprMap<Degree> done_;
};

}  // namespace

bool is_linear(const Program& program, std::span<const TensorId> inputs) {
  const Degrees degrees(program, inputs);
  return std::ranges::none_of(program.results, [&](TensorId result) {
    return is_float(program.tensors[result].dtype) && degrees.of_tensor(result) == Degree::Other;
  });
}

}  // namespace opwright
