#include "hooks/piece.h"

#include <algorithm>
#include <utility>

#include "arrays/views.h"
#include "ir/evaluate.h"

namespace opwright {

namespace {

/// Scalars that follow from the symbols, such as a hook is given, are not worth a kernel.
bool is_trivial(const Program& program) {
  return program.checks.empty() && std::ranges::all_of(program.stages, [](const Stage& any) {
           const auto* stage = std::get_if<Compute>(&any);
           return stage != nullptr && stage->is_pointwise() && stage->axes.empty() &&
                  !stage->init->reads_memory && !stage->init->has_reduce;
         });
}

}  // namespace

Piece::Piece(Program program, Engine engine)
    : program_(std::move(program)), engine_(is_trivial(program_) ? Engine::Interpreter : engine) {
  if (program_.stages.size() == 1 && program_.checks.empty())
    view_ = StridedView::of(program_, results_of(program_.stages.front()).front());
}

std::optional<Array> Piece::view(const Workspace& workspace) const {
  if (!view_) return std::nullopt;
  ExprMap<Scalar> known = bind_symbols(program_.symbols, workspace.symbols);
  return view_->locate(workspace.arrays[view_->source()], known);
}

std::vector<Array> Piece::run(Workspace& workspace, std::span<const Scalar> symbols) const {
  const Executable& executable =
      executable_.get([&] { return std::make_unique<Executable>(program_, engine_); });
  std::vector<const Array*> inputs;
  for (const TensorId input : program_.inputs) inputs.push_back(&workspace.arrays[input]);

  std::vector<Array> placed(program_.results.size());
  const Allocate allocate = [&](int index, DType dtype, std::span<const std::int64_t> shape) {
    const auto home = workspace.homes.find(program_.results[index]);
    placed[index] = home != workspace.homes.end() ? home->second
                                                  : new_array(dtype, {shape.begin(), shape.end()});
    return placed[index].data;
  };
  Results results = executable.run({engine_}, symbols, inputs,
                                   shapes_of(program_, program_.results, symbols), allocate);
  workspace.arithmetic += results.arithmetic;
  return engine_ == Engine::Compiled ? placed : results.arrays;
}

}  // namespace opwright
