#include "support/error.h"

#include <fmt/core.h>

#include "support/utf8.h"

namespace opwright {
namespace {

std::string describe(const std::string& cause, const Span& span) {
  if (!span.source) return cause;
  const Position at = position_of(span);
  return fmt::format("{}:{}:{}: {}\n{}", at.file, at.line, at.column, cause, excerpt_of(span));
}

}  // namespace

Error::Error(ErrorKind kind, const std::string& cause, const Span& span)
    : std::runtime_error(printable(describe(cause, span))),
      kind_(kind),
      cause_(printable(cause)),
      position_(position_of(span)) {
  position_.file = printable(position_.file);
}

void internal_error(std::string_view cause, std::source_location where) {
  const std::string_view path = where.file_name();
  throw Error(ErrorKind::Internal,
              fmt::format("internal error in opwright ({}:{}): {}. Please report it with the op's "
                          "source.",
                          path.substr(path.rfind('/') + 1), where.line(), cause));
}

}  // namespace opwright
