#include "ir/encoding.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>
#include <tuple>
#include <type_traits>
#include <utility>

namespace opwright {
namespace {

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// Each `transfer` serves for writing and for reading. They name fields by structured bindings, so
// that a field which is added to the IR and forgotten here does not compile: two programs that
// differ only in it would share a kernel.

void transfer(auto& stream, Scalar& scalar) {
  auto& [integer, real] = scalar;
  stream(integer, real);
}

void transfer(auto& stream, Tensor& tensor) {
  auto& [name, dtype, shape, layout, contents, is_derivative, is_oversized] = tensor;
  stream(name, dtype, shape, layout, contents, is_derivative, is_oversized);
}

void transfer(auto& stream, Loop& loop) {
  auto& [variable, begin, end, span] = loop;
  stream(variable, begin, end, span);
}

void transfer(auto& stream, Update& update) {
  auto& [index, value, guard] = update;
  stream(index, value, guard);
}

void transfer(auto& stream, Compute& stage) {
  auto& [result, axes, init, combine, loops, updates, span] = stage;
  stream(result, axes, init, combine, loops, updates, span);
}

void transfer(auto& stream, Sort& sort) {
  auto& [result, keys, descending, span] = sort;
  stream(result, keys, descending, span);
}

void transfer(auto& stream, Extern& call) {
  auto& [callee, operands, results, fallbacks, span] = call;
  stream(callee, operands, results, fallbacks, span);
}

void transfer(auto& stream, Carry& carry) {
  auto& [initial, previous, next, last] = carry;
  stream(initial, previous, next, last);
}

void transfer(auto& stream, Scan& scan) {
  auto& [step, count, reversed, carries, limit, body, span, reason, cause] = scan;
  stream(step, count, reversed, carries, limit, body, span, reason, cause);
}

/// Reading replaces the stage by a blank one of its kind, which is then filled in.
void transfer(auto& stream, Stage& stage) {
  static const auto kBlanks = std::to_array<Stage>({Compute{}, Sort{}, Extern{}, Scan{}});
  static_assert(kBlanks.size() == std::variant_size_v<Stage>);
  std::size_t kind = stage.index();
  stream(kind);
  if (kind != stage.index()) stage = kBlanks.at(kind);
  std::visit([&](auto& fields) { transfer(stream, fields); }, stage);
}

void transfer(auto& stream, Check& check) {
  auto& [loops, failure, kind, message, details, span] = check;
  stream(loops, failure, kind, message, details, span);
}

void transfer(auto& stream, Symbol& symbol) {
  auto& [variable, is_size] = symbol;
  stream(variable, is_size);
}

void transfer(auto& stream, GradientRule& rule) {
  auto& [arguments, results, cotangents, gradients, span] = rule;
  stream(arguments, results, cotangents, gradients, span);
}

void transfer(auto& stream, Program& program) {
  auto& [symbols, tensors, inputs, stages, checks, results, gradient_rules, assumptions,
         has_modest_arithmetic, sites, steps] = program;
  expect(!sites, "a program with marked products cannot be encoded");
  stream(symbols, tensors, inputs, stages, checks, results, gradient_rules, assumptions,
         has_modest_arithmetic, steps);
}

/// Of any node but a variable.
void transfer(auto& stream, Node& node) {
  [[maybe_unused]] auto& [op, type, args, value, id, name, tensor, reduction, storage, span,
                          fingerprint, variables, reads_memory, has_reduce, depth] = node;
  stream(op, type, args, value, tensor, reduction, storage);
  if (op == Op::Reduce) stream(span);
}

Expr construct(const Node& node) {
  return node.op == Op::Constant ? constant(node.type, node.value) : make(node, node.args);
}

/// Stands before each expression. All but the first two are followed by a number.
enum class Tag : std::uint8_t { Null, NewNode, OldNode, Variable };

class Writer {
 public:
  explicit Writer(Glossary& glossary) : glossary_(glossary) {
    for (const Expr& variable : glossary.variables) variables_.emplace(variable, variables_.size());
    for (const Span& span : glossary.spans) spans_.emplace(identity(span), spans_.size());
  }

  void operator()(auto&&... values) { (put(values), ...); }
  std::string take() { return std::exchange(bytes_, {}); }

 private:
  using SpanIdentity = std::tuple<const Source*, std::size_t, std::size_t>;

  static SpanIdentity identity(const Span& span) {
    return {span.source.get(), span.begin, span.end};
  }

  template <typename T>
  void put(T& value) {
    if constexpr (Plain<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      transfer(*this, value);
    }
  }

  template <typename T>
  void put(std::vector<T>& values) {
    (*this)(values.size());
    for (T& value : values) put(value);
  }

  void put(std::string& text) {
    (*this)(text.size());
    bytes_ += text;
  }

