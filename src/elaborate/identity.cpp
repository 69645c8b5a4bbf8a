#include "elaborate/identity.h"

#include <bit>
#include <map>
#include <set>

namespace opwright::elaboration {
namespace {

using syntax::Kind;
using syntax::Tree;
using Names = std::set<std::string>;

bool is_parameter(const Tree& tree) {
  return tree.is(Kind::Parameter) || tree.is(Kind::RestParameter) ||
         tree.is(Kind::KeywordParameter);
}

void add_targets(const Tree& target, Names& names) {
  if (target.is(Kind::Name)) names.insert(target.text);
  for (const Tree& part : target.parts) add_targets(part, names);
}

/// The names that a function binds, or a function or comprehension within it.
void add_locals(const Tree& tree, Names& names) {
  if (tree.is(Kind::Function)) names.merge(effects_of(tree[1]).bound);
  if (tree.is(Kind::Clause)) add_targets(tree[0], names);
  if (is_parameter(tree)) names.insert(tree.text);
  for (const Tree& part : tree.parts) add_locals(part, names);
}

/// Without the number that a name gains where two meet in one text.
std::string_view stem_of(std::string_view name) {
  for (;;) {
    const std::size_t last = name.find_last_not_of("0123456789");
    if (last == name.npos || last + 1 == name.size() || name[last] != '_') return name;
    name = name.substr(0, last);
  }
}

void absorb_text(Fingerprint& hash, std::string_view text) {
  hash.absorb(text.size());
  for (const char c : text) hash.absorb(static_cast<unsigned char>(c));
}

class Hasher {
 public:
  explicit Hasher(Evaluator& evaluator) : evaluator_(evaluator) {}

  Fingerprint of(const Function& function) {
    // An op's gradient may call the op, which then finds the default here.
    if (const auto [entry, is_new] = done_.try_emplace(&function); !is_new) return entry->second;
    const auto nested = evaluator_.context.descend();
    const Tree& tree = *function.tree;
    Names locals;
    add_locals(tree, locals);
    Fingerprint hash;
    absorb_text(hash, stem_of(tree.text));
    for (const Tree& parameter : tree[0].parts) absorb_text(hash, parameter.text);
    for (const Value& otherwise : function.defaults) absorb(hash, otherwise);
    absorb(hash, tree[1], function, locals);
    if (function.gradient != nullptr) hash.absorb(of(*function.gradient));
    return done_[&function] = hash;
  }

 private:
  /// The value of a name from outside the function, or of a member of a module.
  std::optional<Value> resolve(const Tree& tree, const Function& function, const Names& locals) {
    if (tree.is(Kind::Attribute)) {
      const std::optional<Value> object = resolve(tree[0], function, locals);
      if (!object || !object->is<Namespace>()) return std::nullopt;
    } else if (!tree.is(Kind::Name) || locals.contains(tree.text)) {
      return std::nullopt;
    }
    try {
      return evaluator_.evaluate_in(function.scope, tree);
    } catch (const Error&) {
      return std::nullopt;  // It is reported if a call reaches it.
    }
  }

  void absorb(Fingerprint& hash, const Tree& tree, const Function& function, const Names& locals) {
    if (const std::optional<Value> value = resolve(tree, function, locals))
      return absorb(hash, *value);
    hash.absorb(static_cast<std::uint64_t>(tree.kind));
    absorb_text(hash, tree.text);
    hash.absorb(tree.integer ^ std::bit_cast<std::int64_t>(tree.real));
    // Annotations are spelled anew when a text is gathered.
    for (const Tree& part : std::span(tree.parts).subspan(is_parameter(tree) ? 1 : 0))
      absorb(hash, part, function, locals);
    hash.absorb(tree.parts.size());
  }

  void absorb(Fingerprint& hash, const Value& value) {
    const auto nested = evaluator_.context.descend();
    hash.absorb(value.held.index());
    if (const auto* function = value.as<const Function*>()) {
      hash.absorb(of(**function));
    } else if (const auto* scalar = value.as<Number>()) {
      hash.absorb(scalar->expr->fingerprint);
    } else if (const auto* text = value.as<Text>()) {
      absorb_text(hash, text->characters);
    } else if (const auto* table = value.as<Table>()) {
      absorb_text(hash, *table->bytes);
    } else if (const auto* dtype = value.as<DType>()) {
      hash.absorb(static_cast<std::uint64_t>(*dtype));
    } else if (const auto* primitive = value.as<Primitive>()) {
      hash.absorb(reinterpret_cast<std::uintptr_t>(primitive->builtin));
    } else if (const Sequence* sequence = value.sequence()) {
      for (const Value& item : sequence->items) absorb(hash, item);
      hash.absorb(sequence->items.size());
    }
  }

  Evaluator& evaluator_;
  std::map<const Function*, Fingerprint> done_;
};

}  // namespace

Fingerprint identity_of(Evaluator& evaluator, const Function& function) {
  return Hasher(evaluator).of(function);
}

}  // namespace opwright::elaboration
