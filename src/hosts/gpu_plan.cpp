#include "hosts/gpu_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "autodiff/row_sparse.h"
#include "call/layout.h"
#include "call/reverse_call.h"
#include "call/stand_ins.h"
#include "compile/pipeline.h"
#include "gpu/plan/planner.h"
#include "hosts/stash.h"
#include "transform/block_prefix_sums.h"

namespace opwright {
namespace {

using Role = gpu::Buffer::Role;
using gpu::FailureFlag;

/// Where an input of a program comes from.
struct Supply {
  Role role = Role::Operand;
  std::int64_t detail = 0;
};

bool ends_with(const BoundOp& op, Derivation::Kind kind) {
  const std::vector<Derivation>& steps = op.description().derivations;
  return !steps.empty() && steps.back().kind == kind;
}

class Planning {
 public:
  Planning(const BoundOp& op, const GpuRequest& request)
      : request_(request), arguments_(op.arguments_like(request.operands)) {
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      Supply& supply = operands_.emplace_back(Supply{Role::Operand, static_cast<std::int64_t>(i)});
      Array* array = std::get_if<Array>(&arguments_[i]);
      if (array == nullptr) continue;
      Array strided = *array;
      for (std::size_t axis = 0; axis < strided.shape.size(); ++axis)
        strided.strides[axis] = request.strides[i].at(axis) * bytes_of(strided.dtype);
      if (dense_layout(strided)) {
        *array = std::move(strided);
      } else {
        supply.role = Role::Copy;
      }
    }
  }

  /// `op` takes the first of the operands.
  GpuPlan of(const BoundOp& op) const {
    if (op.description().is_sparse()) return sparse(op);
    if (ends_with(op, Derivation::Kind::Stash)) return stashing(op);
    if (ends_with(op, Derivation::Kind::Resume)) return resuming(op.parent());
    const DispatchedCall call = call_of(op, {});
    return planned(call, call.key(Purpose::Primal), supplies_of(call), FailureFlag::None,
                   [&] { return call.program(); });
  }

 private:
  DispatchedCall call_of(const BoundOp& op, std::span<const int> unread) const {
    Arguments own(arguments_.begin(),
                  arguments_.begin() + std::ssize(op.flat().signature().parameters));
    for (const int operand : unread) own[operand] = operand_behind(std::get<Array>(own[operand]));
    return {op.flat(), own, {.device = Device::Gpu}};
  }

  std::vector<Supply> supplies_of(const DispatchedCall& call) const {
    std::vector<Supply> supplies;
    for (const CallOperand& operand : call.variant().operands()) {
      if (!operand.scalar) supplies.push_back(operands_[operand.parameter]);
    }
    return supplies;
  }

  /// Inputs beyond `supplies` are a sparse gradient's slots.
  GpuPlan planned(const DispatchedCall& call, Words key, const std::vector<Supply>& supplies,
                  FailureFlag flag, const std::function<Program()>& derive) const {
    const gpu::Settings& settings = request_.settings;
    key.insert(key.begin(),
               {static_cast<std::int64_t>(Purpose::Gpu), settings.is_amd, settings.allows_tf32,
                settings.is_deterministic, settings.has_minute_grains});
    const gpu::Planner& planner = call.variant().memoise(key, [&] {
      return gpu::Planner(block_prefix_sums(optimise_for_gpu(derive())), settings, flag);
    });
    std::vector<Scalar> values = call.invocation.symbols;
    for (const std::int64_t number : request_.numbers) values.push_back({.integer = number});
    GpuPlan plan{planner.plan(values)};
    for (gpu::Buffer& buffer : plan.buffers) {
      if (buffer.role != Role::Operand) continue;
      const std::int64_t beyond = buffer.detail - std::ssize(supplies);
      const Supply supply = beyond < 0 ? supplies[buffer.detail] : Supply{Role::Slots, beyond};
      buffer.role = supply.role;
      buffer.detail = supply.detail;
    }
    return plan;
  }

  /// In a device's stash, whether the forward pass failed takes the place of the stamp.
  GpuPlan stashing(const BoundOp& op) const {
    const BoundOp primal = op.parent();
    const ReverseCall reverse(call_of(primal, {}), op.description().derivations.back());
    const StashPlaces places = places_in_stash(reverse);
    const std::size_t count = primal.flat().signature().parameters.size();
    const std::int64_t capacity =
        std::max<std::int64_t>(request_.operands[count].value.value_or(Scalar{}).integer, 1);
    const bool fits = places.bytes > 0 && places.bytes <= capacity;
    GpuPlan plan =
        !fits ? of(primal)
              : planned(reverse.call(), reverse.key(Purpose::Forward), supplies_of(reverse.call()),
                        flag_of(reverse, FailureFlag::Returned),
                        [&] { return reverse.mode().forward(); });
    if (plan.measures) return plan;
    if (fits) {
      const std::size_t own = reverse.call().program().results.size();
      for (std::size_t k = 0; own + k < plan.results.size(); ++k) {
        gpu::Buffer& buffer = plan.buffers[plan.results[own + k]];
        buffer.role = Role::Stash;
        buffer.detail = k < places.offsets.size() ? places.offsets[k] : 0;
      }
      plan.results.resize(own);
      plan.stamp = places.stamp;
    }
    plan.results.push_back(static_cast<int>(plan.buffers.size()));
    plan.buffers.push_back({Role::New, DType::UInt8, {capacity}});
    return plan;
  }

