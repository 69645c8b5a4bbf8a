#include "cpu/loops/lower.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "analysis/variables.h"
#include "cpu/loops/interior.h"
#include "cpu/loops/lower_chunks.h"
#include "cpu/loops/lower_parallel.h"
#include "cpu/loops/lower_product.h"
#include "cpu/loops/lower_recurrence.h"
#include "cpu/loops/polls.h"
#include "cpu/loops/printer.h"
#include "cpu/loops/traverse.h"
#include "cpu/loops/unroll.h"
#include "cpu/loops/vectorise.h"
#include "cpu/loops/verifier.h"
#include "cpu/schedule/work.h"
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
  const Check check = map_expressions(source, memory.lowering(source.loops));

  Block search;
  for (const Expr& detail : check.details) {
    invoke(search, "ow_report", {context.call, is_float(detail->type) ? real(detail) : detail});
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
  Exprs shape = memory.lower(keys.shape, {});
  // A chunk is along the leading axes.
  Exprs first(shape.size(), Expr(0));
  for (std::size_t axis = 0; axis < context.box.size(); ++axis) {
    first[axis] = context.box[axis].begin;
    shape[axis] = context.box[axis].extent();
  }
  const auto address = [&](TensorId tensor) {
    const Buffer& buffer = memory[tensor];
    Expr offset = 0;
    for (std::size_t axis = 0; axis < context.box.size(); ++axis)
      offset = offset + (first[axis] - buffer.origin[axis]) * buffer.strides[axis];
    return buffer.base + offset * bytes_of(memory.program().tensors[tensor].dtype);
  };
  const Expr kept = memory.lower(memory.program().tensors[sort.result].shape.back());
  Block block;
  propagate(block, invoke(block, "ow_order",
                          {address(sort.result), address(sort.keys), code_of(keys.dtype),
                           elements_in({shape.begin(), shape.end() - 1}), maximum(shape.back(), 0),
                           maximum(kept, 0), sort.descending ? 1 : 0}));
  return block;
}

Block lower_fill(const Fill& step, const Context& context) {
  const Memory& memory = context.memory;
  Block block;
  fill(block, memory[step.tensor].base, memory.program().tensors[step.tensor].dtype,
       memory.elements_of(step.tensor), step.value);
  return block;
}

/// The call is known by its first result.
Block lower_extern(const Extern& call, const Context& context) {
  expect(call.fallbacks.empty(), "an extern call is not linked");
  std::vector<TensorId> tensors = call.operands;
  opwright::append(tensors, call.results);
  Block block;
  const Expr addresses = allocate(block, context, bytes_in(DType::Int64, {std::ssize(tensors)}));
  for (std::int64_t i = 0; i < std::ssize(tensors); ++i) {
    block.emplace_back(Store{DType::Int64, addresses, i, context.memory[tensors[i]].base,
                             boolean(true), Combine::Assign});
  }
  propagate(block, invoke(block, "ow_extern", {context.call, call.results.front(), addresses}));
  release(block, context, addresses);
  return block;
}

Block lower_step(const Step& step, const Storage& storage, const Context& context);

Block lower_untimed(const Step& step, const Storage& storage, const Context& context) {
  return match(
      step, [&](const Fill& fill) { return lower_fill(fill, context); },
      [&](const Sort& sort) { return lower_sort(sort, context); },
      [&](const Extern& call) { return lower_extern(call, context); },
      [&](const ParallelNest& nest) { return lower_parallel(nest, context); },
      [&](const TiledProduct& product) { return lower_product(product, context); },
      [&](const RunCheck& check) { return lower_check(check.check, context); },
      [&](const Chunked& chunked) { return lower_chunks(chunked, storage, context, lower_step); },
      [&](const Recurrence& scan) { return lower_recurrence(scan, storage, context, lower_step); },
      [](const Sequential&) -> Block {
        internal_error("a scan's loop is outside its recurrence");
      });
}

