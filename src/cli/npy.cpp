#include "cli/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <optional>
#include <utility>

#include "arrays/strided.h"
#include "runtime/memory.h"
#include "support/error.h"

namespace opwright::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = 1 << 20;
constexpr std::size_t kHeaderAlignment = 64;
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr std::array<TypeCode, 12> kTypeCodes{{{"b1", DType::Bool},
                                               {"i1", DType::Int8},
                                               {"i2", DType::Int16},
                                               {"i4", DType::Int32},
                                               {"i8", DType::Int64},
                                               {"u1", DType::UInt8},
                                               {"u2", DType::UInt16},
                                               {"u4", DType::UInt32},
                                               {"u8", DType::UInt64},
                                               {"f2", DType::Float16},
                                               {"f4", DType::Float32},
                                               {"f8", DType::Float64}}};

[[noreturn]] void refuse_file(const std::string& cause) {
  throw Error(ErrorKind::Value, cause);
}

[[noreturn]] void refuse_dtype(std::string_view what) {
  refuse_file(
      fmt::format("it holds {}; ops take bool, int8 to int64, uint8 to uint64 and float16 to "
                  "float64, so convert it with `astype`",
                  what));
}

struct Header {
  DType dtype = DType::Float32;
  bool is_swapped = false;
  bool is_fortran = false;
  std::vector<std::int64_t> shape;
};

/// Reads a Python dict such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
    require("{");
    for (bool more = true; !take("}"); more = take(",")) {
      if (!more) damaged("`,` or `}`");
      const std::string_view key = string();
      if (std::erase(missing, key) == 0) damaged("'descr', 'fortran_order' and 'shape', once each");
      require(":");
      if (key == "descr") read_dtype();
      if (key == "fortran_order") read_order();
      if (key == "shape") read_shape();
    }
    if (!missing.empty()) damaged(fmt::format("'{}'", missing.front()));
    skip_space();
    if (!rest_.empty()) damaged("nothing after `}`");
    return header_;
  }

 private:
  [[noreturn]] static void damaged(std::string_view expected) {
    refuse_file(fmt::format("its header is damaged: expected {}", expected));
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!take(token)) damaged(fmt::format("`{}`", token));
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    const bool is_plain = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
    if (quote == '\0' || text.size() == rest_.size() || !is_plain) damaged("a string");
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  void read_dtype() {
    if (take("[")) refuse_dtype("records");
    const std::string_view whole = string();
    const bool has_order = whole.find_first_of("<>|=") == 0;
    const auto* type = std::ranges::find(kTypeCodes, whole.substr(has_order), &TypeCode::code);
    if (type == kTypeCodes.end()) refuse_dtype(fmt::format("the dtype '{}'", whole.substr(0, 32)));
    header_.dtype = type->dtype;
    header_.is_swapped = (whole[0] == '<' || whole[0] == '>') && whole[0] != kNativeOrder;
  }

  void read_order() {
    header_.is_fortran = take("True");
    if (!header_.is_fortran && !take("False")) damaged("True or False");
  }

  void read_shape() {
    require("(");
    for (bool more = true; !take(")"); more = take(",")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (!more || error != std::errc() || size < 0) damaged("a tuple of sizes");
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2 wrote it.
      header_.shape.push_back(size);
    }
  }

  std::string_view rest_;
  Header header_;
};

std::string read_some(std::istream& stream, std::size_t count) {
  std::string bytes(count, '\0');
  stream.read(bytes.data(), static_cast<std::streamsize>(count));
  if (stream.bad()) refuse_file("it cannot be read");
  bytes.resize(stream.gcount());
  return bytes;
}

