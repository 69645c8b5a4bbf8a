#include "elaborate/scan_aliases.h"

#include <algorithm>

#include "elaborate/aliases.h"

namespace opwright::elaboration {
namespace {

bool is_whole(const View& view) {
  return view.shape == view.buffer->field.shape && view.index == axes(view.rank());
}

/// All that a name may be bound to when an iteration begins: stand-ins, and arrays of any age.
Buffers sources_of(const std::vector<Rebinding>& names, const Rebinding& start) {
  Buffers sources = {start.stand_in.buffer};
  for (std::size_t before = 0; std::exchange(before, sources.size()) != sources.size();) {
    for (const Rebinding& name : names) {
      if (!sources.contains(name.stand_in.buffer)) continue;
      if (name.before) sources.merge(with_aliases(name.before->buffer));
      for (const std::optional<View>& last : name.lasts) {
        if (last) sources.merge(with_aliases(last->buffer));
      }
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
bool ever_meet(const std::vector<Rebinding>& names, const Rebinding& a, const Rebinding& b) {
  const Buffers first = sources_of(names, a);
  const Buffers second = sources_of(names, b);
  for (const Rebinding& x : names) {
    for (const Rebinding& y : names) {
      if (&x != &y && first.contains(x.stand_in.buffer) && second.contains(y.stand_in.buffer) &&
          meet(x, y))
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

bool is_older(const Builder& builder, const Buffer& buffer) {
  return buffer.loops.size() < builder.loops.size();
}

}  // namespace

void require_values_suffice(Builder& builder, const std::vector<Rebinding>& names,
                            std::size_t opened) {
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
        (is_stored &&
         (std::ranges::any_of(names, is_shared) || std::ranges::any_of(name.lasts, is_part)))) {
      builder.refuse("this loop binds " + quoted(name.name) +
                     " to an array that has another name too, and stores to one of the two. Bind "
                     "it to a `.copy()`");
    }
  }
}

void note_possible_aliases(Builder& builder, const std::vector<Rebinding>& names) {
  std::vector<std::pair<std::shared_ptr<Buffer>, std::shared_ptr<Buffer>>> pairs;
  for (const Rebinding& name : names) {
    if (!name.after.buffer) continue;
    for (const std::shared_ptr<Buffer>& source : sources_of(names, name)) {
      if (is_older(builder, *source) && !is_never_stored(*source))
        pairs.emplace_back(name.after.buffer, source);
    }
    for (const Rebinding& other : names) {
      if (&other < &name && other.after.buffer && ever_meet(names, name, other))
        pairs.emplace_back(name.after.buffer, other.after.buffer);
    }
  }
  // What the body did to a stand-in, it may have done to these, which the loops around must know.
  const Buffers stored = accessed_sources(names, &Buffer::last_store);
  for (const std::shared_ptr<Buffer>& source : accessed_sources(names, &Buffer::last_read))
    source->last_read = builder.clock;
  for (const std::shared_ptr<Buffer>& source : stored) {
    if (is_older(builder, *source) && !is_never_stored(*source)) make_unreadable(builder, *source);
  }
  for (const auto& [a, b] : pairs) note_aliases(a, b);

  for (const Rebinding& name : names) {
    const Buffers sources = sources_of(names, name);
    const auto held = std::ranges::find_if(sources, is_in_list);
    if (name.after.buffer && held != sources.end())
      name.after.buffer->read_only = (*held)->read_only;
    if (!is_in_list(name.stand_in.buffer)) continue;
    for (const std::shared_ptr<Buffer>& source : sources) hold_in_list(builder, source);
  }
}

}  // namespace opwright::elaboration
