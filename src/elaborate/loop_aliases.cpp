#include "elaborate/loop_aliases.h"

#include <algorithm>

#include "elaborate/aliases.h"

namespace opwright::elaboration {
namespace {

bool is_whole(const View& view) {
  return view.shape == view.buffer->field.shape && view.index == axes(view.rank());
}

bool is_older(const Builder& builder, const Buffer& buffer) {
  return buffer.loops.size() < builder.loops.size();
}

/// Whether an iteration may leave the name with an array that was made before the loop.
bool takes_older(const Builder& builder, const Rebinding& name) {
  return std::ranges::any_of(name.lasts, [&](const std::optional<View>& last) {
    return last && std::ranges::any_of(with_aliases(last->buffer), [&](const auto& alias) {
             return is_older(builder, *alias);
           });
  });
}

/// All that a name may be bound to when an iteration begins: stand-ins, and arrays of any age.
Buffers sources_of(const std::vector<Rebinding>& names, const Rebinding& start) {
  Buffers sources = {start.stand_in.buffer};
  for (std::size_t before = 0; std::exchange(before, sources.size()) != sources.size();) {
    for (const Rebinding& name : names) {
      if (!sources.contains(name.stand_in.buffer)) continue;
      if (name.before) sources.merge(with_aliases(name.before->buffer));
      if (name.lasts[0]) sources.merge(with_aliases(name.lasts[0]->buffer));
    }
  }
  return sources;
}

/// Whether two names may be bound to one array before the loop, or at the end of an iteration.
bool meet(const Rebinding& a, const Rebinding& b) {
  const auto share = [](const std::optional<View>& x, const std::optional<View>& y) {
    return x && y && with_aliases(x->buffer).contains(y->buffer);
  };
  bool found = share(a.before, b.before);
  for (std::size_t k = 0; k < a.lasts.size(); ++k) {
    found = found || share(a.lasts[k], b.lasts[k]) || share(a.before, b.lasts[k]) ||
            share(a.lasts[k], b.before);
  }
  return found;
}

/// The same, for them or for any names whose arrays they take over.
bool ever_meet(const Builder& builder, const std::vector<Rebinding>& names, const Rebinding& a,
               const Rebinding& b) {
  const Buffers first = sources_of(names, a);
  const Buffers second = sources_of(names, b);
  for (const Rebinding& x : names) {
    for (const Rebinding& y : names) {
      if (first.contains(x.stand_in.buffer) && second.contains(y.stand_in.buffer) &&
          (&x == &y ? takes_older(builder, x) : meet(x, y)))
        return true;
    }
  }
  return false;
}

/// The stand-ins that have had an access of one kind, and all that these may be.
Buffers accessed_sources(const std::vector<Rebinding>& names, std::size_t Buffer::* last_access) {
  Buffers accessed;
  for (const Rebinding& name : names) {
    if ((*name.stand_in.buffer).*last_access > 0) accessed.merge(sources_of(names, name));
  }
  return accessed;
}

/// What a name may hold after an iteration: its own lasts, and the befores and lasts of the names
/// whose stand-ins those may be.
Buffers origins_of(const std::vector<Rebinding>& names, const Rebinding& start) {
  Buffers origins;
  Buffers reached;
  const auto add = [&](const std::optional<View>& view) {
    if (view) origins.insert(view->buffer);
  };
  std::ranges::for_each(start.lasts, add);
  for (const std::shared_ptr<Buffer>& last : origins) reached.merge(with_aliases(last));
  for (const Rebinding& name : names) {
    if (reached.contains(name.stand_in.buffer)) reached.merge(sources_of(names, name));
  }
  for (const Rebinding& name : names) {
    if (!reached.contains(name.stand_in.buffer)) continue;
    add(name.before);
    std::ranges::for_each(name.lasts, add);
  }
  return origins;
}

}  // namespace

void require_values_suffice(Builder& builder, const std::vector<Rebinding>& names,
                            std::size_t opened) {
  // To leave a stand-in in a name is to read it.
  for (const Rebinding& name : names) {
    for (const std::optional<View>& last : name.lasts) {
      const auto is_left = [&](const Rebinding& other) {
        return other.stand_in.buffer == last->buffer;
      };
      if (last && std::ranges::any_of(names, is_left)) last->buffer->last_read = ++builder.clock;
    }
  }
  const Buffers stored = accessed_sources(names, &Buffer::last_store);
  const Buffers read = accessed_sources(names, &Buffer::last_read);
  for (const Rebinding& name : names) {
    const bool is_stored = stored.contains(name.stand_in.buffer);
    const bool is_read = read.contains(name.stand_in.buffer);
    const auto conflicts = [&](const std::shared_ptr<Buffer>& source) {
      if (is_stored && !source->read_only.empty()) return true;
      return is_older(builder, *source) &&
             (((is_read || is_stored) && source->last_store > opened) ||
              (is_stored && source->last_read > opened));
    };
    const auto is_shared = [&](const Rebinding& other) {
      return &other != &name && meet(name, other) &&
             (read.contains(other.stand_in.buffer) || stored.contains(other.stand_in.buffer));
    };
    const auto is_part = [](const std::optional<View>& view) { return view && !is_whole(*view); };

    if (std::ranges::any_of(sources_of(names, name), conflicts) ||
        (is_stored && (std::ranges::any_of(names, is_shared) ||
                       std::ranges::any_of(name.lasts, is_part) || takes_older(builder, name)))) {
      builder.refuse("this loop binds " + quoted(name.name) +
                     " to an array that has another name too, and stores to one of the two. Bind "
                     "it to a `.copy()`");
    }
  }
}

void note_possible_aliases(Builder& builder, const std::vector<Rebinding>& names) {
  for (const Rebinding& name : names) {
    if (!is_in_list(name.stand_in.buffer)) continue;
    for (const std::shared_ptr<Buffer>& source : sources_of(names, name))
      hold_in_list(builder, source);
  }
  // What the body did to a stand-in, it may have done to these, which the loops around must know.
  const Buffers stored = accessed_sources(names, &Buffer::last_store);
  for (const std::shared_ptr<Buffer>& source : accessed_sources(names, &Buffer::last_read))
    source->last_read = builder.clock;
  for (const std::shared_ptr<Buffer>& source : stored) {
    if (is_older(builder, *source)) make_unreadable(builder, *source);
  }

  std::vector<std::pair<std::shared_ptr<Buffer>, std::shared_ptr<Buffer>>> pairs;
  for (const Rebinding& name : names) {
    const std::shared_ptr<Buffer>& after = name.after.buffer;
    if (!after) continue;
    Buffers origins = origins_of(names, name);
    // A loop that never runs leaves a copy of an input.
    if (!name.runs && name.before && !name.before->buffer->is_constant)
      origins.insert(name.before->buffer);
    for (const std::shared_ptr<Buffer>& origin : origins) {
      if (!origin->stands_in_for) after->read_only = std::max(after->read_only, origin->read_only);
      for (const std::shared_ptr<Buffer>& source : with_aliases(origin)) {
        if (is_older(builder, *source) && !source->is_constant) pairs.emplace_back(after, source);
      }
    }
    for (const Rebinding& other : names) {
      if (&other < &name && other.after.buffer && ever_meet(builder, names, name, other))
        pairs.emplace_back(after, other.after.buffer);
    }
  }
  for (const auto& [a, b] : pairs) note_aliases(a, b);
}

}  // namespace opwright::elaboration
