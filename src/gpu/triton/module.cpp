#include "gpu/triton/module.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "gpu/triton/emitter.h"
#include "gpu/triton/prelude.h"

namespace opwright::gpu {
namespace {

constexpr std::size_t kLineLength = 100;

/// `head(items)tail`, over as many lines as it takes.
std::string listed(const std::string& head, const std::vector<std::string>& items,
                   const std::string& tail) {
  std::string text = fmt::format("{}{}{}\n", head, fmt::join(items, ", "), tail);
  if (text.size() <= kLineLength) return text;
  const std::string indent(head.find_first_not_of(' '), ' ');
  text = head;
  std::size_t column = kLineLength;
  for (const std::string& item : items) {
    const bool is_full = column + item.size() + 2 > kLineLength;
    text += (is_full ? "\n    " + indent : " ") + item + ",";
    column = (is_full ? indent.size() + 3 : column) + item.size() + 2;
  }
  return text + "\n" + indent + tail + "\n";
}

std::vector<std::string> names_of(const std::vector<Parameter>& parameters) {
  return mapped(parameters, &Parameter::name);
}

/// Left to itself, Triton would compile again for each size that is 1 or a multiple of 16.
std::string head_of(const Entry& entry) {
  std::vector<std::string> scalars;
  std::vector<std::string> declared;
  for (const Parameter& parameter : entry.parameters) {
    declared.push_back(parameter.name);
    if (!parameter.scalar) continue;
    scalars.push_back('"' + parameter.name + '"');
    declared.back() += parameter.has_64_bits ? ": tl.int64" : ": tl.int32";
  }
  return "\n\n" +
         (scalars.empty() ? "@triton.jit\n"
                          : listed("@triton.jit(do_not_specialize=[", scalars, "])")) +
         listed("def " + entry.name + "(", declared, "):");
}

class ModuleWriter {
 public:
  ModuleWriter(Schedule& schedule, Specialisation& sizes, const Settings& settings)
      : context_{schedule.program, sizes, settings}, parameters_(schedule) {}

  void add(const Kernel& kernel) {
    Entry entry{fmt::format("kernel{}", module_.entries.size()), {}, 0};
    const Group& first = kernel.recurrence ? kernel.recurrence->grid : kernel.groups[0];
    entry.warps = first.warps;
    entry.stages = first.stages;
    const Function::Text text =
        kernel.groups.size() > 1 ? shared(kernel, entry) : whole(kernel, entry);
    entry.parameters = parameters_.named(text.parameters);
    module_.source += head_of(entry) + text.body;
    module_.entries.push_back(std::move(entry));
  }

  Module finished() && {
    module_.source = prelude_for(module_.source) + module_.source;
    return std::move(module_);
  }

 private:
  Function::Text whole(const Kernel& kernel, Entry& entry) {
    const Recurrence* scan = kernel.recurrence.get();
    entry.programs = programs_of(scan != nullptr ? scan->grid : kernel.groups[0]);
    Emitter emitter = scan != nullptr ? Emitter(context_, parameters_, *scan)
                                      : Emitter(context_, parameters_, kernel.groups[0]);
    return emitter.emit("tl.program_id(0)");
  }

  /// Each group is a function, which the kernel calls in its range of the programs.
  Function::Text shared(const Kernel& kernel, Entry& entry) {
    Function::Text all{"    program = tl.program_id(0)\n"};
    std::string begin;
    for (const Group& group : kernel.groups) {
      const Function::Text text = Emitter(context_, parameters_, group).emit("program");
      const std::string name = fmt::format("{}_job{}", entry.name, &group - kernel.groups.data());
      std::vector<std::string> arguments = names_of(parameters_.named(text.parameters));
      append(all.parameters, arguments);
      arguments.insert(arguments.begin(), "program");
      module_.source +=
          "\n\n@triton.jit\n" + listed("def " + name + "(", arguments, "):") + text.body;

      if (!begin.empty()) arguments[0] += " - " + begin;
      entry.programs = entry.programs + programs_of(group);
      if (&group == &kernel.groups.back()) {
        all.body += "    else:\n";
      } else {
        const char* keyword = begin.empty() ? "if" : "elif";
        begin = all.parameters.emplace_back(parameters_.of_boundary(entry.programs));
        all.body += fmt::format("    {} program < {}:\n", keyword, begin);
      }
      all.body += listed("        " + name + "(", arguments, ")");
    }
    return all;
  }

  Context context_;
  Parameters parameters_;
  Module module_;
};

}  // namespace

Module write_module(Schedule& schedule, Specialisation& sizes, const Settings& settings) {
  ModuleWriter writer(schedule, sizes, settings);
  for (const Step& step : schedule.steps) {
    if (const auto* kernel = std::get_if<Kernel>(&step)) writer.add(*kernel);
  }
  return std::move(writer).finished();
}

}  // namespace opwright::gpu