  void put(Span& span) {
    const auto [entry, is_new] = spans_.emplace(identity(span), spans_.size());
    if (is_new) glossary_.spans.push_back(span);
    put(entry->second);
  }

  void put(std::shared_ptr<const Callee>& callee) {
    auto& callees = glossary_.callees;
    const std::size_t number = index_of(callees, callee);
    if (number == callees.size()) callees.push_back(callee);
    (*this)(std::size_t{number});
  }

  void put(std::shared_ptr<const Array>& table) {
    (*this)(table != nullptr);
    if (!table) return;
    (*this)(DType(table->dtype), std::vector(table->shape));
    bytes_.append(static_cast<const char*>(table->data), dense_bytes(table->dtype, table->shape));
  }

  void put(Expr& e) {
    if (!e) return (*this)(Tag::Null);
    if (e->op == Op::Variable) {
      const auto [entry, is_new] = variables_.emplace(e, variables_.size());
      if (is_new) glossary_.variables.push_back(e);
      return (*this)(Tag::Variable, entry->second);
    }
    if (const auto found = nodes_.find(e); found != nodes_.end())
      return (*this)(Tag::OldNode, found->second);
    (*this)(Tag::NewNode, Node(*e));
    nodes_.emplace(e, nodes_.size());
  }

  Glossary& glossary_;
  ExprMap<std::uint32_t> variables_;
  ExprMap<std::uint32_t> nodes_;
  std::map<SpanIdentity, std::uint32_t> spans_;
  std::string bytes_;
};

class Reader {
 public:
  Reader(std::string_view bytes, const Glossary& glossary) : bytes_(bytes), glossary_(glossary) {}

  void operator()(auto&... values) { (get(values), ...); }

  template <typename T>
  T next() {
    T value{};
    get(value);
    return value;
  }

 private:
  std::string_view take(std::size_t count) {
    expect(count <= bytes_.size(), "an encoded program ends too soon");
    return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
  }

  template <typename T>
  void get(T& value) {
    if constexpr (Plain<T>) {
      const std::string_view bytes = take(sizeof value);
      std::memcpy(&value, bytes.data(), bytes.size());
    } else {
      transfer(*this, value);
    }
  }

  template <typename T>
  void get(std::vector<T>& values) {
    values.resize(next<std::size_t>());
    for (T& value : values) get(value);
  }

  void get(std::string& text) { text = take(next<std::size_t>()); }

  void get(Span& span) {
    const auto number = next<std::uint32_t>();
    if (number < glossary_.spans.size()) span = glossary_.spans[number];
  }

  void get(std::shared_ptr<const Callee>& callee) {
    callee = glossary_.callees.at(next<std::size_t>());
  }

  void get(std::shared_ptr<const Array>& table) {
    if (!next<bool>()) return;
    const auto dtype = next<DType>();
    const auto shape = next<std::vector<std::int64_t>>();
    const std::string_view elements = take(dense_bytes(dtype, shape));
    const auto words = std::make_shared<std::vector<std::int64_t>>((elements.size() / 8) + 1);
    std::ranges::copy(elements, reinterpret_cast<char*>(words->data()));
    table = std::make_shared<const Array>(dense_array({words, words->data()}, dtype, shape));
  }

  void get(Expr& e) {
    switch (next<Tag>()) {
      case Tag::Null: e = {}; break;
      case Tag::NewNode: e = nodes_.emplace_back(construct(next<Node>())); break;
      case Tag::OldNode: e = nodes_.at(next<std::uint32_t>()); break;
      case Tag::Variable: e = glossary_.variables.at(next<std::uint32_t>()); break;
    }
  }

  std::string_view bytes_;
  const Glossary& glossary_;
  Exprs nodes_;
};

}  // namespace

// The new variables come first, in the order of their ids, since passes break ties by that order.
std::string encode(SpecialisedProgram value, Glossary& glossary) {
  const std::size_t known = glossary.variables.size();
  Writer write(glossary);
  write(value.conditions, value.program);
  const std::string body = write.take();

  std::vector<std::size_t> numbers(glossary.variables.size() - known);
  std::iota(numbers.begin(), numbers.end(), known);
  std::ranges::sort(numbers, {}, [&](std::size_t n) { return glossary.variables[n]->id; });
  write(numbers);
  for (const std::size_t number : numbers) {
    Node variable = *glossary.variables[number];
    write(variable.name, variable.type);
  }
  return write.take() + body;
}

SpecialisedProgram decode(std::string_view bytes, Glossary glossary) {
  Reader read(bytes, glossary);
  const auto numbers = read.next<std::vector<std::size_t>>();
  glossary.variables.resize(glossary.variables.size() + numbers.size());
  for (const std::size_t number : numbers) {
    auto name = read.next<std::string>();
    glossary.variables.at(number) = variable(std::move(name), read.next<DType>());
  }
  SpecialisedProgram value;
  read(value.conditions, value.program);
  return value;
}

}  // namespace opwright