Header read_header(std::istream& stream) {
  const std::string magic = read_some(stream, kMagic.size());
  if (magic.empty()) refuse_file("it is empty");
  if (magic.starts_with("PK"))
    refuse_file("it is a .npz archive; unzip it, and pass a .npy inside");
  if (magic != kMagic) refuse_file("it is not a .npy file");
  const auto read = [&](std::size_t count) {
    std::string bytes = read_some(stream, count);
    if (bytes.size() < count) refuse_file("it is cut short, within its header");
    return bytes;
  };
  const std::string version = read(2);
  const int major = static_cast<unsigned char>(version[0]);
  const int minor = static_cast<unsigned char>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    refuse_file(fmt::format("it is of version {}.{}, and only 1.0 to 3.0 are known", major, minor));
  }
  std::size_t length = 0;
  for (int shift = 0; const unsigned char byte : read(major == 1 ? 2 : 4)) {
    length |= std::size_t{byte} << std::exchange(shift, shift + 8);
  }
  if (length > kLongestHeader) refuse_file(fmt::format("its header claims to be {} bytes", length));
  return HeaderParser(read(length)).parse();
}

/// Nothing for a pipe.
std::optional<std::int64_t> bytes_left(std::istream& stream) {
  std::streambuf& buffer = *stream.rdbuf();
  const std::streampos here = buffer.pubseekoff(0, std::ios::cur, std::ios::in);
  if (here == std::streampos(-1)) return std::nullopt;
  const std::streampos end = buffer.pubseekoff(0, std::ios::end, std::ios::in);
  buffer.pubseekpos(here, std::ios::in);
  return end - here;
}

std::shared_ptr<void> read_elements(std::istream& stream, const Header& header) {
  const std::int64_t bytes = dense_bytes(header.dtype, header.shape);
  const auto check = [&](std::int64_t found) {
    if (found == bytes) return;
    refuse_file(fmt::format("it {}: {} of shape {} takes {} bytes, and {} follow its header",
                            found < bytes ? "is cut short" : "holds more than one array's elements",
                            name_of(header.dtype), format_shape(header.shape), bytes, found));
  };
  // Before any memory is taken, as a damaged shape may be vast.
  check(bytes_left(stream).value_or(bytes));
  std::shared_ptr<void> memory = runtime::allocate_shared(bytes);
  char* const first = static_cast<char*>(memory.get());
  check(stream.read(first, bytes).gcount());
  if (header.is_swapped) {
    const int width = bytes_of(header.dtype);
    for (char* item = first; item < first + bytes; item += width) std::reverse(item, item + width);
  }
  if (header.dtype == DType::Bool) {
    std::transform(first, first + bytes, first, [](char byte) { return byte != 0; });
  }
  return memory;
}

Array read_array(std::istream& stream) {
  const Header header = read_header(stream);
  std::vector<std::int64_t> shape =
      shape_from(static_cast<int>(header.shape.size()), header.shape.data(), "shape");
  if (header.is_fortran) std::ranges::reverse(shape);
  Array array = dense_array(read_elements(stream, header), header.dtype, std::move(shape));
  if (header.is_fortran) {
    std::ranges::reverse(array.shape);
    std::ranges::reverse(array.strides);
  }
  return array;
}

}  // namespace

Array read_npy(std::istream& stream, std::string_view name) {
  try {
    return read_array(stream);
  } catch (const Error& error) {
    refuse_file(fmt::format("{}: {}", name, error.cause()));
  }
}

std::string npy_header(DType dtype, std::span<const std::int64_t> shape) {
  const auto* type = std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype);
  if (type == kTypeCodes.end()) {
    refuse_file(
        fmt::format("a .npy file cannot hold {}; cast the result in the op", name_of(dtype)));
  }
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                  bytes_of(dtype) == 1 ? '|' : kNativeOrder, type->code, format_shape(shape));
  const std::size_t unpadded = kMagic.size() + 4 + text.size() + 1;
  text.append((kHeaderAlignment - (unpadded % kHeaderAlignment)) % kHeaderAlignment, ' ') += '\n';
  expect(text.size() <= 0xffff, "a shape is too long for version 1 of the format");
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() & 0xff) +
         static_cast<char>(text.size() >> 8) + text;
}

}  // namespace opwright::cli
