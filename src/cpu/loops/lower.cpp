#include "cpu/loops/lower.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "cpu/loops/interior.h"
#include "cpu/loops/lower_chunks.h"
#include "cpu/loops/lower_product.h"
#include "cpu/loops/lower_sweep.h"
#include "cpu/loops/polls.h"
#include "cpu/loops/printer.h"
#include "cpu/loops/unroll.h"
#include "cpu/loops/vectorise.h"
#include "cpu/loops/verifier.h"
#include "ir/traverse.h"
#include "support/dump.h"

namespace opwright::loops {
namespace {

/// Searches in the source's order, so that the first failure is the one reported.
Block lower_check(int number, const Context& context) {
  Memory memory = context.memory;
  const Check& source = memory.program().checks[number];
  Block block;
  memory.synchronise(block, expressions_of(source));
  const Exprs lowered = memory.lower(expressions_of(source), source.loops);
  auto next = lowered.begin();
  const Check check = map_expressions(source, [&](const Expr&) { return *next++; });

  Block search;
  for (const Expr& detail : check.details) {
    invoke(search, "ow_report",
           {context.call, is_float(detail->type) ? cast(DType::Float64, detail) : detail});
  }
  search.emplace_back(Return{number});
  Exprs terms = flatten(Op::And, check.failure);
  for (const Loop& loop : std::views::reverse(check.loops)) {
    const auto inner = std::ranges::stable_partition(
        terms, [&](const Expr& term) { return !uses(term, loop.variable); });
    search = {
        For{loop.variable, loop.begin, loop.end, 1, when(conjunction(inner), std::move(search))}};
    terms.erase(inner.begin(), inner.end());
  }
  append(block, when(conjunction(terms), std::move(search)));
  return block;
}

Block lower_sort(const Sort& sort, const Context& context) {
  const Memory& memory = context.memory;
  const Tensor& keys = memory.program().tensors[sort.keys];
  const auto size = [&](const Expr& e) { return maximum(memory.lower(e), 0); };
  Expr rows = 1;
  for (const Expr& extent : std::span(keys.shape).first(keys.shape.size() - 1))
    rows = rows * size(extent);
  Block block;
  propagate(block, invoke(block, "ow_order",
                          {memory[sort.result].base, memory[sort.keys].base, code_of(keys.dtype),
                           rows, size(keys.shape.back()),
                           size(memory.program().tensors[sort.result].shape.back()),
                           sort.descending ? 1 : 0}));
  return block;
}

Block lower_step(const Step& step, const Context& context) {
  if (const auto* sweep = std::get_if<Sweep>(&step)) return lower_sweep(*sweep, context);
  if (const auto* product = std::get_if<TiledProduct>(&step))
    return lower_product(*product, context);
  if (const auto* sort = std::get_if<Sort>(&step)) return lower_sort(*sort, context);
  if (const auto* verify = std::get_if<Verify>(&step)) return lower_check(verify->check, context);
  const auto& [tensor, value] = std::get<Fill>(step);
  const Memory& memory = context.memory;
  Block block;
  fill(block, memory[tensor].base, memory.program().tensors[tensor].dtype,
       memory.elements_of(tensor), value);
  return block;
}

/// Binds the symbols, and gives the addresses of the tensors that the caller provides.
std::map<TensorId, Expr> read_words(const Program& program, Kernel& kernel) {
  std::int64_t position = 0;
  const auto word = [&](DType type) { return read(type, kernel.words, position++, boolean(true)); };
  for (const Symbol& symbol : program.symbols)
    kernel.body.emplace_back(Let{symbol.variable, word(symbol.variable->type)});
  std::map<TensorId, Expr> bases;
  for (const std::vector<TensorId>& tensors :
       {program.inputs, program.results, tables_of(program)}) {
    for (const TensorId tensor : tensors)
      bases[tensor] = let(kernel.body, program.tensors[tensor].name, word(DType::Int64));
  }
  return bases;
}

/// The kernel as plain loops, with directives.
Kernel lower_steps(const Schedule& schedule) {
  const Program& program = schedule.program;
  Kernel kernel{variable("call"), variable("words")};
  Context context{kernel.call, Memory(program), schedule.target};
  std::map<TensorId, Expr> bases = read_words(program, kernel);
  for (const auto& [tensor, base] : bases) context.memory.place(tensor, base);

  const std::map<TensorId, Lifetime> lifetimes = temporaries_of(schedule);
  for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
    for (const TensorId tensor : tensors_written(schedule.steps[i])) {
      Expr& base = bases[schedule.homes[tensor]];
      if (!base) base = allocate(kernel.body, context, context.memory.bytes_for(tensor));
      context.memory.place(tensor, base);
    }
    const auto* chunked = std::get_if<Chunked>(&schedule.steps[i]);
    append(kernel.body, chunked != nullptr
                            ? lower_chunks(*chunked, schedule.homes, context, lower_step)
                            : lower_step(schedule.steps[i], context));
    for (const auto& [tensor, lifetime] : lifetimes) {
      if (lifetime.last == i) release(kernel.body, context, bases[tensor]);
    }
  }
  kernel.body.emplace_back(Return{kSucceeded});
  return kernel;
}

struct Pass {
  std::string_view name;
  Block (*run)(Block);
};

/// Loops are expanded from the inside out, and a jammed one may be on either side of a vector loop.
constexpr std::array kPasses = {
    Pass{"unroll", unroll},
    Pass{"unroll_and_jam", unroll_and_jam},
    Pass{"vectorise", vectorise},
    Pass{"unroll_and_jam", unroll_and_jam},
    // A test must hold in all lanes and copies, so these must exist by now.
    Pass{"split_interiors", split_interiors},
    Pass{"insert_polls", insert_polls},
};

void inspect(std::string_view name, const Kernel& kernel) {
  if (is_dumping()) dump(std::string(name) + ".loops", to_string(kernel));
  verify(kernel);
}

}  // namespace

Kernel lower(const Schedule& schedule) {
  Kernel kernel = lower_steps(schedule);
  inspect("lower", kernel);
  for (const auto& [name, run] : kPasses) {
    kernel.body = run(std::move(kernel.body));
    inspect(name, kernel);
  }
  return kernel;
}

}  // namespace opwright::loops
