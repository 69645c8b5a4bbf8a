#include "autodiff/row_sparse.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/variables.h"

namespace opwright {
namespace {

class Splitter {
 public:
  explicit Splitter(const Program& backward) : pass_{backward, backward, backward} {
    pass_.measure.results.clear();
    pass_.list.results.clear();
    pass_.list.checks.clear();
    pass_.compute.checks.clear();
  }

  /// A gradient is a chain of stages, each of which starts from the one before.
  void compress(TensorId gradient) {
    Program& compute = pass_.compute;
    const Expr count = counts_.emplace_back(variable("rows"));
    const Expr rows = compute.tensors[gradient].shape[0];
    std::vector<TensorId>& lists = pass_.list.results;
    const std::ptrdiff_t first = std::ssize(lists);
    for (TensorId link = gradient; link >= 0;) {
      Compute& stage = *compute.compute_of(link);
      for (Update& update : stage.updates) update.index[0] = slot_of(stage, update, rows);
      compute.tensors[link].shape[0] = count;
      expect(is_constant(stage.init, 0) ||
                 (stage.init->op == Op::Load && stage.init->args == stage.axes),
             "a gradient is not a sum of scatters");
      link = stage.init->tensor;
    }
    const TensorId tally =
        pass_.list.define("lists", DType::Int64, {}, {}, std::ssize(lists) - first, {});
    lists.insert(lists.begin() + first, tally);
  }

  RowSparsePass finish() && {
    for (const Expr& count : counts_) pass_.compute.symbols.push_back({count});
    for (Program* program : {&pass_.measure, &pass_.list, &pass_.compute})
      *program = prune(std::move(*program));
    return std::move(pass_);
  }

 private:
  /// The Max or Min of `value` over the iterations in which `loop` runs, as a new symbol.
  Expr measured(Combine combine, const Expr& value, const Loop& loop, const Compute& stage) {
    pass_.measure.results.push_back(pass_.measure.define(
        "bound", DType::Int64, {}, identity_of(reduction_of(combine), DType::Int64), combine,
        loops_behind(stage.loops, {loop.begin, loop.end}), {{{}, value, lt(loop.begin, loop.end)}},
        stage.span));
    const Symbol symbol{variable("bound"), false};
    pass_.list.symbols.push_back(symbol);
    pass_.compute.symbols.push_back(symbol);
    return symbol.variable;
  }

  /// Adds an axis for `loop` to a list. Ragged loops that lie end to end share one run of places,
  /// unless the row also depends on which run it is in.
  void add_axis(const Loop& loop, const Compute& stage, const Expr& row, Exprs& shape,
                Exprs& place) {
    if (is_static(loop, stage.loops)) {
      shape.push_back(maximum(loop.extent(), 0));
      place.push_back(loop.variable - loop.begin);
    } else if (uses_any(row, variables_in(stage.loops, {loop.begin}))) {
      shape.push_back(maximum(measured(Combine::Max, loop.extent(), loop, stage), 0));
      place.push_back(loop.variable - loop.begin);
    } else {
      const Expr begin = measured(Combine::Min, loop.begin, loop, stage);
      const Expr end = measured(Combine::Max, loop.end, loop, stage);
      shape.push_back(maximum(end, begin) - begin);
      place.push_back(loop.variable - begin);
    }
  }

  /// Lists the rows that an update names, and gives the load of the number that replaces its row.
  Expr slot_of(const Compute& stage, const Update& update, const Expr& rows) {
    const Expr& row = update.index[0];
    Exprs shape;
    Exprs place;
    for (const Loop& loop : loops_used(stage.loops, row)) add_axis(loop, stage, row, shape, place);

    Program& list = pass_.list;
    const Expr guard = update.guard & inside(row, rows);
    Exprs users = joined({place, {guard}});
    // A ragged loop that the row ignores still decides whether it is read at all.
    for (const Loop& loop : stage.loops) {
      if (!is_static(loop, stage.loops)) users.push_back(loop.variable);
    }
    list.results.push_back(list.define("rows", DType::Int64, shape, -1, Combine::Max,
                                       loops_behind(stage.loops, users), {{place, row, guard}},
                                       stage.span));

    Program& compute = pass_.compute;
    compute.inputs.push_back(compute.declare("slots", DType::Int64, shape));
    return compute.load(compute.inputs.back(), place);
  }

  RowSparsePass pass_;
  Exprs counts_;
};

}  // namespace

bool has_row_sparse_gradient(const Program& program, TensorId input) {
  const auto is_dense = [&](const Expr& load) {
    return load->tensor == input && !load[0]->reads_memory;
  };
  return !program.tensors[input].shape.empty() &&
         std::ranges::none_of(program.stages, [&](const Stage& stage) {
           if (std::holds_alternative<Scan>(stage))
             return contains(tensors_read(program, stage), input);
           return std::ranges::any_of(loads_in(expressions_of(stage)), is_dense);
         });
}

RowSparsePass make_row_sparse(const Program& backward, std::span<const std::size_t> sparse) {
  Splitter splitter(backward);
  for (const std::size_t position : sparse) splitter.compress(backward.results[position]);
  return std::move(splitter).finish();
}

}  // namespace opwright
