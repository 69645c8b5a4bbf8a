/// NumPy's files, as the command reads them.

#include "cli/npy.h"

#include <sstream>

#include "harness.h"
#include "support/error.h"

void opwright::fuzz::try_input(std::string_view input) {
  std::istringstream stream{std::string(input)};
  Array array;
  if (!succeeds([&] { array = cli::read_npy(stream, "input"); })) return;
  const std::int64_t bytes = dense_bytes(array.dtype, array.shape);
  expect(bytes < std::ssize(input), "an array is larger than its file");

  std::istringstream again(cli::npy_header(array.dtype, array.shape) +
                           std::string(static_cast<const char*>(array.data), bytes));
  const Array copy = cli::read_npy(again, "copy");
  expect(copy.dtype == array.dtype && copy.shape == array.shape, "a header reads back otherwise");
}
