#include "hooks/order_pieces.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/access.h"
#include "analysis/strided_view.h"

namespace opwright {
namespace {

using Tensors = std::vector<TensorId>;

void append(Tensors& tensors, const Tensors& more) {
  tensors.insert(tensors.end(), more.begin(), more.end());
}

Tensors read_by(const std::vector<Check>& checks) {
  Tensors read;
  for (const Check& check : checks) append(read, tensors_read(expressions_of(check)));
  return read;
}

/// Whether a stage adds elements of `tensor` together, and has a loop for each of its axes.
bool adds_up(const Program& program, const Compute& stage, TensorId tensor) {
  Exprs loads = loads_in(expressions_of(stage));
  std::erase_if(loads, [&](const Expr& load) { return load->tensor != tensor; });
  const auto has_shape = [&](const Loop& loop) { return is_static(loop, stage.loops); };
  if (stage.is_pointwise() || stage.combine != Combine::Add || loads.size() != 1 ||
      std::ranges::count(tensors_read({stage.init}), tensor) != 0 ||
      !tensors_read(program.tensors[stage.result].shape).empty() ||
      !std::ranges::all_of(stage.loops, has_shape) || is_collision_free(program, stage)) {
    return false;
  }
  const Exprs& index = loads.front()->args;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    const auto loop = std::ranges::find(stage.loops, index[axis], &Loop::variable);
    if (loop == stage.loops.end() || std::ranges::count(index, index[axis]) > 1 ||
        loop->begin != 0 ||
        !Facts(program).proves_equal(loop->end, program.tensors[tensor].shape[axis])) {
      return false;
    }
  }
  return true;
}

class Ordering {
 public:
  Ordering(const Cut& cut, std::set<TensorId> made)
      : cut_(cut),
        program_(cut.program),
        made_(std::move(made)),
        pending_(program_.checks),
        needs_(program_.tensors.size()) {
    for (const Stage& stage : program_.stages) {
      for (const TensorId result : results_of(stage))
        needs_[result] = tensors_read(program_, stage);
    }
    for (const CutProduct& product : cut.products) needs_[product.result] = product.operands();
    for (const CutCall& call : cut.calls) {
      for (const TensorId result : call.site.results) needs_[result] = call.site.operands();
    }
  }

  std::vector<PieceOrder::Step> run() && {
    for (const TensorId tensor : behind(roots())) {
      if (made_.contains(tensor) || program_.stage_of(tensor) != nullptr) continue;
      const auto product = std::ranges::find(cut_.products, tensor, &CutProduct::result);
      if (product != cut_.products.end()) {
        multiply(*product);
      } else {
        call(tensor);
      }
    }
    make(program_.results, false);
    return std::move(steps_);
  }

 private:
  Tensors roots() const {
    Tensors all = read_by(pending_);
    append(all, program_.results);
    return all;
  }

  /// What is yet to be made for `wanted`, each after what it needs.
  Tensors behind(const Tensors& wanted) const {
    Tensors order;
    std::set<TensorId> seen = made_;
    const auto visit = [&](const auto& self, TensorId tensor) -> void {
      if (!seen.insert(tensor).second) return;
      for (const TensorId operand : needs_[tensor]) self(self, operand);
      order.push_back(tensor);
    };
    for (const TensorId tensor : wanted) visit(visit, tensor);
    return order;
  }

  void multiply(const CutProduct& product) {
    const Tensors sums = sums_of(product.result);
    Tensors wanted;
    for (const TensorId operand : product.operands()) append(wanted, needs_[operand]);
    for (const TensorId sum : sums) append(wanted, needs_[sum]);
    std::erase(wanted, product.result);
    make(wanted, false);
    PieceOrder::Multiply step{product, pieces_of(product.left), pieces_of(product.right), sums};
    if (sums.empty()) {
      made_.insert(product.result);
    } else {
      step.addition = start(sums);
    }
    steps_.push_back({std::move(step)});
  }

  PieceOrder::Operand pieces_of(const MatrixOperand& operand) const {
    PieceOrder::Operand pieces{piece(program_, {operand.tensor})};
    if (operand.mask) pieces.mask = piece(program_, {*operand.mask});
    return pieces;
  }

  /// The stages that read a product, if each can take it a block at a time, and at once.
  Tensors sums_of(TensorId product) const {
    if (std::ranges::count(read_by(pending_), product) != 0) return {};
    const Tensors live = behind(roots());
    Tensors sums;
    for (const Compute& stage : computes_of(program_)) {
      Tensors others = needs_[stage.result];
      if (std::erase(others, product) == 0) continue;
      if (std::ranges::count(live, stage.result) == 0 || !is_ready(others) ||
          !adds_up(program_, stage, product)) {
        return {};
      }
      sums.push_back(stage.result);
    }
    return sums;
  }

  /// Makes the starting values of some stages. Gives the program that applies their updates.
  Program start(const Tensors& sums) {
    Program split = program_;
    Tensors updated;
    for (const TensorId sum : sums) {
      Compute& first = *split.compute_of(sum);
      Compute rest = first;
      first.loops.clear();
      first.updates.clear();
      const Tensor tensor = split.tensors[sum];
      rest.result = updated.emplace_back(split.declare(tensor.name, tensor.dtype, tensor.shape));
      rest.init = split.load(sum, rest.axes);
      split.stages.emplace_back(std::move(rest));
    }
    steps_.push_back({PieceOrder::Kernel{piece(split, sums)}});
    made_.insert(sums.begin(), sums.end());
    return piece(std::move(split), updated);
  }

