#include "transform/specialise.h"

#include <algorithm>
#include <utility>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "ir/evaluate.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr std::int64_t kLargestExactWindow = 7;
constexpr std::int64_t kLargestExactChannels = 4;
constexpr std::int64_t kOrdinaryLimit = (std::int64_t{1} << 31) - 1;

void make_size_checks(Program& program, Specialisation& sizes) {
  std::erase_if(program.checks, [&](const Check& check) {
    const auto is_known = [&](const Expr& e) { return sizes.knows(e); };
    if (!check.loops.empty() || !std::ranges::all_of(expressions_of(check), is_known)) return false;
    if (!sizes.decide(check.failure)) return true;
    std::vector<Scalar> details;
    for (const Expr& detail : check.details) details.push_back(sizes.peek(detail));
    throw error_of(check, details);
  });
}

/// Every loop of a stage, those of its reductions included.
Loops all_loops(const Program& program, const Stage& stage) {
  Loops loops = axis_loops(program, stage);
  loops.insert(loops.end(), stage.loops.begin(), stage.loops.end());
  for (const Expr& e :
       nodes_of(expressions_of(stage), [](const Expr& e) { return e->has_reduce; })) {
    if (e->op == Op::Reduce) loops.push_back({e[0], e[1], e[2]});
  }
  return loops;
}

/// The variables that an index is computed from, other than through a load.
Exprs direct_variables(const Expr& index) {
  Exprs nodes = nodes_of(index, [](const Expr& e) { return e->op != Op::Load; });
  std::erase_if(nodes, [](const Expr& e) { return e->op != Op::Variable; });
  return nodes;
}

/// A window is a loop that the result's index ignores, and that shares a load's index with another.
void ask_for_windows(const Program& program, const Stage& stage, Specialisation& sizes) {
  const Loops loops = all_loops(program, stage);
  const Exprs variables = variables_of(loops);
  Exprs written = stage.axes;
  for (const Update& update : stage.updates)
    written.insert(written.end(), update.index.begin(), update.index.end());
  for (const Expr& load : loads_in(expressions_of(stage))) {
    for (const Expr& index : load->args) {
      Exprs together = direct_variables(index);
      std::erase_if(together, [&](const Expr& v) { return !contains(variables, v); });
      if (together.size() < 2) continue;
      for (const Loop& loop : loops) {
        const auto names = [&](const Expr& e) { return uses(e, loop.variable); };
        if (contains(together, loop.variable) && std::ranges::none_of(written, names) &&
            sizes.knows(loop.extent())) {
          sizes.exact_within(loop.extent(), 1, kLargestExactWindow);
        }
      }
    }
  }
}

/// A loop that indexes an axis of an input most often spans it, though no assert says so.
void ask_for_spans(const Program& program, const Stage& stage, Specialisation& sizes) {
  const Loops loops = all_loops(program, stage);
  for (const Expr& load : loads_in(expressions_of(stage))) {
    if (std::ranges::count(program.inputs, load->tensor) == 0) continue;
    const Exprs& shape = program.tensors[load->tensor].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const auto loop = std::ranges::find(loops, load[axis], &Loop::variable);
      if (loop != loops.end() && loop->begin == 0 && loop->end != shape[axis] &&
          sizes.knows(loop->end))
        sizes.may_assume(eq(loop->end, shape[axis]));
    }
  }
}

/// Channels come last, or else just after the batch, and before axes that are sampled or windowed.
void ask_for_channels(const Program& program, TensorId input, Specialisation& sizes) {
  const Tensor& tensor = program.tensors[input];
  if (tensor.layout.size() < 2) return;
  sizes.exact_within(tensor.shape[tensor.layout.back()], 1, kLargestExactChannels);
  if (tensor.layout.size() == 2) return;
  bool is_first = false;
  for (const Stage& stage : program.stages) {
    std::vector<Exprs> indices;
    for (const Expr& load : loads_in(expressions_of(stage))) {
      if (load->tensor == input) indices.push_back(load->args);
    }
    // What is scattered has the channels of its source.
    for (const Update& update : stage.updates) {
      if (!indices.empty() && update.index.size() == tensor.shape.size() &&
          update.index[tensor.layout[1]] == indices[0][tensor.layout[1]])
        indices.push_back(update.index);
    }
    for (const Exprs& index : indices) {
      const auto is_computed = [&](int axis) { return !index[axis]->args.empty(); };
      is_first |= index[tensor.layout[1]]->op == Op::Variable &&
                  std::ranges::all_of(std::span(tensor.layout).subspan(2), is_computed);
    }
  }
  if (is_first) sizes.exact_within(tensor.shape[tensor.layout[1]], 1, kLargestExactChannels);
}

