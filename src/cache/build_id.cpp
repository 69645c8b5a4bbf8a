#include "cache/build_id.h"

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace opwright {
namespace {

using Segment = ElfW(Phdr);

std::string_view find_in_notes(std::string_view notes, std::size_t alignment) {
  const auto aligned = [&](std::size_t n) { return (n + alignment - 1) / alignment * alignment; };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = aligned(sizeof note + note.n_namesz);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with(ELF_NOTE_GNU))
      return notes.substr(start, note.n_descsz);
    notes.remove_prefix(std::min(aligned(start + note.n_descsz), notes.size()));
  }
  return {};
}

int visit_library(dl_phdr_info* library, std::size_t /*size*/, void* found) {
  const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
  const std::uintptr_t here = reinterpret_cast<std::uintptr_t>(&visit_library) - library->dlpi_addr;
  const auto holds_this_code = [&](const Segment& segment) {
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this_code)) return 0;
  auto& id = *static_cast<std::string_view*>(found);
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const auto* notes = reinterpret_cast<const char*>(library->dlpi_addr + segment.p_vaddr);
    id = find_in_notes({notes, segment.p_memsz}, std::max<std::size_t>(segment.p_align, 4));
  }
  return 1;
}

}  // namespace

std::string_view build_id() {
  static const std::string_view id = [] {
    std::string_view found;
    dl_iterate_phdr(visit_library, &found);
    return found;
  }();
  return id;
}

}  // namespace opwright