  /// Whether no hook has yet to run for them.
  bool is_ready(const Tensors& tensors) const {
    return std::ranges::all_of(
        behind(tensors), [&](TensorId tensor) { return program_.stage_of(tensor) != nullptr; });
  }

  void call(TensorId result) {
    const auto found = std::ranges::find_if(cut_.calls, [&](const CutCall& candidate) {
      return std::ranges::count(candidate.site.results, result) != 0;
    });
    expect(found != cut_.calls.end(), "a tensor has neither a stage nor a hook");
    make(found->site.operands(), true);
    steps_.push_back(
        {PieceOrder::Call{static_cast<std::size_t>(found - cut_.calls.begin()), made_, pending_}});
    for (std::size_t i = 0; i < found->fallbacks.size(); ++i) {
      if (found->fallbacks[i] >= 0) made_.insert(found->site.results[i]);
    }
  }

  /// What only rearranges a tensor that exists gets a step of its own, which may need no kernel.
  void make(const Tensors& wanted, bool is_for_hook) {
    const auto is_view = [&](TensorId tensor) {
      if (made_.contains(tensor)) return false;
      const std::optional<StridedView> view = StridedView::of(program_, tensor);
      return view && made_.contains(view->source());
    };
    Tensors computed = wanted;
    std::erase_if(computed, is_view);
    compute(computed, take_ready_checks(), false);
    for (const TensorId tensor : wanted) {
      if (is_view(tensor)) compute({tensor}, {}, is_for_hook);
    }
  }

  std::vector<Check> take_ready_checks() {
    std::vector<Check> ready;
    for (Check& check : std::exchange(pending_, {})) {
      std::vector<Check>& list = is_ready(read_by({check})) ? ready : pending_;
      list.push_back(std::move(check));
    }
    return ready;
  }

  /// Also keeps what later steps need of the stages on the way, unless data decides its size.
  void compute(Tensors wanted, std::vector<Check> checks, bool is_for_hook) {
    append(wanted, read_by(checks));
    Tensors results = behind(wanted);
    Tensors later = roots();
    for (const TensorId tensor : behind(later)) {
      if (std::ranges::count(results, tensor) == 0) append(later, needs_[tensor]);
    }
    std::erase_if(results, [&](TensorId tensor) {
      return std::ranges::count(later, tensor) == 0 ||
             !tensors_read(program_.tensors[tensor].shape).empty();
    });
    if (results.empty() && checks.empty()) return;
    steps_.push_back(
        {PieceOrder::Kernel{piece(program_, results, std::move(checks)), is_for_hook}});
    made_.insert(results.begin(), results.end());
  }

  Program piece(Program part, Tensors results, std::vector<Check> checks = {}) const {
    std::erase_if(part.stages,
                  [&](const Stage& stage) { return made_.contains(results_of(stage).front()); });
    part.results = std::move(results);
    part.checks = std::move(checks);
    part = prune(std::move(part));
    Tensors read = read_by(part.checks);
    for (const Stage& stage : part.stages) append(read, tensors_read(part, stage));
    part.inputs.clear();
    for (const TensorId tensor : std::set(read.begin(), read.end())) {
      if (part.stage_of(tensor) == nullptr && !part.tensors[tensor].contents)
        part.inputs.push_back(tensor);
    }
    return part;
  }

  const Cut& cut_;
  const Program& program_;
  std::set<TensorId> made_;
  std::vector<Check> pending_;
  /// For each tensor, those that its stage or its hook reads.
  std::vector<Tensors> needs_;
  std::vector<PieceOrder::Step> steps_;
};

Tensors inputs_of(const PieceOrder::Step& step) {
  if (const auto* compute = std::get_if<PieceOrder::Kernel>(&step.action))
    return compute->program.inputs;
  Tensors inputs;
  if (const auto* multiply = std::get_if<PieceOrder::Multiply>(&step.action)) {
    for (const PieceOrder::Operand* operand : {&multiply->left, &multiply->right}) {
      append(inputs, operand->values.inputs);
      if (operand->mask) append(inputs, operand->mask->inputs);
    }
    append(inputs, multiply->addition.inputs);
  }
  return inputs;
}

}  // namespace

PieceOrder order_pieces(const Cut& cut, std::set<TensorId> made) {
  PieceOrder order{Ordering(cut, std::move(made)).run()};
  std::set<TensorId> needed(cut.program.results.begin(), cut.program.results.end());
  // A call that is declined may need anything that was made before it.
  bool precedes_call = false;
  for (PieceOrder::Step& step : std::views::reverse(order.steps)) {
    precedes_call |= std::holds_alternative<PieceOrder::Call>(step.action);
    for (const TensorId input : inputs_of(step)) {
      if (needed.insert(input).second && !precedes_call) step.released.push_back(input);
    }
  }
  for (const ProductSite& obstacle : cut.obstacles) {
    if (needed.contains(obstacle.marker)) order.obstacles.push_back(obstacle);
  }
  return order;
}

}  // namespace opwright
