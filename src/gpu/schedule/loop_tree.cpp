#include "gpu/schedule/loop_tree.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/facts.h"
#include "analysis/variables.h"

namespace opwright::gpu {
namespace {

/// Whether `load` gives just what `writer` has stored in the same iteration.
bool is_forwarded(const Program& program, const Nest& writer, const Expr& load) {
  const auto is_source = [&](const Write& write) {
    return write.tensor == load->tensor && write.index == load->args && is_true(write.guard) &&
           write.combine == Combine::Assign;
  };
  return !writer.parts && std::ranges::any_of(writer.writes, is_source) &&
         Facts(program)
             .within(writer.kept)
             .proves(inside_all(load->args, program.tensors[load->tensor].shape));
}

/// The loops of a nest that are not open yet, and can be: the kept ones come first.
Loops next_loops(const Nest& nest, const Exprs& open) {
  const Loops kept = loops_without(nest.kept, open);
  return kept.empty() ? loops_without(nest.reduced, open) : kept;
}

class Arrangement {
 public:
  Arrangement(const Context& context, const std::vector<Nest>& nests)
      : context_(context), nests_(nests), sources_(nests.size()) {}

  std::optional<Scope> tree() {
    for (int reader = 0; reader < std::ssize(nests_); ++reader) {
      if (!find_sources(reader)) return std::nullopt;
    }
    Scope root{nests_[0].kept};
    std::erase_if(root.loops, [&](const Loop& loop) {
      return !context_.is_static(loop) || std::ranges::any_of(nests_, [&](const Nest& nest) {
        return !contains(variables_of(nest.kept), loop.variable);
      });
    });
    if (!arrange(root, iota<int>(nests_.size()), variables_of(root.loops))) return std::nullopt;
    return root;
  }

 private:
  bool find_sources(int reader) {
    const Nest& nest = nests_[reader];
    const Exprs loads = loads_in(expressions_of(nest));
    const Exprs bounds = bounds_of(nest.loops());
    for (int writer = 0; writer < reader; ++writer) {
      for (const TensorId tensor : writes_of(nests_[writer])) {
        if (contains(writes_of(nest), tensor) || contains(tensors_read(bounds), tensor))
          return false;
        for (const Expr& load : loads) {
          if (load->tensor != tensor) continue;
          if (!is_forwarded(context_.program, nests_[writer], load)) return false;
          sources_[reader].push_back(writer);
        }
      }
    }
    return true;
  }

  bool reads_any(int reader, const std::vector<int>& writers) const {
    return std::ranges::find_first_of(sources_[reader], writers) != sources_[reader].end();
  }

  bool keeps_more(int nest, const Exprs& open) const {
    return !loops_without(nests_[nest].kept, open).empty();
  }

  /// Gives `parent` children for `pending`, which are in order.
  bool arrange(Scope& parent, std::vector<int> pending, const Exprs& open) const {
    while (!pending.empty()) {
      // A nest that needs no more loops goes first, as it may be all that another waits for.
      const auto leaf = std::ranges::find_if(pending, [&](int nest) {
        return next_loops(nests_[nest], open).empty() && !reads_any(nest, pending);
      });
      if (leaf != pending.end()) {
        parent.children.push_back({.nest = *leaf});
        pending.erase(leaf);
        continue;
      }
      Scope& child = parent.children.emplace_back();
      const std::vector<int> members = take_members(child.loops, pending, open);
      for (const int member : members) {
        const auto is_left_out = [&](int nest) { return reads_any(nest, {member}); };
        if (keeps_more(member, open) && std::ranges::any_of(pending, is_left_out)) return false;
      }
      if (!arrange(child, members, joined({open, variables_of(child.loops)}))) return false;
    }
    return true;
  }

  /// Takes the first pending nest and those that can share `loops` with it.
  std::vector<int> take_members(Loops& loops, std::vector<int>& pending, const Exprs& open) const {
    const auto is_summing_product = [&](int nest) {
      return nests_[nest].product && !keeps_more(nest, open);
    };
    std::vector<int> members = {pending[0]};
    std::vector<int> others;
    loops = next_loops(nests_[pending[0]], open);
    for (const int nest : std::span(pending).subspan(1)) {
      const Exprs own = variables_of(next_loops(nests_[nest], open));
      const Loops shared = loops_of(loops, common(variables_of(loops), own));
      const bool waits_for_total = std::ranges::any_of(members, [&](int member) {
        return !keeps_more(member, open) && reads_any(nest, {member});
      });
      const bool has_same_loops = shared.size() == loops.size() && shared.size() == own.size();
      const bool is_closed = loops_behind(loops, variables_of(shared)).size() == shared.size();
      if (!shared.empty() && is_closed && !waits_for_total && !reads_any(nest, others) &&
          !is_summing_product(nest) && !is_summing_product(members[0]) &&
          (has_same_loops || reads_any(nest, members))) {
        members.push_back(nest);
        loops = shared;
      } else {
        others.push_back(nest);
      }
    }
    pending = std::move(others);
    return members;
  }

  const Context& context_;
  const std::vector<Nest>& nests_;
  /// For each nest, those whose values it takes.
  std::vector<std::vector<int>> sources_;
};

}  // namespace

std::optional<Scope> loop_tree_of(const Context& context, const std::vector<Nest>& nests) {
  return Arrangement(context, nests).tree();
}

}  // namespace opwright::gpu
