#include "call/derivations.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "autodiff/forward.h"
#include "autodiff/reverse.h"
#include "autodiff/scalar_sources.h"
#include "call/stand_ins.h"
#include "call/variant.h"
#include "compile/pipeline.h"
#include "transform/batch.h"

namespace opwright {
namespace {

bool fits(const Parameter& parameter, const Slot& slot) {
  switch (parameter.kind) {
    case ParameterKind::Attribute: return slot.kind == Slot::Kind::Fixed;
    case ParameterKind::Any: return true;
    case ParameterKind::TensorList: return slot.kind == Slot::Kind::List;
    case ParameterKind::OptionalTensor:
      if (slot.kind == Slot::Kind::Fixed) return slot.value.value.index() == 0;
      break;
    default: break;
  }
  return slot.kind == Slot::Kind::Operand;
}

/// The slots in the order of the parameters. A library op may have gained some since it was stored.
std::vector<Slot> complete(const Signature& signature, const std::vector<Slot>& given) {
  std::vector<Slot> slots;
  auto next = given.begin();
  for (const Parameter& parameter : signature.parameters) {
    if (next != given.end() && next->parameter == parameter.name) {
      slots.push_back(*next++);
    } else if (parameter.default_value) {
      slots.push_back({parameter.name, Slot::Kind::Fixed, *parameter.default_value});
    } else {
      break;
    }
  }
  if (next != given.end() || !std::ranges::equal(signature.parameters, slots, fits)) {
    throw Error(ErrorKind::Value,
                fmt::format("the stored arguments do not match `{}`", signature.name));
  }
  return slots;
}

ParameterKind kind_of_operand(const Parameter& parameter, const Slot& slot) {
  if (slot.kind == Slot::Kind::Int) return ParameterKind::Int;
  if (slot.kind == Slot::Kind::Float) return ParameterKind::Float;
  return is_scalar(parameter.kind) ? parameter.kind : ParameterKind::Tensor;
}

std::vector<Binding> regroup(const std::vector<Slot>& slots, const std::vector<Binding>& flat) {
  std::vector<Binding> bindings;
  auto next = flat.begin();
  for (const Slot& slot : slots) {
    if (slot.kind == Slot::Kind::Fixed) {
      bindings.emplace_back(slot.value);
    } else if (slot.kind != Slot::Kind::List) {
      bindings.push_back(*next++);
    } else {
      std::vector<TensorId> list;
      while (std::ssize(list) < slot.length) list.push_back(std::get<TensorId>(*next++));
      bindings.emplace_back(std::move(list));
    }
  }
  return bindings;
}

bool ascends(const std::vector<int>& list) {
  return (list.empty() || list.front() >= 0) &&
         std::ranges::adjacent_find(list, std::greater_equal()) == list.end();
}

void check_stand_ins(const Signature& signature, const Derivation& step) {
  const auto may_stand_in = [&](int operand) {
    return (step.kind == Derivation::Kind::Adjoint || step.kind == Derivation::Kind::Tangent) &&
           operand < std::ssize(signature.parameters) &&
           signature.parameters[operand].kind == ParameterKind::Tensor;
  };
  if (ascends(step.unread) && std::ranges::all_of(step.unread, may_stand_in)) return;
  throw Error(ErrorKind::Value,
              fmt::format("a derivative of `{}` takes stand-ins only for tensors, in order",
                          signature.name));
}

void check_step(const Signature& signature, const Derivation& step) {
  check_stand_ins(signature, step);
  if (step.kind == Derivation::Kind::Resume) return;
  if (step.operands.empty() || !ascends(step.operands) || !ascends(step.results) ||
      !ascends(step.sparse) || step.operands.back() >= std::ssize(signature.parameters) ||
      !std::ranges::includes(step.operands, step.sparse)) {
    throw Error(ErrorKind::Value, fmt::format("expected some of the {} operands of `{}`, in order",
                                              signature.parameters.size(), signature.name));
  }
  for (const int operand : step.operands) {
    const Parameter& parameter = signature.parameters[operand];
    if (parameter.kind == ParameterKind::Tensor) continue;
    if (parameter.kind == ParameterKind::Float && step.sparse.empty() &&
        (step.kind == Derivation::Kind::Adjoint || step.kind == Derivation::Kind::Stash))
      continue;
    throw Error(ErrorKind::Type,
                fmt::format("`{}` of `{}` is a run-time scalar, so it {}; declare it a `Tensor`",
                            parameter.name, signature.name,
                            step.kind == Derivation::Kind::Batch ? "cannot vary over a batch"
                                                                 : "has no gradient"),
                signature.span);
  }
}

void require_float(const Tensor& tensor, const Span& span) {
  if (is_float(tensor.dtype)) return;
  throw Error(ErrorKind::Type,
              fmt::format("`{}` has no derivative: it is {}", tensor.name, name_of(tensor.dtype)),
              span);
}

/// Checks that a tangent or a cotangent is a float tensor with the shape of its primal.
void check_seed(Program& program, TensorId seed, TensorId primal, const Span& span) {
  const Tensor& given = program.tensors[seed];
  const Tensor& wanted = program.tensors[primal];
  if (!is_float(given.dtype) || given.shape.size() != wanted.shape.size()) {
    throw Error(
        is_float(given.dtype) ? ErrorKind::Value : ErrorKind::Type,
        fmt::format("`{}` must be a float tensor of rank {}", given.name, wanted.shape.size()),
        span);
  }
  for (std::size_t axis = 0; axis < wanted.shape.size(); ++axis) {
    program.checks.push_back(
        {.failure = ne(given.shape[axis], wanted.shape[axis]),
         .message =
             fmt::format("axis {} of `{}` must have size {{}}, and has {{}}", axis, given.name),
         .details = {wanted.shape[axis], given.shape[axis]},
         .span = span});
  }
}

/// A tangent that is an op gives only the tangents, and only those of floats.
Program without_primals(Program program) {
  std::vector<TensorId>& results = program.results;
  results.erase(results.begin(), results.begin() + (std::ssize(results) / 2));
  std::erase_if(results, [&](TensorId result) { return !is_float(program.tensors[result].dtype); });
  return program;
}

Program trace_batch(const Operator& base, const Derivation& step, Header header,
                    Specialisation& sizes) {
  std::vector<TensorId> inputs;
  for (const int operand : step.operands) inputs.push_back(input_of(header, operand));
  const std::vector<Tensor> declared = header.program.tensors;
  const Signature& signature = base.signature();
  const Expr size = take_batch_axis(header, step.operands, signature.span);
  Program program = base.state().trace(std::move(header), sizes).program;
  require_sizes_from_shapes(program, signature.name, "mapped over a batch");
  program = batch(std::move(program), inputs, size);
  for (const TensorId input : inputs) program.tensors[input] = declared[input];
  return program;
}

Program trace_step(const Operator& base, const Derivation& step, Header header,
                   Specialisation& sizes, Passes passes) {
  if (step.kind == Derivation::Kind::Batch)
    return trace_batch(base, step, std::move(header), sizes);
  const Signature& signature = base.signature();
  const std::vector<Binding> added(header.bindings.begin() + std::ssize(signature.parameters),
                                   header.bindings.end());
  header.bindings.resize(signature.parameters.size());
  const std::vector<CallOperand> operands = operands_of(header);
  Program program = base.state().trace(std::move(header), sizes).program;
  if (step.kind == Derivation::Kind::Resume) return program;
  if (step.kind == Derivation::Kind::Stash) {
    const Expr bytes = maximum(std::get<Expr>(added[0]), 1);
    program.results.push_back(program.define_zeros("stash", DType::UInt8, {bytes}, signature.span));
    return program;
  }
  std::vector<TensorId> seeds;
  for (const Binding& seed : added) seeds.push_back(std::get<TensorId>(seed));
  program = trace_derivative(signature, std::move(program), operands, step, seeds, sizes, passes);
  return step.kind == Derivation::Kind::Tangent ? without_primals(std::move(program)) : program;
}

}  // namespace

Slot operand_slot(const Parameter& parameter, ParameterKind kind) {
  if (kind == parameter.kind || !is_scalar(kind)) return {parameter.name};
  return {parameter.name, kind == ParameterKind::Int ? Slot::Kind::Int : Slot::Kind::Float};
}

std::vector<int> choose_operands(const Signature& signature, const Program& program,
                                 std::span<const CallOperand> operands,
                                 const std::optional<std::vector<int>>& parameters) {
  const auto refuse = [&](int parameter, std::string_view what) {
    throw Error(ErrorKind::Type,
                fmt::format("`{}` has no gradient: it is {}, and not a float tensor",
                            signature.parameters.at(parameter).name, what),
                signature.span);
  };
  std::vector<int> chosen;
  for (int i = 0; i < std::ssize(operands); ++i) {
    const auto& [parameter, input, scalar] = operands[i];
    if (scalar || (parameters && !contains(*parameters, parameter))) continue;
    const DType dtype = program.tensors[program.inputs[input]].dtype;
    if (parameters && !is_float(dtype)) refuse(parameter, name_of(dtype));
    if (is_float(dtype)) chosen.push_back(i);
  }
  for (const int parameter : parameters.value_or(std::vector<int>{})) {
    const ParameterKind kind = signature.parameters.at(parameter).kind;
    const auto is_its = [&](int i) { return operands[i].parameter == parameter; };
    if (kind == ParameterKind::TensorList || std::ranges::any_of(chosen, is_its)) continue;
    refuse(parameter, kind == ParameterKind::OptionalTensor ? "None" : "a plain value");
  }
  return chosen;
}

void check_sources(const Signature& signature, const Program& elaborated,
                   std::span<const CallOperand> operands, const Derivation& step) {
  for (const int position : step.operands) {
    const CallOperand& source = operands[position];
    if (source.scalar) {
      require_gradient(elaborated, source.scalar);
    } else {
      require_float(elaborated.tensors[elaborated.inputs[source.input]], signature.span);
    }
  }
}

void check_results(const Signature& signature, const Program& program,
                   std::span<const int> results) {
  for (const int result : results) {
    if (result >= std::ssize(program.results))
      throw Error(ErrorKind::Value, fmt::format("`{}` has no result {}", signature.name, result));
    require_float(program.tensors[program.results[result]], signature.span);
  }
}

std::vector<TensorId> sources_of(Program& program, std::span<const CallOperand> operands,
                                 const Derivation& step) {
  std::vector<TensorId> sources;
  for (const int position : step.operands) {
    const CallOperand& source = operands[position];
    sources.push_back(source.scalar ? hold_in_tensor(program, source.scalar)
                                    : program.inputs[source.input]);
  }
  return sources;
}

Program differentiate(Program program, std::span<const CallOperand> operands,
                      const Derivation& step, std::span<const TensorId> seeds) {
  const std::vector<TensorId> sources = sources_of(program, operands, step);
  if (step.kind == Derivation::Kind::Tangent)
    return differentiate_forward(std::move(program), sources, seeds);
  std::vector<std::optional<TensorId>> cotangents(program.results.size());
  for (std::size_t i = 0; i < seeds.size(); ++i) cotangents[step.results[i]] = seeds[i];
  return prune(transpose({std::move(program), sources}, cotangents));
}

Program trace_derivative(const Signature& signature, Program elaborated,
                         std::span<const CallOperand> operands, const Derivation& step,
                         std::span<const TensorId> seeds, Specialisation& sizes, Passes passes) {
  check_results(signature, elaborated, step.results);
  check_sources(signature, elaborated, operands, step);
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    const TensorId primal = step.kind == Derivation::Kind::Tangent
                                ? elaborated.inputs[operands[step.operands[i]].input]
                                : elaborated.results[step.results[i]];
    check_seed(elaborated, seeds[i], primal, signature.span);
  }
  if (passes == Passes::Prepare) elaborated = prepare(std::move(elaborated), sizes);
  return differentiate(std::move(elaborated), operands, step, seeds);
}

