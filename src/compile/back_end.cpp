#include "compile/back_end.h"

#include "cpu/llvm/compile.h"
#include "cpu/loops/lower.h"
#include "cpu/schedule/choose.h"

namespace opwright {

std::string object_of(const Program& program, const Processor& processor, const Target& target) {
  return compile(loops::lower(choose_schedule(program, target)), processor);
}

}  // namespace opwright
