#include "gpu/schedule/shared_sums.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/variables.h"
#include "gpu/schedule/nest.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

using Tensors = std::set<TensorId>;

struct Sum {
  Carry carry;
  /// Those within other scans too.
  Tensors versions;
  std::vector<const Compute*> writers;
};

/// Whether a carry has a chain on which each stage adds.
bool follow(const Scan& scan, const Carry& carry, Sum& sum) {
  const std::vector<TensorId> chain = chain_of(scan, carry);
  sum.versions.insert(chain.begin(), chain.end());
  sum.versions.insert(carry.last);
  for (const Stage& stage : scan.body) {
    const auto* compute = std::get_if<Compute>(&stage);
    if (compute != nullptr && sum.versions.contains(compute->result)) {
      if (compute->combine != Combine::Add) return false;
      sum.writers.push_back(compute);
    }
    const auto* inner = std::get_if<Scan>(&stage);
    if (inner == nullptr) continue;
    for (const Carry& own : inner->carries) {
      if (sum.versions.contains(own.last) && !follow(*inner, own, sum)) return false;
    }
  }
  return !chain.empty();
}

/// Takes some versions out of a scan. Fails if that leaves any scan without a carry.
bool remove(Scan& scan, const Tensors& versions) {
  std::erase_if(scan.carries, [&](const Carry& carry) { return versions.contains(carry.last); });
  std::erase_if(scan.body, [&](const Stage& stage) {
    const auto* compute = std::get_if<Compute>(&stage);
    return compute != nullptr && versions.contains(compute->result);
  });
  return !scan.carries.empty() && std::ranges::all_of(scan.body, [&](Stage& stage) {
    auto* inner = std::get_if<Scan>(&stage);
    return inner == nullptr || remove(*inner, versions);
  });
}

Tensors versions_of(const std::vector<Sum>& sums) {
  Tensors all;
  for (const Sum& sum : sums) all.insert(sum.versions.begin(), sum.versions.end());
  return all;
}

std::vector<Sum> sums_of(const Program& program, const Scan& scan) {
  std::vector<Sum> sums;
  for (const Carry& carry : scan.carries) {
    Sum sum{carry};
    Scan rest = scan;
    if (program.tensors[carry.last].dtype < DType::Float32 || !follow(scan, carry, sum) ||
        !remove(rest, sum.versions))
      continue;
    Exprs terms;
    for (const Compute* writer : sum.writers) terms = joined({terms, update_expressions(*writer)});
    const auto is_version = [&](TensorId tensor) { return sum.versions.contains(tensor); };
    if (std::ranges::none_of(tensors_read(program, rest), is_version) &&
        std::ranges::none_of(tensors_read(terms), is_version))
      sums.push_back(std::move(sum));
  }
  return sums;
}

/// The variables with which a stage walks each of the rows, if it keeps to them.
std::optional<Exprs> row_variables(const Compute& stage, const ScanRows& rows) {
  std::optional<Exprs> found;
  for (const Expr& load : loads_in(update_expressions(stage))) {
    const auto axes = rows.axes.find(load->tensor);
    if (axes == rows.axes.end()) continue;
    Exprs own;
    for (const int axis : axes->second) {
      const auto loop = std::ranges::find(stage.loops, load[axis], &Loop::variable);
      if (loop == stage.loops.end() || loop->begin != 0 ||
          loop->end != rows.loops[own.size()].end || contains(own, loop->variable))
        return std::nullopt;
      own.push_back(loop->variable);
    }
    if (found && own != *found) return std::nullopt;
    found = own;
  }
  return found;
}

/// Whether an element of a sum gets terms from only one of the first `count` loops' iterations.
bool keeps_apart(const Sum& sum, const ScanRows& rows, std::ptrdiff_t count) {
  return std::ranges::all_of(sum.writers, [&](const Compute* writer) {
    const std::optional<Exprs> own = row_variables(*writer, rows);
    return own && is_subset({own->begin(), own->begin() + count}, writer->updates[0].index);
  });
}

/// Gives `aligned` the stages of `whole` that it lacks.
bool restore(const Scan& whole, const ScanRows& rows, const Tensors& versions, Scan& aligned) {
  for (std::size_t k = 0; k < whole.body.size(); ++k) {
    const auto* inner = std::get_if<Scan>(&whole.body[k]);
    if (inner != nullptr && !restore(*inner, rows, versions, std::get<Scan>(aligned.body[k])))
      return false;
    const auto* writer = std::get_if<Compute>(&whole.body[k]);
    if (writer == nullptr || !versions.contains(writer->result)) continue;
    const std::optional<Exprs> own = row_variables(*writer, rows);
    if (!own) return false;
    Substitution align(*own, variables_of(rows.loops));
    Compute stage = map_updates(*writer, std::ref(align));
    for (Loop& loop : stage.loops) loop.variable = align(loop.variable);
    stage.init = number(stage.init->type, 0);
    aligned.body.emplace(aligned.body.begin() + static_cast<std::ptrdiff_t>(k), std::move(stage));
  }
  return true;
}

std::optional<ScanRows> rows_without(const Program& program, Scan scan,
                                     const std::vector<Sum>& sums) {
  if (sums.empty() || !remove(scan, versions_of(sums))) return std::nullopt;
  return rows_of(program, scan);
}

/// Whether the first `count` loops leave each row a state that one block holds.
bool has_small_rows(const Context& context, const ScanRows& rows, std::ptrdiff_t count) {
  const Expr most = iterations_of({rows.loops.begin(), rows.loops.begin() + count}) *
                    (4 * context.grains.threads);
  return std::ranges::all_of(rows.aligned.carries, [&](const Carry& carry) {
    return !chain_of(rows.aligned, carry).empty() ||
           context.holds(le(product_of(context.program.tensors[carry.previous].shape), most));
  });
}

}  // namespace

std::optional<SharedSums> share_sums(const Context& context, const Scan& scan) {
  if (context.settings.is_deterministic) return std::nullopt;
  const Program& program = context.program;
  std::vector<Sum> sums = sums_of(program, scan);
  const std::optional<ScanRows> finest = rows_without(program, scan, sums);
  const std::ptrdiff_t now = std::ssize(rows_of(program, scan).loops);
  if (!finest || std::ssize(finest->loops) <= now) return std::nullopt;

  std::ptrdiff_t count = now;
  while (count < std::ssize(finest->loops) && !has_small_rows(context, *finest, count)) ++count;
  if (count == now) return std::nullopt;
  std::erase_if(sums, [&](const Sum& sum) { return keeps_apart(sum, *finest, count); });
  std::optional<ScanRows> rows = rows_without(program, scan, sums);
  if (!rows || std::ssize(rows->loops) <= now) return std::nullopt;

  SharedSums shared{*rows};
  if (!restore(scan, *rows, versions_of(sums), shared.rows.aligned)) return std::nullopt;
  for (const Sum& sum : sums) {
    shared.sums.push_back(sum.carry);
    for (const Compute* writer : sum.writers) shared.totals[writer->result] = sum.carry.last;
  }
  return shared;
}

}  // namespace opwright::gpu