TensorId input_of(const Header& header, int operand) {
  return std::get<TensorId>(header.bindings[operand]);
}

Expr take_batch_axis(Header& header, const std::vector<int>& operands, const Span& span) {
  Expr size;
  for (const int operand : operands) {
    Tensor& tensor = header.program.tensors[input_of(header, operand)];
    if (tensor.shape.empty()) {
      throw Error(ErrorKind::Value, fmt::format("`{}` has no axis to map over", tensor.name), span);
    }
    if (!size) size = tensor.shape.front();
    header.program.checks.push_back(
        {.failure = ne(tensor.shape.front(), size),
         .message = fmt::format("the batch has size {{}}, and `{}` has {{}}", tensor.name),
         .details = {size, tensor.shape.front()},
         .span = span});
    tensor.shape.erase(tensor.shape.begin());
    std::erase(tensor.layout, 0);
    for (int& axis : tensor.layout) --axis;
  }
  return size;
}

Operator flatten(const Operator& op, const std::vector<Slot>& slots) {
  const std::vector<Slot> all = complete(op.signature(), slots);
  Signature flat{.name = op.signature().name, .span = op.signature().span};
  for (std::size_t p = 0; p < all.size(); ++p) {
    const Parameter& parameter = op.signature().parameters[p];
    if (all[p].kind != Slot::Kind::Fixed && all[p].kind != Slot::Kind::List)
      flat.parameters.push_back({parameter.name, kind_of_operand(parameter, all[p])});
    for (int i = 0; i < all[p].length; ++i) {
      flat.parameters.push_back({fmt::format("{}[{}]", parameter.name, i)});
    }
  }
  const Tracer trace = [op, all](Header header, Specialisation& sizes) {
    header.bindings = regroup(all, header.bindings);
    return op.state().trace(std::move(header), sizes);
  };
  return Operator(std::make_shared<Operator::State>(std::move(flat), trace));
}

Operator derive(const Operator& flat, const Derivation& step, Passes passes) {
  check_step(flat.signature(), step);
  Signature derived = flat.signature();
  switch (step.kind) {
    case Derivation::Kind::Adjoint:
      derived.name += "_adjoint";
      for (const int result : step.results) {
        derived.parameters.push_back({fmt::format("cotangent{}", result)});
      }
      break;
    case Derivation::Kind::Tangent:
      derived.name += "_tangent";
      for (const int operand : step.operands) {
        derived.parameters.push_back({"t_" + derived.parameters[operand].name});
      }
      break;
    case Derivation::Kind::Batch: derived.name += "_batched"; break;
    case Derivation::Kind::Stash:
      derived.parameters.push_back({"capacity", ParameterKind::Int});
      break;
    case Derivation::Kind::Resume: derived.parameters.push_back({"stash"}); break;
  }
  const Tracer trace = [flat, step, passes](Header header, Specialisation& sizes) {
    const StandIns stand_ins(header, step.unread, flat.signature().span);
    return Elaboration{stand_ins.restored(trace_step(flat, step, std::move(header), sizes, passes)),
                       true};
  };
  return Operator(std::make_shared<Operator::State>(std::move(derived), trace));
}

}  // namespace opwright
