#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace opwright {

/// Says that the lines of a text from `text_line` on were copied from `file`, from `file_line` on,
/// less `indent` leading characters. Lines count from 1.
struct Origin {
  int text_line = 1;
  std::string file;
  int file_line = 1;
  int indent = 0;
  /// Where on `text_line` this starts to apply, for a line that was edited as it was copied.
  int text_column = 1;
};

/// A module's UTF-8 text, and where its parts came from, in order of `text_line`.
struct Source {
  std::string text;
  std::vector<Origin> origins;
};

/// A range of bytes in a source. The default span is nowhere.
struct Span {
  std::shared_ptr<const Source> source;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A place in a user's file. Lines and columns count from 1, and columns count characters.
struct Position {
  std::string file;
  int line = 0;
  int column = 0;
};

Position position_of(const Span& span);

/// The span's first line, and under it a caret that marks the span.
std::string excerpt_of(const Span& span);

}  // namespace opwright
