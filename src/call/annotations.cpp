#include "call/annotations.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>

#include "elaborate/library.h"
#include "support/error.h"
#include "syntax/lexer.h"
#include "syntax/parser.h"

namespace opwright {
namespace {

using syntax::Kind;
using syntax::Tree;

/// These end the search among aliases, or modules, that name each other.
constexpr int kMostAliases = 16;
constexpr int kDeepestImport = 4;

/// What `name` is assigned at the top of a module, or of the library's module that it comes from.
const Tree* definition_of(const Tree& module, const std::string& name, int depth = 0) {
  for (const Tree& statement : module.parts) {
    if (statement.is(Kind::Assign) && statement[1].is(Kind::Name) && statement[1].text == name) {
      return &statement[0];
    }
    const auto imports = [&](const Tree& alias) { return alias.text == name || alias.text == "*"; };
    if (!statement.is(Kind::ImportFrom) || std::ranges::none_of(statement.parts, imports)) continue;
    const Tree* imported = elaboration::library_module(
        statement.text == "opwright.lang" ? "opwright.ops._prelude" : statement.text);
    if (imported == nullptr || depth == kDeepestImport) continue;
    if (const Tree* definition = definition_of(*imported, name, depth + 1)) return definition;
  }
  return nullptr;
}

std::string spell(const Tree& annotation, const Tree& module, int& aliases_left) {
  if (annotation.is(Kind::Absent)) return {};
  if (annotation.is(Kind::String)) return annotation.text;
  if (annotation.is(Kind::Binary) && annotation.text == "|") {
    const std::string left = spell(annotation[0], module, aliases_left);
    return left + " | " + spell(annotation[1], module, aliases_left);
  }
  const Tree* definition = annotation.is(Kind::Name) && aliases_left-- > 0
                               ? definition_of(module, annotation.text)
                               : nullptr;
  return definition != nullptr ? spell(*definition, module, aliases_left)
                               : syntax::spelling_of(annotation);
}

const Tree* function_at(const Tree& tree, const Span& span) {
  if (tree.is(Kind::Function) && tree.span.begin == span.begin) return &tree;
  for (const Tree& part : tree.parts) {
    if (const Tree* function = function_at(part, span)) return function;
  }
  return nullptr;
}

/// The tree does not keep it, so it is read again: from the arrow to the colon.
Tree result_annotation(const Tree& function) {
  const std::vector<syntax::Token> tokens = syntax::tokenise(function.span.source);
  std::size_t begin = 0;
  int depth = 0;
  for (const syntax::Token& token : tokens) {
    if (token.begin < function.span.begin || token.kind != syntax::TokenKind::Symbol) continue;
    if (token.text.find_first_of("([{") == 0) ++depth;
    if (token.text.find_first_of(")]}") == 0) --depth;
    if (depth != 0) continue;
    if (token.text == "->") begin = token.end();
    if (token.text != ":") continue;
    if (begin != 0) return syntax::parse_expression({function.span.source, begin, token.begin});
    break;
  }
  return {};
}

template <typename T>
bool holds(const Attribute& attribute) {
  const auto* items = std::get_if<std::vector<Attribute>>(&attribute.value);
  return items != nullptr ? std::ranges::any_of(*items, holds<T>)
                          : std::holds_alternative<T>(attribute.value);
}

}  // namespace

Annotations annotations_of(const Signature& signature) {
  const Tree module = syntax::parse_module(signature.span.source);
  const auto text_of = [&](const Tree& annotation) {
    int aliases_left = kMostAliases;
    return spell(annotation, module, aliases_left);
  };
  Annotations annotations{std::vector<std::string>(signature.parameters.size())};
  const Tree* function = function_at(module, signature.span);
  if (function == nullptr) return annotations;
  // An adjoint has its op's source, but one more parameter and other results.
  const std::vector<Tree>& formals = (*function)[0].parts;
  for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
    const auto formal = std::ranges::find(formals, signature.parameters[i].name, &Tree::text);
    if (formal != formals.end()) annotations.parameters[i] = text_of((*formal)[0]);
  }
  if (function->text == signature.name) annotations.result = text_of(result_annotation(*function));
  return annotations;
}

DeclaredTypes declared_types_of(const Signature& signature, std::size_t parameter) {
  const std::string annotation = annotations_of(signature).parameters[parameter];
  const auto names = [&](std::string_view type) {
    return annotation.find(type) != std::string::npos;
  };
  if (!annotation.empty()) return {names("bool"), names("str") || names("Literal")};
  const Attribute otherwise = signature.parameters[parameter].default_value.value_or(Attribute{});
  return {holds<bool>(otherwise), holds<std::string>(otherwise)};
}

void refuse_string_for_bool(const Signature& signature, std::size_t parameter,
                            const Attribute& value) {
  const Parameter& formal = signature.parameters[parameter];
  // The usual case needs no parsing.
  if (!holds<std::string>(value) || holds<std::string>(formal.default_value.value_or(Attribute{})))
    return;
  const DeclaredTypes types = declared_types_of(signature, parameter);
  if (!types.has_bool || types.has_string) return;
  throw Error(ErrorKind::Type,
              fmt::format("`{}` of `{}` takes a bool, not a string; pass True or False",
                          formal.name, signature.name),
              signature.span);
}

}  // namespace opwright
