#include "compile/back_end.h"

#include "cpu/llvm/compile.h"
#include "cpu/loops/lower.h"
#include "cpu/schedule/choose.h"
#include "cpu/schedule/describe.h"
#include "support/dump.h"

namespace opwright {

std::string object_of(const Program& program, const Processor& processor, const Target& target,
                      KnownObjects* known) {
  const Schedule schedule = choose_schedule(program, target);
  if (is_dumping()) dump("schedule.txt", describe(program, schedule));
  return compile(loops::lower(program, schedule), processor, known);
}

}  // namespace opwright
