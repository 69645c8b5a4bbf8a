#include "export/embedded_runtime.h"

// NOLINTBEGIN(modernize-avoid-c-arrays, bugprone-macro-parentheses): the assembler defines these.
#define EMBED(name, path)                                                                \
  asm(".pushsection .rodata\n.balign 16\n" #name "_begin:\n.incbin \"" path "\"\n" #name \
      "_end:\n.popsection");                                                             \
  extern "C" __attribute__((visibility("hidden"))) const char name##_begin[], name##_end[]

#ifdef OPWRIGHT_X86_64_RUNTIME
EMBED(x86_64_runtime, OPWRIGHT_X86_64_RUNTIME);
#endif
#ifdef OPWRIGHT_AARCH64_RUNTIME
EMBED(aarch64_runtime, OPWRIGHT_AARCH64_RUNTIME);
#endif
// NOLINTEND(modernize-avoid-c-arrays, bugprone-macro-parentheses)

namespace opwright {

std::string_view embedded_runtime(Architecture architecture) {
#ifdef OPWRIGHT_X86_64_RUNTIME
  if (architecture == Architecture::X86_64) return {x86_64_runtime_begin, x86_64_runtime_end};
#endif
#ifdef OPWRIGHT_AARCH64_RUNTIME
  if (architecture == Architecture::AArch64) return {aarch64_runtime_begin, aarch64_runtime_end};
#endif
  return {};
}

}  // namespace opwright
