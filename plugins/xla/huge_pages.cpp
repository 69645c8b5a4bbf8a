#include "xla/huge_pages.h"

#include <sys/mman.h>

#include <memory>

namespace opwright::xla {

void prefer_huge_pages(const Array& result) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  void* first = result.data;
  auto bytes = static_cast<std::size_t>(dense_bytes(result.dtype, result.shape));
  // Only pages that lie wholly inside, so that no other buffer's memory is committed.
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr)
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace opwright::xla
