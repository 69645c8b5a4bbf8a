#include "elaborate/names.h"

namespace opwright::elaboration {
namespace {

using syntax::Kind;
using syntax::Tree;

void note_target(const Tree& target, std::set<std::string>& names, Effects& effects) {
  if (target.is(Kind::Name)) {
    names.insert(target.text);
  } else if (target.is(Kind::Subscript)) {
    if (target[0].is(Kind::Name)) effects.indexed.insert(target[0].text);
  } else if (!target.is(Kind::Attribute)) {
    for (const Tree& part : target.parts) note_target(part, names, effects);
  }
}

void note(const Tree& statement, Effects& effects) {
  switch (statement.kind) {
    case Kind::Assign:
      for (std::size_t i = 1; i < statement.parts.size(); ++i)
        note_target(statement[i], effects.bound, effects);
      break;
    case Kind::Augment: note_target(statement[0], effects.augmented, effects); break;
    case Kind::Function: effects.bound.insert(statement.text); break;
    case Kind::Alias: effects.bound.insert(name_bound_by(statement)); break;
    case Kind::For:
      note_target(statement[0], effects.bound, effects);
      note(statement[2], effects);
      note(statement[3], effects);
      break;
    case Kind::If:
    case Kind::While:
      note(statement[1], effects);
      note(statement[2], effects);
      break;
    case Kind::Block:
    case Kind::Import:
    case Kind::ImportFrom:
      for (const Tree& part : statement.parts) note(part, effects);
      break;
    case Kind::Unsupported:
      for (const Tree& name : statement.parts) note_target(name, effects.bound, effects);
      break;
    default: break;
  }
}

}  // namespace

Effects effects_of(const Tree& statement) {
  Effects effects;
  note(statement, effects);
  return effects;
}

std::string name_bound_by(const Tree& alias) {
  return alias[0].is(Kind::Name) ? alias[0].text : alias.text.substr(0, alias.text.find('.'));
}

}  // namespace opwright::elaboration
