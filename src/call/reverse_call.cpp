#include "call/reverse_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "arrays/immutable.h"
#include "autodiff/row_sparse.h"
#include "call/number_rows.h"
#include "call/stand_ins.h"

namespace opwright {
namespace {

/// Gathering what is read of an input takes two more kernels. To save less, it is copied whole.
constexpr std::int64_t kLeastSavedBytes = std::int64_t{1} << 20;

}  // namespace

ReverseCall::ReverseCall(DispatchedCall call, Derivation step)
    : call_(std::move(call)), step_(std::move(step)) {
  const std::vector<CallOperand>& operands = call_.variant().operands();
  const Program& elaborated = call_.variant().program(Engine::Interpreter);
  for (const int position : step_.unread) unread_.push_back(operands[position].input);
  for (const int position : step_.sparse) {
    const CallOperand& table = operands[position];
    if (has_row_sparse_gradient(elaborated, elaborated.inputs[table.input])) continue;
    throw Error(ErrorKind::Value,
                fmt::format("`{}` has no row-sparse gradient: the op reads it other than at rows "
                            "that another tensor names",
                            call_.signature.parameters[table.parameter].name),
                call_.signature.span);
  }
}

Words ReverseCall::key(Purpose purpose) const {
  Words words = call_.key(purpose);
  append_list(words, step_.operands);
  return words;
}

const ReverseMode& ReverseCall::mode() const {
  Variant& variant = call_.variant();
  return variant.memoise(key(Purpose::Reverse), [&] {
    check_sources(call_.signature, variant.program(Engine::Interpreter), variant.operands(), step_);
    Program program = call_.program();
    const std::vector<TensorId> sources = sources_of(program, variant.operands(), step_);
    return ReverseMode(std::move(program), sources);
  });
}

std::vector<Scalar> ReverseCall::symbols(std::span<const int> results,
                                         std::span<const Array> cotangents) const {
  std::vector<Scalar> values = call_.invocation.symbols;
  if (!has_result_sized_by_data(call_.program())) return values;
  for (const auto& [result, axis] : mode().added_symbols()) {
    const auto given = std::ranges::find(results, result);
    values.push_back(
        {given == results.end() ? 0 : cotangents[given - results.begin()].shape[axis]});
  }
  return values;
}

Results ReverseCall::forward(const Allocate& allocate) const {
  return call_.executable(key(Purpose::Forward), [&] { return mode().forward(); })
      .run(call_.context, symbols(), call_.invocation.arrays(), allocate);
}

void ReverseCall::save_inputs() {
  Invocation& invocation = call_.invocation;
  const Footprints& reads = mode().footprints();
  // So that small tests check gathering against the plain interpreter.
  const std::int64_t least_saved =
      call_.context.engine == Engine::TransformedInterpreter ? 0 : kLeastSavedBytes;
  for (std::size_t i = 0; i < invocation.inputs.size(); ++i) {
    Array& array = invocation.inputs[i].array;
    if (!reads.is_read(i)) {
      unread_.push_back(i);
    } else if (!is_immutable(array)) {
      const std::int64_t most = (stored_bytes(array) - least_saved) / bytes_of(array.dtype);
      if (most > 0 && reads.elements(i, symbols()) <= static_cast<double>(most)) {
        gathered_.push_back(i);
      } else {
        array = immutable_copy(array);
      }
    }
  }
  if (!gathered_.empty()) {
    std::vector<const Array*> inputs = invocation.arrays();
    for (const Array& residual : residuals_.value()) inputs.push_back(&residual);
    const auto derive = [&] { return reads.gather(gathered_); };
    Words words = key(Purpose::Gather);
    append_list(words, gathered_);
    footprints_ = call_.executable(words, derive).run(call_.context, symbols(), inputs).arrays;
  }
  for (const auto* positions : {&unread_, &gathered_}) {
    for (const std::size_t i : *positions) {
      invocation.inputs[i].array.data = nullptr;
      invocation.inputs[i].array.owner.reset();
    }
  }
}

Program ReverseCall::backward_program(std::span<const Cotangent> cotangents) const {
  Program program = residuals_
                        ? mode().footprints().redirect(mode().backward(cotangents), gathered_)
                        : mode().fused(cotangents);
  for (const std::size_t i : unread_) {
    const Tensor input = program.tensors[program.inputs[i]];
    replace_input(program, i, program.declare("unread", input.dtype, input.shape));
  }
  return prune(std::move(program));
}

Results ReverseCall::backward(std::span<const int> results, std::span<const Array> cotangents,
                              const Allocate& allocate) const {
  check_results(call_.signature, call_.program(), results);
  Words words = key(Purpose::Backward);
  append_list(words, results);
  append_list(words, step_.sparse);
  append_list(words, unread_);
  append_list(words, gathered_);
  words.push_back(residuals_ ? 1 : 0);
  std::vector<Input> seeds;
  for (const int result : results) {
    seeds.push_back(call_.accept_seed(cotangents[seeds.size()], call_.dispatch->shapes[result],
                                      fmt::format("cotangent {}", result)));
    seeds.back().describe(words);
  }

  std::vector<const Array*> inputs = call_.invocation.arrays();
  for (const Input& seed : seeds) inputs.push_back(&seed.array);
  if (residuals_) {
    for (const Array& residual : *residuals_) inputs.push_back(&residual);
  }
  for (const Array& footprint : footprints_) inputs.push_back(&footprint);

  const auto derive = [&] {
    std::vector<Cotangent> forms;
    for (const Input& seed : seeds)
      forms.push_back({results[forms.size()], seed.array.dtype, seed.layout});
    return backward_program(forms);
  };
  const std::vector<Scalar> values = symbols(results, cotangents);
  if (!step_.sparse.empty()) return run_sparse(std::move(words), derive, values, std::move(inputs));
  return call_.executable(words, derive).run(call_.context, values, inputs, allocate);
}

std::vector<std::size_t> ReverseCall::sparse_positions() const {
  return mapped(step_.sparse,
                [&](int operand) -> std::size_t { return index_of(step_.operands, operand); });
}

RowSparsePass ReverseCall::sparse_pass(const Program& backward) const {
  return make_row_sparse(backward, sparse_positions());
}

Results ReverseCall::run_sparse(Words key, const std::function<Program()>& derive,
                                std::vector<Scalar> symbols,
                                std::vector<const Array*> inputs) const {
  const std::vector<std::size_t> sparse = sparse_positions();
  std::optional<RowSparsePass> pass;
  const auto run = [&](Program RowSparsePass::* part) {
    key.push_back(0);  // So each part has a key of its own.
    const auto derive_part = [&] {
      if (!pass) pass = sparse_pass(derive());
      return (*pass).*part;
    };
    return call_.executable(key, derive_part).run(call_.context, symbols, inputs);
  };

  for (const Array& bound : run(&RowSparsePass::measure).arrays)
    symbols.push_back(read_element(bound.data, DType::Int64));
  const std::vector<Array> listed = run(&RowSparsePass::list).arrays;
  std::vector<Array> rows;
  for (std::span rest(listed); !rest.empty();) {
    const std::span lists = rest.subspan(1, read_element(rest[0].data, DType::Int64).integer);
    for (const Array& list : lists) inputs.push_back(&list);
    symbols.push_back({.integer = rows.emplace_back(number_rows(lists)).shape[0]});
    rest = rest.subspan(1 + lists.size());
  }
  Results results = run(&RowSparsePass::compute);
  for (std::size_t i = sparse.size(); i-- > 0;)
    results.arrays.insert(results.arrays.begin() + static_cast<std::ptrdiff_t>(sparse[i]), rows[i]);
  return results;
}

}  // namespace opwright
