#include "hooks/routine.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "arrays/views.h"
#include "ir/evaluate.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

struct Routine : Callee {
  /// The operands, and then the results.
  std::vector<TensorId> tensors;
  /// How many of those, from the first, are steps; and how many are steps or sizes.
  std::size_t steps = 0;
  std::size_t scalars = 0;
  /// It has a symbol for each of the scalars.
  Program declarations;
  Procedure body;
};

Scalar scalar_in(const Array& array) {
  return read_element(array.data, array.dtype);
}

/// Makes each step of a body one more symbol.
Program without_steps(Program program) {
  for (const Loop& step : std::exchange(program.steps, {})) {
    program.symbols.push_back({step.variable});
    if (step.end->reads_memory || step.end == kEndless) {
      program.has_modest_arithmetic = false;
    } else {
      program.assumptions.push_back(lt(step.variable, step.end));
    }
  }
  return program;
}

/// Puts one more symbol in the place of each tensor that the sizes of `tensors` read. Gives those.
std::vector<TensorId> make_sizes_symbols(Program& program, const std::vector<TensorId>& tensors) {
  Exprs shapes;
  for (const TensorId tensor : tensors) append(shapes, program.tensors[tensor].shape);
  std::vector<TensorId> sizes = tensors_read(shapes);
  if (sizes.empty()) return sizes;
  Substitution symbols;
  for (const TensorId size : sizes) {
    const Expr value = program.load(size, {});
    program.symbols.push_back({variable(program.tensors[size].name, value->type), false});
    symbols.add(value, program.symbols.back().variable);
  }
  program.has_modest_arithmetic = false;
  program = map_expressions(std::move(program), [&](const Expr& e) { return symbols(e); });
  return sizes;
}

}  // namespace

Extern call_routine(Program& program, std::string name, const std::vector<TensorId>& operands,
                    std::vector<TensorId> results, const Span& span, Procedure body) {
  const auto routine = std::make_shared<Routine>();
  routine->name = std::move(name);
  routine->body = std::move(body);
  std::vector<TensorId>& all = routine->tensors;
  for (const Loop& step : program.steps)
    all.push_back(program.define("step", DType::Int64, {}, {}, step.variable, span));
  routine->steps = all.size();
  routine->declarations = declarations_of(program);
  std::vector<TensorId> arrays = operands;
  append(arrays, results);
  append(all, make_sizes_symbols(routine->declarations, arrays));
  routine->scalars = all.size();
  append(all, arrays);
  return {routine, {all.begin(), all.end() - std::ssize(results)}, std::move(results), {}, span};
}

std::vector<Array> run_routine(const Extern& call, const Hooks& hooks,
                               std::span<const Scalar> symbols, const Locate& locate) {
  const auto& routine = dynamic_cast<const Routine&>(*call.callee);
  Frame frame{hooks, {symbols.begin(), symbols.end()}};
  for (std::size_t i = 0; i < routine.scalars; ++i)
    frame.symbols.push_back(scalar_in(locate(i, {})));
  Shapes shapes = shapes_of(routine.declarations, routine.tensors, frame.symbols);
  frame.symbols.resize(symbols.size() + routine.steps);
  std::vector<Array> results;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Array& array = frame.arrays[routine.tensors[i]] = locate(i, std::move(shapes[i]));
    if (i >= call.operands.size()) results.push_back(array);
  }
  routine.body(frame);
  return results;
}

Program declarations_of(const Program& program) {
  return without_steps(
      {.symbols = program.symbols, .tensors = program.tensors, .steps = program.steps});
}

Program outline_stages(Program program, std::vector<TensorId> results,
                       const std::set<TensorId>& inside) {
  program = without_steps(std::move(program));
  program.results = std::move(results);
  program.checks.clear();
  std::erase_if(program.stages, [&](const Stage& stage) {
    return std::ranges::none_of(results_of(stage), [&](TensorId tensor) {
      return program.is_result(tensor) || inside.contains(tensor);
    });
  });
  program = prune(std::move(program));
  std::set<TensorId> inputs;
  for (const Stage& stage : program.stages) {
    for (const TensorId tensor : tensors_read(program, stage)) {
      if (program.stage_of(tensor) == nullptr && !program.tensors[tensor].contents)
        inputs.insert(tensor);
    }
  }
  program.inputs.assign(inputs.begin(), inputs.end());
  return program;
}

Subprogram::Subprogram(Program program, const Compile& compile)
    : program_(std::move(program)),
      sizes_(make_sizes_symbols(program_, program_.inputs)),
      run_(compile(program_)) {
  if (program_.stages.size() == 1) view_ = StridedView::of(program_, program_.results.front());
}

Frame Subprogram::with_sizes(Frame frame) const {
  for (const TensorId size : sizes_) frame.symbols.push_back(scalar_in(frame.arrays.at(size)));
  return frame;
}

Array Subprogram::result(Frame frame, const std::function<bool(const Array&)>& suits) const {
  frame = with_sizes(std::move(frame));
  if (view_ && suits) {
    const std::shared_ptr<const Array>& table = program_.tensors[view_->source()].contents;
    ExprMap<Scalar> known = bind_symbols(program_.symbols, frame.symbols);
    const std::optional<Array> view =
        view_->locate(table ? *table : frame.arrays.at(view_->source()), known);
    if (view && suits(*view)) return *view;
  }
  const TensorId result = program_.results.front();
  frame.arrays[result] = new_array(program_.tensors[result].dtype,
                                   shapes_of(program_, program_.results, frame.symbols).front());
  run_(frame);
  return frame.arrays[result];
}

}  // namespace opwright