  static FailureFlag flag_of(const ReverseCall& reverse, FailureFlag flag) {
    return reverse.call().program().checks.empty() ? FailureFlag::None : flag;
  }

  /// A backward pass, but for its residuals.
  struct Backward {
    Words key;
    std::vector<Cotangent> cotangents;
    std::vector<Supply> supplies;
  };

  Backward backward_of(const ReverseCall& reverse) const {
    const DispatchedCall& call = reverse.call();
    const Derivation& step = reverse.step();
    check_results(call.signature, call.program(), step.results);
    Backward pass{reverse.key(Purpose::Backward), {}, supplies_of(call)};
    for (const auto* list : {&step.results, &step.sparse, &step.unread})
      append_list(pass.key, *list);
    for (const int result : step.results) {
      const std::size_t operand = call.signature.parameters.size() + pass.cotangents.size();
      const Input seed =
          call.accept_seed(std::get<Array>(arguments_[operand]), call.dispatch->shapes[result],
                           fmt::format("cotangent {}", result));
      seed.describe(pass.key);
      pass.cotangents.push_back({result, seed.array.dtype, seed.layout});
      pass.supplies.push_back(operands_[operand]);
    }
    return pass;
  }

  GpuPlan resuming(const BoundOp& adjoint) const {
    if (!request_.stamp || !ends_with(adjoint, Derivation::Kind::Adjoint)) return of(adjoint);
    const Derivation& step = adjoint.description().derivations.back();
    const BoundOp primal = adjoint.parent().stashing(step.operands).parent();
    ReverseCall reverse(call_of(primal, step.unread), step);
    const StashPlaces places = places_in_stash(reverse);
    const TensorType& stash = request_.operands.back();
    if (places.stamp != *request_.stamp || stash.dtype != DType::UInt8 || stash.shape.size() != 1 ||
        stash.shape[0] < places.bytes || request_.strides.back()[0] != 1)
      return of(adjoint);
    reverse.set_residuals({});
    Backward pass = backward_of(reverse);
    for (const std::int64_t offset : places.offsets) pass.supplies.push_back({Role::Stash, offset});
    const FailureFlag flag = flag_of(reverse, FailureFlag::Taken);
    if (flag == FailureFlag::Taken) pass.supplies.push_back({Role::Stash, 0});
    return planned(reverse.call(), pass.key, pass.supplies, flag, [&] {
      Program program = reverse.backward_program(pass.cotangents);
      if (flag == FailureFlag::Taken)
        program.inputs.push_back(program.declare("failed", DType::Bool, {}));
      return program;
    });
  }

  GpuPlan sparse(const BoundOp& adjoint) const {
    constexpr std::array kPhases = {&RowSparsePass::measure, &RowSparsePass::list,
                                    &RowSparsePass::compute};
    if (request_.phase < 0 || request_.phase >= std::ssize(kPhases))
      throw Error(ErrorKind::Value, "a sparse gradient has three phases");
    const Derivation& step = adjoint.description().derivations.back();
    const BoundOp primal = adjoint.parent();
    const ReverseCall reverse(call_of(primal, step.unread), step);
    Backward pass = backward_of(reverse);
    pass.key.push_back(request_.phase);
    return planned(reverse.call(), pass.key, pass.supplies, FailureFlag::None, [&] {
      return reverse.sparse_pass(reverse.backward_program(pass.cotangents)).*
             kPhases.at(request_.phase);
    });
  }

  const GpuRequest& request_;
  /// Their arrays have no data.
  Arguments arguments_;
  std::vector<Supply> operands_;
};

}  // namespace

GpuPlan plan_for_gpu(const BoundOp& op, const GpuRequest& request) {
  if (op.hooks()) {
    throw Error(ErrorKind::Value,
                fmt::format("`{}` is called under `replace_matmul` or `override`, whose functions "
                            "run only beside the native kernel on the CPU",
                            op.flat().signature().name));
  }
  return Planning(op, request).of(op);
}

}  // namespace opwright