Block lower_step(const Step& step, const Storage& storage, const Context& context) {
  const auto clock = std::ranges::find(context.timed, &step);
  if (clock == context.timed.end()) return lower_untimed(step, storage, context);
  Block block;
  const Expr start = invoke(block, "ow_clock", {});
  append(block, lower_untimed(step, storage, context));
  invoke(block, "ow_charge", {context.call, clock - context.timed.begin(), start});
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

/// The word of a result that is sized by data points to where its address and its sizes are wanted.
void report_result(Block& block, const Memory& memory, TensorId result, const Expr& base,
                   const Expr& record) {
  const Exprs words = joined({{base}, memory.lower(memory.program().tensors[result].shape, {})});
  for (std::int64_t i = 0; i < std::ssize(words); ++i)
    block.emplace_back(Store{DType::Int64, record, i, words[i], boolean(true), Combine::Assign});
}

/// The kernel as plain loops, with directives.
Kernel lower_steps(const Program& program, const Schedule& schedule) {
  Kernel kernel{variable("call"), variable("words")};
  Context context{kernel.call, Memory(program), schedule.target};
  const std::vector<const Step*> timed = timed_steps(schedule);
  if (schedule.target.is_timed) context.timed = timed;
  std::map<TensorId, Expr> bases = read_words(program, kernel);
  std::map<TensorId, Expr> records;
  for (const TensorId result : program.results) {
    if (is_sized_by_data(program.tensors[result])) records.insert(bases.extract(result));
  }
  for (const auto& [tensor, base] : bases) context.memory.place(tensor, base);

  const std::map<TensorId, Lifetime> lifetimes =
      temporaries_of(program, schedule.storage, schedule.steps);
  for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
    for (const TensorId tensor : tensors_written(schedule.steps[i])) {
      const TensorId home = schedule.storage.home_of(tensor);
      Expr& base = bases[home];
      if (!base) base = allocate(kernel.body, context, context.memory.bytes_for(tensor));
      if (const auto record = records.extract(home))
        report_result(kernel.body, context.memory, tensor, base, record.mapped());
      context.memory.place(tensor, base);
    }
    append_step(kernel.body, lower_step(schedule.steps[i], schedule.storage, context),
                schedule.steps.size());
    for (const auto& [tensor, lifetime] : lifetimes) {
      if (lifetime.last == i) release(kernel.body, context, bases[tensor]);
    }
  }
  kernel.body.emplace_back(Return{kSucceeded});
  return kernel;
}

/// Computes once what follows from many symbols, such as the offsets of a long concatenation. Each
/// task would otherwise capture them all, and add them up again.
void name_long_sums(Kernel& kernel, const Program& program) {
  constexpr std::size_t kMostSymbols = 8;
  std::set<VariableId> known;
  for (const Symbol& symbol : program.symbols) known.insert(symbol.variable->id);
  Block names;
  Rewriter name([&](const Expr& e) {
    const auto is_known = [&](VariableId id) { return known.contains(id); };
    if (e->variables.size() <= kMostSymbols || e->reads_memory || e->has_reduce ||
        !std::ranges::all_of(e->variables, is_known))
      return e;
    Expr named = let(names, "of_sizes", e);
    known.insert(named->id);
    return named;
  });
  kernel.body = mutate(std::move(kernel.body), [&](Statement statement, Block& out) {
    out.push_back(map_operands(std::move(statement), std::ref(name)));
  });
  kernel.body.insert(kernel.body.begin() + std::ssize(program.symbols), names.begin(), names.end());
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

Kernel lower(const Program& program, const Schedule& schedule) {
  Kernel kernel = lower_steps(with_storage(program, schedule.storage), schedule);
  constexpr std::size_t kManySymbols = 32;
  if (program.symbols.size() > kManySymbols) name_long_sums(kernel, program);
  inspect("lower", kernel);
  for (const auto& [name, run] : kPasses) {
    kernel.body = run(std::move(kernel.body));
    inspect(name, kernel);
  }
  return kernel;
}

}  // namespace opwright::loops
