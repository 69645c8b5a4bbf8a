#include "cpu/loops/traverse.h"

namespace opwright::loops {
namespace {

std::vector<Expr*> addresses_of(Exprs& list) {
  std::vector<Expr*> addresses;
  for (Expr& e : list) addresses.push_back(&e);
  return addresses;
}

Exprs values_at(const std::vector<Expr*>& addresses) {
  return mapped(addresses, [](const Expr* e) { return *e; });
}

Parts parts_of_store(Store& store) {
  auto& [dtype, base, offset, value, guard, combine, width] = store;
  return {.operands = {&base, &offset, &value, &guard}};
}

/// For those who only read through the pointers.
Parts parts_of(const Statement& statement) {
  return loops::parts_of(const_cast<Statement&>(statement));
}

void add_statements(const Block& block, std::vector<const Statement*>& all) {
  for (const Statement& statement : block) {
    all.push_back(&statement);
    for (const Block* inner : parts_of(statement).blocks) add_statements(*inner, all);
  }
}

}  // namespace

// Each case names all the fields of its statement, so that a new field does not compile either.
Parts parts_of(Statement& statement) {
  return match(
      statement,
      [](Let& let) {
        auto& [variable, value] = let;
        return Parts{{&variable}, {&value}};
      },
      [](Lanes& lanes) {
        auto& [variable, width] = lanes;
        return Parts{{&variable}};
      },
      [](For& loop) {
        auto& [variable, begin, end, step, body, directive] = loop;
        return Parts{{&variable}, {&begin, &end}, {&body}};
      },
      [](If& branch) {
        auto& [condition, then, otherwise] = branch;
        return Parts{{}, {&condition}, {&then, &otherwise}};
      },
      [](SplitInterior& split) {
        auto& [window, body] = split;
        return Parts{.blocks = {&body}};
      },
      [](Declare& declare) {
        auto& [name, combine, width] = declare;
        return Parts{{&name}};
      },
      [](Accumulate& accumulate) {
        auto& [name, value, guard, width, factor] = accumulate;
        Parts parts{.operands = {&name, &value, &guard}};
        if (factor) parts.operands.push_back(&factor);
        return parts;
      },
      [](Fetch& fetch) {
        auto& [variable, name, reduces_lanes] = fetch;
        return Parts{{&variable}, {&name}};
      },
      [](Transpose& transpose) {
        auto& [columns, rows] = transpose;
        return Parts{addresses_of(columns), addresses_of(rows)};
      },
      [](Store& store) { return parts_of_store(store); },
      [](Spill& spill) {
        auto& [store, table] = spill;
        Parts parts = parts_of_store(store);
        parts.operands.push_back(&table);
        return parts;
      },
      [](Prefetch& prefetch) {
        auto& [dtype, base, offset, continues] = prefetch;
        return Parts{.operands = {&base, &offset}};
      },
      [](Invoke& invoke) {
        auto& [result, function, arguments] = invoke;
        return Parts{{&result}, addresses_of(arguments)};
      },
      [](Parallel& parallel) {
        auto& [status, task, count, scratch, scratch_bytes, body, name] = parallel;
        return Parts{{&status, &task, &scratch}, {&count, &scratch_bytes}, {&body}};
      },
      [](Local& local) {
        auto& [variable, bytes] = local;
        return Parts{{&variable}};
      },
      [](Poll&) { return Parts{}; }, [](Break&) { return Parts{}; },
      [](Return& exit) {
        auto& [status] = exit;
        return Parts{.operands = {&status}};
      });
}

Exprs variables_bound_by(const Statement& statement) {
  return values_at(parts_of(statement).bound);
}

Exprs operands_of(const Statement& statement) {
  return values_at(parts_of(statement).operands);
}

std::vector<const Statement*> statements_of(const Block& block) {
  std::vector<const Statement*> all;
  add_statements(block, all);
  return all;
}

Expr* guard_of(Statement& statement) {
  if (auto* accumulate = std::get_if<Accumulate>(&statement)) return &accumulate->guard;
  if (auto* spill = std::get_if<Spill>(&statement)) return &spill->store.guard;
  auto* store = std::get_if<Store>(&statement);
  return store == nullptr ? nullptr : &store->guard;
}

Block mutate(Block block, const std::function<void(Statement, Block&)>& rule) {
  Block out;
  for (Statement& statement : block) {
    for (Block* inner : parts_of(statement).blocks) *inner = mutate(std::move(*inner), rule);
    rule(std::move(statement), out);
  }
  return out;
}

Statement map_operands(Statement statement, const ExprFunction& function) {
  for (Expr* operand : parts_of(statement).operands) *operand = function(*operand);
  return statement;
}

}  // namespace opwright::loops
