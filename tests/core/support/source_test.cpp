#include "support/source.h"

#include <gtest/gtest.h>

#include <string_view>
#include <tuple>

#include "support/error.h"

namespace opwright {
namespace {

Span span_of(std::string_view part, const Source& source) {
  const std::size_t begin = source.text.find(part);
  return {std::make_shared<Source>(source), begin, begin + part.size()};
}

TEST(Span, IsPlacedInTheFileThatItsLineCameFrom) {
  const Source source{"a = 1\nb = 2\nc = 3\n", {{1, "first.py", 10}, {2, "second.py", 40, 4}}};
  const Position early = position_of(span_of("1", source));
  EXPECT_EQ(std::tuple(early.file, early.line, early.column), std::tuple("first.py", 10, 5));
  const Position late = position_of(span_of("3", source));
  EXPECT_EQ(std::tuple(late.file, late.line, late.column), std::tuple("second.py", 41, 9));
}

TEST(Span, CountsCharactersAndNotBytes) {
  const Span span = span_of("w[κ]", {"αβ = w[κ] + 1\n"});
  EXPECT_EQ(position_of(span).column, 6);
  const std::string excerpt = excerpt_of(span);
  const std::size_t indent = excerpt.find("α");
  EXPECT_EQ(excerpt.substr(excerpt.find('\n') + 1 + indent), "     ^~~~");
}

TEST(Span, ShowsOnlyAPartOfAVeryLongLine) {
  const std::string padding(5000, 'a');
  const std::string excerpt = excerpt_of(span_of("?", {padding + "?" + padding}));
  EXPECT_LT(excerpt.size(), 1000);
  EXPECT_EQ(excerpt.find('^') - excerpt.find('\n') - 1, excerpt.find('?'));
}

TEST(Error, HoldsOnlyPrintableUtf8) {
  const Error error(ErrorKind::Value, "é\x1b[2J\xc2\x9b", span_of("x", {"x\t\xff", {{1, "a\a"}}}));
  EXPECT_STREQ(error.what(), "a\ufffd:1:1: é\ufffd[2J\ufffd\nx\t\ufffd\n^");
}

}  // namespace
}  // namespace opwright
