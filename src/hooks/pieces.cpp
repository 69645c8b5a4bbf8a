#include "hooks/pieces.h"

#include <algorithm>
#include <utility>

#include "arrays/views.h"
#include "hooks/overriding.h"

namespace opwright {
namespace {

/// The one that replaces products: the innermost.
const Hook& matmul_hook_of(const Hooks& hooks) {
  const auto found = std::ranges::find_if(
      hooks.all(), [](const auto& hook) { return std::holds_alternative<MatmulHook>(*hook); });
  expect(found != hooks.all().end(), "a product was cut out for a hook that is not in force");
  return **found;
}

Array truth() {
  return dense_array(std::make_shared<bool>(true), DType::Bool, {});
}

/// A result shares memory with nothing, though a step may have given a view of another tensor.
std::vector<Array> take_results(const Program& program, const Workspace& workspace,
                                std::span<const Array* const> inputs) {
  std::set<const void*> taken = {nullptr};
  for (const Array* input : inputs) taken.insert(input->owner.get());
  for (const TensorId table : tables_of(program))
    taken.insert(program.tensors[table].contents->owner.get());
  std::vector<Array> results;
  for (const TensorId result : program.results) {
    const Array& made = workspace.arrays[result];
    if (const auto home = workspace.homes.find(result); home != workspace.homes.end()) {
      results.push_back(home->second);
    } else {
      const bool is_own = made.data == made.owner.get() && taken.insert(made.data).second;
      results.push_back(is_own ? dense_array(made.owner, made.dtype, made.shape)
                               : new_array(made.dtype, made.shape));
    }
    if (results.back().data != made.data) copy_elements(made, results.back());
  }
  return results;
}

}  // namespace

Pieces::Kernel::Kernel(PieceOrder::Kernel step, Engine engine)
    : piece(std::move(step.program), engine), is_for_hook(step.is_for_hook) {}

Pieces::Pieces(Program program, Engine engine)
    : op_(program.sites->op), engine_(engine), cut_(cut_sites(std::move(program))) {
  std::set<TensorId> given(cut_.program.inputs.begin(), cut_.program.inputs.end());
  for (const TensorId table : tables_of(cut_.program)) given.insert(table);
  for (const ProductSite& obstacle : cut_.obstacles) given.insert(obstacle.marker);
  order(std::move(given));
}

Pieces::Pieces(Cut cut, std::set<TensorId> made, std::string op, Engine engine)
    : op_(std::move(op)), engine_(engine), cut_(std::move(cut)) {
  order(std::move(made));
}

void Pieces::order(std::set<TensorId> made) {
  PieceOrder order = order_pieces(cut_, std::move(made));
  obstacles_ = std::move(order.obstacles);
  for (auto& [action, released] : order.steps) {
    if (auto* compute = std::get_if<PieceOrder::Kernel>(&action)) {
      steps_.emplace_back(std::in_place_type<Kernel>, std::move(*compute), engine_);
    } else if (const auto* product = std::get_if<PieceOrder::Multiply>(&action)) {
      steps_.emplace_back(std::in_place_type<BlockedProduct>, *product, engine_);
    } else {
      steps_.emplace_back(std::in_place_type<Call>, std::get<PieceOrder::Call>(std::move(action)));
    }
    released_.push_back(std::move(released));
  }
}

Results Pieces::run(const Hooks& hooks, std::span<const Scalar> symbols,
                    std::span<const Array* const> inputs, const Shapes& shapes,
                    const Allocate& allocate) const {
  const Program& program = cut_.program;
  Workspace workspace{hooks, symbols, std::vector<Array>(program.tensors.size())};
  for (std::size_t i = 0; i < inputs.size(); ++i) workspace.arrays[program.inputs[i]] = *inputs[i];
  for (const TensorId table : tables_of(program))
    workspace.arrays[table] = *program.tensors[table].contents;
  for (const ProductSite& obstacle : cut_.obstacles) workspace.arrays[obstacle.marker] = truth();
  for (int i = 0; allocate && i < std::ssize(shapes); ++i) {
    Array home = dense_array({}, program.tensors[program.results[i]].dtype, shapes[i]);
    home.data = allocate(i, home.dtype, home.shape);
    workspace.homes[program.results[i]] = std::move(home);
  }
  run_steps(workspace);
  return {.arrays = take_results(program, workspace, inputs), .arithmetic = workspace.arithmetic};
}

void Pieces::run_steps(Workspace& workspace) const {
  for (const ProductSite& site : obstacles_)
    std::get<MatmulHook>(matmul_hook_of(workspace.hooks)).miss(op_, site.obstacle, site.span);
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    if (const auto* compute = std::get_if<Kernel>(&steps_[i])) {
      const std::optional<Array> view = compute->piece.view(workspace);
      std::vector<Array> arrays = view && (compute->is_for_hook || is_row_major(*view))
                                      ? std::vector{*view}
                                      : compute->piece.run(workspace, workspace.symbols);
      for (std::size_t k = 0; k < arrays.size(); ++k)
        workspace.arrays[compute->piece.program().results[k]] = std::move(arrays[k]);
    } else if (const auto* product = std::get_if<BlockedProduct>(&steps_[i])) {
      multiply(*product, workspace);
    } else {
      const Call& call = std::get<Call>(steps_[i]);
      if (!run_override(cut_.program, cut_.calls[call.step.call], workspace))
        return after_declining(call).run_steps(workspace);
    }
    for (const TensorId tensor : released_[i]) workspace.arrays[tensor] = {};
  }
}

void Pieces::multiply(const BlockedProduct& step, Workspace& workspace) const {
  const Hook& innermost = matmul_hook_of(workspace.hooks);
  const auto& hook = std::get<MatmulHook>(innermost);
  const Hooks others = workspace.hooks.without(innermost);
  Report::Product entry = step.run(workspace, [&](const Array& a, const Array& b, const Array& c) {
    hook.multiply(a, b, c, others);
  });
  if (!hook.report || std::min({entry.batch, entry.rows, entry.inner, entry.columns}) == 0) return;
  entry.op = hook.label.empty() ? op_ : hook.label;
  entry.is_backward |= hook.is_backward;
  hook.report->add(entry);
}

const Pieces& Pieces::after_declining(const Call& call) const {
  return call.declined.get([&] {
    Cut rest = decline(cut_, call.step.call);
    rest.program.checks = call.step.pending;
    return std::make_unique<Pieces>(std::move(rest), call.step.made, op_, engine_);
  });
}

}  // namespace opwright
