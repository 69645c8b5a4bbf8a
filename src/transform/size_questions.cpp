#include "transform/size_questions.h"

#include <algorithm>
#include <array>
#include <utility>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/magnitudes.h"
#include "analysis/variables.h"
#include "ir/traverse.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

constexpr std::int64_t kLargestExactWindow = 7;
constexpr std::int64_t kLargestExactChannels = 8;
/// A last axis may be the width of an image.
constexpr std::int64_t kLargestExactLastAxis = 4;
constexpr std::array<std::int64_t, 3> kExactStates = {8, 16, 32};
constexpr std::size_t kContenderBits = 30;

/// Every loop around a stage and in it, those of its reductions included.
Loops all_loops(const Program& program, const Compute& stage, const Loops& steps) {
  Loops loops = joined({steps, axis_loops(program, stage), stage.loops});
  for (const Expr& e : reductions_in(expressions_of(stage))) loops.push_back({e[0], e[1], e[2]});
  return loops;
}

/// A window is a loop that the result's index ignores, and that shares a load's index with another.
void ask_for_windows(const Program& program, const Compute& stage, const Loops& steps,
                     Specialisation& sizes) {
  const Loops loops = all_loops(program, stage, steps);
  Loops summed = loops_without(loops, joined({stage.axes, variables_of(steps)}));
  for (const Update& update : stage.updates)
    summed = loops_without(summed, variables_in(loops, update.index));
  for (const Expr& index : indices_read(expressions_of(stage))) {
    const Exprs outside_loads = nodes_of(index, [](const Expr& e) { return e->op != Op::Load; });
    const Exprs together = common(outside_loads, variables_of(loops));
    for (const Loop& loop : summed) {
      if (together.size() > 1 && contains(together, loop.variable) && sizes.knows(loop.extent()))
        sizes.exact_within(loop.extent(), 1, kLargestExactWindow);
    }
  }
}

/// Where an index adds two loops of unknown length, `invert_writes` must know the longer.
void ask_for_shifts(const Program& program, const Compute& stage, const Loops& steps,
                    Specialisation& sizes) {
  const Loops loops = all_loops(program, stage, steps);
  Exprs indices = indices_read(expressions_of(stage));
  for (const Update& update : stage.updates) indices = joined({indices, update.index});
  for (const Expr& index : indices) {
    Loops shifts = loops_used(loops, index);
    std::erase_if(shifts, [&](const Loop& loop) {
      const std::optional<Affine> line = as_affine(index, loop.variable);
      return !line || (line->slope != 1 && line->slope != -1) || !sizes.knows(loop.extent()) ||
             constant_extent(loop);
    });
    const auto is_short = [&](int i) {
      return sizes.may_assume(le(shifts[i].extent(), kLongestShift * shifts[1 - i].extent()));
    };
    if (shifts.size() == 2 && !index->reads_memory && !is_short(1)) is_short(0);
  }
}

/// How many elements an index takes in, if it is a loop's variable or has the digits of a group and
/// its member. With a constant stride and a loop of unknown length, it is more likely a window.
std::optional<Expr> span_of(const Loops& loops, const Expr& index) {
  const Loops digits = loops_used(loops, index);
  if (digits.size() == 1 && index == digits[0].variable && digits[0].begin == 0)
    return digits[0].end;
  if (digits.size() != 2 || digits[0].begin != 0 || digits[1].begin != 0) return std::nullopt;
  const Expr span = digits[0].end * digits[1].end;
  for (const int group : {0, 1}) {
    const Loop& member = digits[1 - group];
    if (canonical(index - digits[group].variable * member.end - member.variable) == 0 &&
        (as_integer(span) || !as_integer(member.end)))
      return span;
  }
  return std::nullopt;
}

/// Loops that index an axis of an input, or of what they write, most often span it, though no
/// assert says so.
void ask_for_spans(const Program& program, const Compute& stage, const Loops& steps,
                   Specialisation& sizes) {
  const Loops loops = all_loops(program, stage, steps);
  Exprs accesses = loads_in(expressions_of(stage));
  std::erase_if(accesses,
                [&](const Expr& load) { return !contains(program.inputs, load->tensor); });
  for (const Update& update : stage.updates)
    accesses.push_back(program.load(stage.result, update.index));
  for (const Expr& load : accesses) {
    const Exprs& shape = program.tensors[load->tensor].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Expr> span = span_of(loops, load[axis]);
      if (span && span != shape[axis] && sizes.knows(*span) && sizes.knows(shape[axis]) &&
          (load->tensor != stage.result ||
           (shape[axis]->op == Op::Variable && (*span)->op == Op::Variable)))
        sizes.may_assume(eq(*span, shape[axis]));
    }
  }
}

