#include "ir/verifier.h"

#include <algorithm>
#include <set>

#include "ir/traverse.h"

namespace opwright {
namespace {

using Scope = std::set<VariableId>;

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program), defined_(program.tensors.size()) {
    for (const Symbol& symbol : program.symbols) symbols_.insert(symbol.variable->id);
    for (const Loop& step : program.steps) symbols_.insert(step.variable->id);
    for (const TensorId input : program.inputs) defined_[input] = true;
    for (const TensorId table : tables_of(program)) defined_[table] = true;
  }

  void stage(const Stage& stage) {
    for (const TensorId result : results_of(stage)) {
      for (const Expr& size : program_.tensors.at(result).shape)
        expression(size, DType::Int64, symbols_);
      expect(!defined_[result], "a tensor is defined twice");
    }
    for (const TensorId operand : whole_operands_of(stage))
      expect(defined_.at(operand), "a tensor is read before it is defined");
    std::visit([this](const auto& kind) { definition(kind); }, stage);
    for (const TensorId result : results_of(stage)) defined_[result] = true;
  }

  void check(const Check& check) const {
    const Scope scope = loops(check.loops);
    expression(check.failure, DType::Bool, scope);
    for (const Expr& detail : check.details) expression(detail, detail->type, scope);
  }

 private:
  void definition(const Sort& sort) const {
    const Tensor& result = program_.tensors[sort.result];
    expect(result.dtype == DType::Int64 && !result.shape.empty() &&
               result.shape.size() == program_.tensors[sort.keys].shape.size(),
           "a sort does not match its keys");
  }

  void definition(const Extern& call) const {
    expect(call.callee && !call.results.empty(), "an extern call has no callee or no result");
    const auto is_alike = [&](TensorId a, TensorId b) {
      return program_.tensors[a].dtype == program_.tensors[b].dtype &&
             program_.tensors[a].shape.size() == program_.tensors[b].shape.size();
    };
    expect(call.fallbacks.empty() || std::ranges::equal(call.fallbacks, call.results, is_alike),
           "an extern call does not match its fallbacks");
  }

  void definition(const Scan& scan) {
    expression(scan.count, DType::Int64, symbols_);
    expect(scan.limit >= 0 || scan.count != kEndless, "an endless scan has no limit");
    const std::vector<bool> outside = defined_;
    for (const Carry& carry : scan.carries) {
      expect(!defined_.at(carry.previous), "a tensor is defined twice");
      defined_[carry.previous] = true;
    }
    expect(scan.limit < 0 || program_.tensors[scan.limit].dtype == DType::Int64,
           "a scan's limit is no integer");
    bind(scan.step, symbols_);
    for (const Stage& inner : scan.body) stage(inner);
    symbols_.erase(scan.step->id);
    for (const Carry& carry : scan.carries) {
      expect(stage_in(scan.body, carry.next) != nullptr &&
                 std::ranges::count(scan.carries, carry.next, &Carry::next) == 1,
             "a carry has no stage of its own");
      const Tensor& last = program_.tensors[carry.last];
      for (const TensorId tensor : {carry.initial, carry.previous, carry.next}) {
        expect(program_.tensors[tensor].dtype == last.dtype &&
                   program_.tensors[tensor].shape.size() == last.shape.size(),
               "a carry changes its type");
      }
    }
    defined_ = outside;
  }

  void definition(const Compute& stage) const {
    const Tensor& tensor = program_.tensors[stage.result];
    const DType type = widened(tensor.dtype);
    expect(stage.axes.size() == tensor.shape.size(), "a stage's axes do not match its rank");
    Scope axes = symbols_;
    for (const Expr& axis : stage.axes) bind(axis, axes);
    expression(stage.init, type, axes);
    expect(stage.is_pointwise() || !is_float(type) || type == tensor.dtype,
           "a stage accumulates in 16 bits");
    const Scope scope = loops(stage.loops);
    for (const Update& update : stage.updates) {
      expect(update.index.size() == tensor.shape.size(), "an update does not match its rank");
      for (const Expr& index : update.index) expression(index, DType::Int64, scope);
      expression(update.value, type, scope);
      expression(update.guard, DType::Bool, scope);
    }
  }

  static void bind(const Expr& variable, Scope& scope) {
    expect(variable->op == Op::Variable && scope.insert(variable->id).second,
           "a variable is bound twice");
  }

  Scope loops(const Loops& loops) const {
    Scope scope = symbols_;
    for (const Loop& loop : loops) {
      expression(loop.begin, DType::Int64, scope);
      expression(loop.end, DType::Int64, scope);
      bind(loop.variable, scope);
    }
    return scope;
  }

  void expression(const Expr& root, DType type, const Scope& scope) const {
    expect(root && root->type == type, "an expression has the wrong type");
    expect(std::ranges::includes(scope, root->variables), "a variable is not bound");
    for (const Expr& e : nodes_of(root, reads_memory)) {
      expect(e->op != Op::Read, "an operation is out of its place");
      if (e->op != Op::Load) continue;
      const Tensor& tensor = program_.tensors.at(e->tensor);
      if (!defined_[e->tensor])
        internal_error("a tensor is read before it is defined: " + tensor.name);
      expect(e->args.size() == tensor.shape.size() && e->type == widened(tensor.dtype),
             "a load does not match its tensor");
    }
  }

  const Program& program_;
  Scope symbols_;
  std::vector<bool> defined_;
};

}  // namespace

void verify(const Program& program) {
  Verifier verifier(program);
  for (const Stage& stage : program.stages) verifier.stage(stage);
  for (const Check& check : program.checks) verifier.check(check);
  for (const TensorId result : program.results) {
    expect(program.stage_of(result) != nullptr && std::ranges::count(program.results, result) == 1,
           "a result has no stage of its own");
  }
}

}  // namespace opwright