/// The sizes that must be positive for an ordinary call: extents and divisors.
Exprs derived_sizes(const Program& program, const Specialisation& sizes) {
  Exprs derived;
  const auto add = [&](const Expr& e) {
    if (sizes.knows(e) && !e->variables.empty() && !contains(derived, e)) derived.push_back(e);
  };
  for (const Stage& stage : program.stages) {
    for (const Loop& loop : all_loops(program, stage)) add(loop.extent());
    for (const Expr& e : nodes_of(expressions_of(stage))) {
      if ((e->op == Op::FloorDiv || e->op == Op::Mod) && e->type == DType::Int64) add(e[1]);
    }
  }
  return derived;
}

void ask_about_sizes(const Program& program, Specialisation& sizes) {
  const Exprs derived = derived_sizes(program, sizes);
  Expr ordinary = boolean(true);
  for (const auto& [symbol, is_size] : program.symbols) {
    if (is_float(symbol->type)) continue;
    ordinary = ordinary & (le(is_size ? 1 : -kOrdinaryLimit, symbol) & le(symbol, kOrdinaryLimit));
  }
  for (const Expr& size : derived) ordinary = ordinary & le(1, size);
  if (!sizes.decide(ordinary)) return;

  for (const Stage& stage : program.stages) {
    ask_for_windows(program, stage, sizes);
    ask_for_spans(program, stage, sizes);
  }
  for (const TensorId input : program.inputs) ask_for_channels(program, input, sizes);
  // One size divided by another is a number of groups.
  for (const Expr& e : nodes_of(derived)) {
    if (e->op == Op::FloorDiv && e->type == DType::Int64 && !e[1]->variables.empty())
      sizes.may_assume(eq(e, 1));
  }
}

void add_terms(const Expr& condition, bool holds, Exprs& terms) {
  if (condition->op == Op::Not) return add_terms(condition[0], !holds, terms);
  if (condition->op == (holds ? Op::And : Op::Or)) {
    for (const Expr& operand : condition->args) add_terms(operand, holds, terms);
  } else if (condition->op == Op::Ne && !holds && condition[0]->type == DType::Int64) {
    terms.push_back(eq(condition[0], condition[1]));
  } else if (condition->op != Op::And && condition->op != Op::Or) {
    terms.push_back(holds ? condition : ~condition);
  }
}

/// Simplifies each assumption by those before it, so that its atoms are spelled as the stages' are.
void normalise_assumptions(Program& program, Specialisation& sizes) {
  Exprs terms;
  for (const Expr& assumption : std::exchange(program.assumptions, {}))
    add_terms(assumption, true, terms);
  for (const Expr& term : Exprs(terms)) {
    if (term->op != Op::Eq || term[0]->op != Op::Mod || term[1] != 0) continue;
    const Expr divisor = term[0][1];
    if (sizes.decide(ne(divisor, 0)))
      terms.push_back(eq(term[0][0], divisor * (term[0][0] / divisor)));
  }
  std::ranges::stable_sort(terms, {}, [](const Expr& e) { return e->depth; });
  Facts facts(program);
  for (const Expr& term : terms) {
    const Expr simple = Simplifier(facts)(term);
    if (simple->op == Op::Constant) continue;
    facts.assume(simple);
    program.assumptions.push_back(simple);
  }
}

/// A symbol and what it equals; of two symbols, the later one goes.
std::optional<std::pair<Expr, Expr>> find_definition(const Program& program) {
  for (const Expr& assumption : program.assumptions) {
    if (assumption->op != Op::Eq || assumption[0]->type != DType::Int64) continue;
    for (const int side : {0, 1}) {
      const Expr& symbol = assumption[side];
      const Expr& value = assumption[1 - side];
      if (symbol->op == Op::Variable && !uses(value, symbol) &&
          (value->op != Op::Variable || value->id < symbol->id)) {
        return std::pair(symbol, value);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Program specialise(Program program, Specialisation& sizes) {
  make_size_checks(program, sizes);
  ask_about_sizes(program, sizes);
  program.assumptions = sizes.conditions();
  for (bool changed = true; changed;) {
    normalise_assumptions(program, sizes);
    changed = false;
    while (const auto definition = find_definition(program)) {
      Substitution replace({&definition->first, 1}, {&definition->second, 1});
      program = map_expressions(std::move(program), [&](const Expr& e) { return replace(e); });
      changed = true;
    }
  }
  return simplify(std::move(program));
}

}  // namespace opwright