/// In an input that is sampled, windowed or scattered, the channels are the axes that are only
/// walked along, other than the batch.
void ask_for_channels(const Program& program, const Compute& stage, Specialisation& sizes) {
  for (const Expr& load : loads_in(expressions_of(stage))) {
    const Tensor& tensor = program.tensors[load->tensor];
    if (!contains(program.inputs, load->tensor) || tensor.layout.size() < 3) continue;
    std::vector<Exprs> indices = {load->args};
    for (const Update& update : stage.updates) {
      if (update.index.size() == load->args.size()) indices.push_back(update.index);
    }
    for (const Exprs& index : indices) {
      const auto is_computed = [](const Expr& e) { return !e->args.empty(); };
      if (std::ranges::count_if(index, is_computed) < (index.size() == 3 ? 1 : 2)) continue;
      for (const int axis : std::span(tensor.layout).subspan(1)) {
        if (index[axis]->op == Op::Variable && index[axis] == load[axis])
          sizes.exact_within(tensor.shape[axis], 1, kLargestExactChannels);
      }
    }
  }
}

/// The winner among updates that collide is recorded in 32 bits, if their number allows.
void ask_for_contenders(const Program& program, const Compute& stage, Specialisation& sizes) {
  if (stage.combine == Combine::Add || stage.is_pointwise()) return;
  const Exprs determined = determined_variables(Facts(program).within(stage.loops), stage);
  const Loops open = loops_without(stage.loops, determined);
  if (open.size() > 2) return;
  for (const Loop& loop : open) {
    if (sizes.knows(loop.extent()))
      sizes.may_assume(le(loop.extent(), std::int64_t{1} << (kContenderBits / open.size())));
  }
}

/// The last axis of a scan's state is a constant of the model, and a few vectors long at the most.
void ask_for_states(const Program& program, const Scan& scan, Specialisation& sizes) {
  for (const Carry& carry : scan.carries) {
    const Exprs& shape = program.tensors[carry.previous].shape;
    if (shape.size() < 2 || shape.back()->op != Op::Variable || shape.back() == scan.count ||
        !sizes.knows(shape.back()))
      continue;
    for (const std::int64_t size : kExactStates) sizes.exact_within(shape.back(), size, size);
  }
}

/// The sizes that must be positive for an ordinary call: extents and divisors.
Exprs derived_sizes(const Program& program, const Specialisation& sizes) {
  Exprs derived;
  const auto add = [&](const Expr& e) {
    if (sizes.knows(e) && !e->variables.empty() && !contains(derived, e)) derived.push_back(e);
  };
  for_each_of<Compute>(program.stages, [&](const Compute& stage, const Loops& steps) {
    for (const Loop& loop : all_loops(program, stage, steps)) add(loop.extent());
    for (const Expr& e : nodes_of(expressions_of(stage))) {
      if ((e->op == Op::FloorDiv || e->op == Op::Mod) && e->type == DType::Int64) add(e[1]);
    }
  });
  return derived;
}

Expr ordinary_sizes(const Program& program, const Exprs& derived) {
  Expr ordinary = boolean(true);
  for (const auto& [symbol, is_size] : program.symbols) {
    if (is_float(symbol->type)) continue;
    ordinary = ordinary & (le(is_size ? 1 : -kOrdinaryLimit, symbol) & le(symbol, kOrdinaryLimit));
  }
  for (const Expr& size : derived) ordinary = ordinary & le(1, size);
  return ordinary;
}

void ask_for_constants(const Program& program, const Exprs& derived, Specialisation& sizes) {
  for_each_of<Compute>(program.stages, [&](const Compute& stage, const Loops& steps) {
    ask_for_windows(program, stage, steps, sizes);
    ask_for_shifts(program, stage, steps, sizes);
    ask_for_spans(program, stage, steps, sizes);
    ask_for_channels(program, stage, sizes);
    ask_for_contenders(program, stage, sizes);
    // A lone row of a scan is faster without vectors.
    for (const Loop& loop : steps.empty() ? Loops() : all_loops(program, stage, {})) {
      if (loop.end->op == Op::Variable && sizes.knows(loop.end)) sizes.exact_within(loop.end, 1, 1);
    }
  });
  for_each_of<Scan>(program.stages, [&](const Scan& s) { ask_for_states(program, s, sizes); });
  for (const TensorId input : program.inputs) {
    const Tensor& tensor = program.tensors[input];
    if (tensor.layout.size() > 1)
      sizes.exact_within(tensor.shape[tensor.layout.back()], 1, kLargestExactLastAxis);
  }
  // One size divided by another is a number of groups, or of the members of one.
  for (const Expr& e : nodes_of(derived)) {
    if (e->op == Op::FloorDiv && e->type == DType::Int64 && !e[1]->variables.empty())
      sizes.exact_within(e, 1, e[0]->op == Op::Variable ? kLargestExactChannels : 1);
  }
}

}  // namespace

Program ask_about_sizes(Program program, Specialisation& sizes) {
  const Exprs derived = derived_sizes(program, sizes);
  const Expr modest = modest_arithmetic(program, sizes, kOrdinaryLimit);
  const bool is_ordinary = sizes.decide(ordinary_sizes(program, derived));
  program.has_modest_arithmetic = is_ordinary && sizes.may_assume(modest);
  if (is_ordinary) ask_for_constants(program, derived, sizes);
  const Exprs relied_on = std::exchange(program.assumptions, sizes.conditions());
  std::erase_if(program.assumptions, [&](const Expr& e) { return e == modest || e == ~modest; });
  const Facts facts(program);
  for (const Expr& no_overflow : relied_on) {
    if (!follows_from_ranges(no_overflow, facts)) sizes.decide(no_overflow);
  }
  return program;
}

}  // namespace opwright
