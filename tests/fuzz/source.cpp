/// An op's text, as far as its signatures: the lexer, the parser, and what a module runs.

#include "call/operator.h"
#include "harness.h"

void opwright::fuzz::try_input(std::string_view input) {
  succeeds([&] { parse_operators({.text = std::string(input)}); });
}
