#include "cpu/loops/verifier.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "cpu/loops/traverse.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

class Verifier {
 public:
  void run(const Kernel& kernel) {
    block(kernel.body, {kernel.call, kernel.words});
    expect(!kernel.body.empty() && std::holds_alternative<Return>(kernel.body.back()),
           "a kernel does not end in a return");
    for (const Expr& e : nodes_of(roots_, reads_memory))
      expect(e->op != Op::Load, "a load was not lowered");
  }

 private:
  struct Binding {
    int width;
    bool is_accumulator;
    /// How many Parallels enclose it.
    int task_depth;
  };

  /// `scalars` are bound for this block alone.
  void block(const Block& body, const Exprs& scalars = {}) {
    const std::size_t outer = bound_.size();
    for (const Expr& variable : scalars) bind(variable, DType::Int64);
    for (const Statement& statement : body) {
      for (const Expr& operand : operands_of(statement)) {
        expect(static_cast<bool>(operand), "a statement lacks an operand");
        roots_.push_back(operand);
      }
      std::visit([this](const auto& kind) { check(kind); }, statement);
    }
    for (; bound_.size() > outer; bound_.pop_back()) scope_.erase(bound_.back());
  }

  void bind(const Expr& variable, DType type, int width = 1, bool is_accumulator = false) {
    expect(variable && variable->op == Op::Variable && variable->type == type,
           "what is bound is no variable of the right type");
    expect(std::has_single_bit(static_cast<unsigned>(width)), "a width is no power of two");
    expect(scope_.try_emplace(variable->id, Binding{width, is_accumulator, task_depth_}).second,
           "a variable is bound twice");
    bound_.push_back(variable->id);
  }

  const Binding& find(VariableId id) const {
    const auto found = scope_.find(id);
    expect(found != scope_.end(), "a variable is not bound");
    const Binding& binding = found->second;
    expect(binding.task_depth == task_depth_ || (binding.width == 1 && !binding.is_accumulator),
           "a task captures a vector or an accumulator");
    return binding;
  }

  const Binding& accumulator(const Expr& name) const {
    expect(name->op == Op::Variable && find(name->id).is_accumulator, "a name is no accumulator");
    return find(name->id);
  }

  int width_of(const Expr& e) const {
    int width = 1;
    for (const VariableId id : e->variables) {
      const Binding& binding = find(id);
      expect(!binding.is_accumulator, "an accumulator is read without a fetch");
      expect(width == 1 || binding.width == 1 || binding.width == width,
             "an expression mixes vectors of two widths");
      width = std::max(width, binding.width);
    }
    return width;
  }

  /// A scalar may stand for a vector.
  void operand(const Expr& e, DType type, int width = 1) const {
    expect(e->type == type, "an operand has the wrong type");
    const int own = width_of(e);
    expect(own == 1 || own == width, "an operand has the wrong width");
  }

  void check(const Let& let) { bind(let.variable, let.value->type, width_of(let.value)); }
  void check(const Lanes& lanes) { bind(lanes.variable, DType::Int64, lanes.width); }

  void check(const For& loop) {
    operand(loop.begin, DType::Int64);
    operand(loop.end, DType::Int64);
    expect(loop.step > 0, "a loop does not advance");
    block(loop.body, {loop.variable});
  }

  void check(const If& branch) {
    operand(branch.condition, DType::Bool);
    block(branch.then);
    block(branch.otherwise);
  }

  void check(const SplitInterior& split) { block(split.body); }

  void check(const Declare& declare) {
    expect(declare.combine != Combine::Assign, "an accumulator assigns");
    if (!scope_.contains(declare.name->id))
      return bind(declare.name, declare.name->type, declare.width, true);
    expect(accumulator(declare.name).width == declare.width, "an accumulator changes its width");
  }

  void check(const Accumulate& accumulate) const {
    const auto& [name, value, guard, width, factor] = accumulate;
    accumulator(name);
    const bool widens = name->type == DType::Float64 && value->type == DType::Float32;
    operand(value, widens ? value->type : name->type, width);
    operand(guard, DType::Bool, width);
    if (!factor) return;
    expect(is_float(value->type), "a fused multiply-add is not of floats");
    operand(factor, value->type, width);
  }

  void check(const Fetch& fetch) {
    const int width = accumulator(fetch.name).width;
    bind(fetch.variable, fetch.name->type, fetch.reduces_lanes ? 1 : width);
  }

  void check(const Transpose& transpose) {
    const auto& [columns, rows] = transpose;
    expect(columns.size() == rows.size(), "a transposed block is not square");
    const int width = static_cast<int>(rows.size());
    for (const Expr& row : rows) operand(row, rows[0]->type, width);
    for (const Expr& column : columns) bind(column, rows[0]->type, width);
  }

  void check(const Store& store) const {
    operand(store.base, DType::Int64);
    operand(store.offset, DType::Int64, store.width);
    operand(store.value, widened(store.dtype), store.width);
    operand(store.guard, DType::Bool, store.width);
  }

  void check(const Spill& spill) const {
    check(spill.store);
    expect(spill.store.dtype == DType::Float32 && spill.store.combine == Combine::Add,
           "a spill follows no float32 sum");
    operand(spill.table, DType::Int64);
  }

  void check(const Prefetch& prefetch) const {
    operand(prefetch.base, DType::Int64);
    operand(prefetch.offset, DType::Int64, width_of(prefetch.offset));
  }

  void check(const Invoke& invoke) {
    for (const Expr& argument : invoke.arguments) operand(argument, argument->type);
    bind(invoke.result, DType::Int64);
  }

  void check(const Parallel& parallel) {
    operand(parallel.count, DType::Int64);
    operand(parallel.scratch_bytes, DType::Int64);
    ++task_depth_;
    block(parallel.body, {parallel.task, parallel.scratch});
    --task_depth_;
    bind(parallel.status, DType::Int64);
  }

  void check(const Local& local) { bind(local.variable, DType::Int64, 1); }
  void check(const Poll& /*poll*/) const {}
  void check(const Break& /*exit*/) const {}
  void check(const Return& exit) const { operand(exit.status, DType::Int64); }

  std::unordered_map<VariableId, Binding> scope_;
  /// The keys of `scope_`, innermost last.
  std::vector<VariableId> bound_;
  int task_depth_ = 0;
  Exprs roots_;
};

}  // namespace

void verify(const Kernel& kernel) {
  Verifier().run(kernel);
}

}  // namespace opwright::loops
