#include "cpu/schedule/step_nests.h"

#include <algorithm>

#include "analysis/access.h"

namespace opwright {
namespace {

constexpr std::size_t kMostWrites = 12;

/// `next`, with the variables of `nest`. Null if their loops differ.
std::optional<Nest> in_loops_of(const Nest& nest, Nest next) {
  if (next.loops.size() != nest.loops.size()) return std::nullopt;
  Substitution rename(variables_of(next.loops), variables_of(nest.loops));
  next = map_expressions(std::move(next), std::ref(rename));
  const auto is_alike = [](const Loop& a, const Loop& b) {
    return a.begin == b.begin && a.end == b.end;
  };
  if (!std::ranges::equal(nest.loops, next.loops, is_alike)) return std::nullopt;
  next.loops = nest.loops;
  return next;
}

/// Whether each iteration has elements of its own.
bool writes_apart(const Program& program, const Nest& nest) {
  return parallel_variables(Facts(program), nest).size() == nest.loops.size();
}

}  // namespace

std::optional<Nest> fuse_nests(const Program& program, const Storage& storage, Nest nest,
                               Nest next) {
  const std::optional<Nest> added = in_loops_of(nest, std::move(next));
  if (!added || nest.writes.size() + added->writes.size() > kMostWrites) return std::nullopt;
  const auto touches = [&](const Expr& access, const Write& write) {
    return storage.home_of(access->tensor) == storage.home_of(write.tensor);
  };
  const auto keeps_order = [&](const Nest& part) {
    return writes_apart(program, assignments_of(part));
  };
  if (!keeps_order(nest) || !keeps_order(*added)) return std::nullopt;
  for (const Expr& access : accesses_of(program, *added)) {
    if (std::ranges::any_of(nest.writes,
                            [&](const Write& write) { return touches(access, write); }))
      return std::nullopt;
  }
  const Exprs loads = loads_in(expressions_of(nest));
  for (const Write& write : added->writes) {
    const auto is_lost = [&](const Expr& load) {
      return touches(load, write) && (load->args != write.index || !writes_apart(program, *added));
    };
    if (std::ranges::any_of(loads, is_lost)) return std::nullopt;
  }
  const auto is_shared = [&](const Expr& load) {
    return contains(loads, load) && loops_used(nest.loops, load).size() == nest.loops.size();
  };
  if (std::ranges::none_of(loads_in(expressions_of(*added)), is_shared)) return std::nullopt;
  append(nest.writes, added->writes);
  return nest;
}

}  // namespace opwright
