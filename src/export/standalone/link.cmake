# Makes runtime.a of the functions named ow_* in OBJECTS, and of what they need from SUPPORT and from
# the C++ library. Its parts show only those functions and what they use of each other.

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(link_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "OBJECTS;LIBRARIES;SYMBOLS")
  run(${NM} --defined-only --extern-only --format=just-symbols ${part_OBJECTS})
  string(REGEX MATCHALL "[^\n]+" roots "${output}")
  list(FILTER roots INCLUDE REGEX "^ow_")
  list(APPEND roots ${part_SYMBOLS})
  list(TRANSFORM roots PREPEND -Wl,--undefined= OUTPUT_VARIABLE wanted)
  list(TRANSFORM roots PREPEND --keep-global-symbol= OUTPUT_VARIABLE kept)

  set(link ${COMPILER} -r -nostdlib -Wl,--build-id=none)
  run(${link} -Wl,--gc-sections,--force-group-allocation ${wanted} ${part_OBJECTS}
      ${part_LIBRARIES} -o pruned.o)
  run(${link} -T ${CMAKE_CURRENT_LIST_DIR}/merge.ld pruned.o -o ${name}.o)
  run(${OBJCOPY} ${kept} ${name}.o)
  run(${OBJCOPY} --strip-unneeded --remove-section=.llvm_addrsig ${name}.o)
  run(${AR} rcD parts.a ${name}.o)
endfunction()

file(REMOVE parts.a)
# LLVM calls these on an x86 without F16C. Older C compilers lack them, or pass halves another way.
set(shared __extendhfsf2 __extendhfdf2 __truncsfhf2 __truncdfhf2)

# These are large and many ops need neither, so a library gets them only if it calls them.
foreach(name multiply order)
  set(own ${OBJECTS})
  list(FILTER own INCLUDE REGEX "/${name}[^/]*$")
  list(REMOVE_ITEM OBJECTS ${own})
  link_part(${name} OBJECTS ${own})
  run(${NM} --undefined-only --format=just-symbols ${name}.o)
  string(REGEX MATCHALL "[^\n]+" needed "${output}")
  list(APPEND shared ${needed})
endforeach()

link_part(runtime OBJECTS ${OBJECTS} LIBRARIES ${SUPPORT} -l:libstdc++.a -lgcc SYMBOLS ${shared})
file(RENAME parts.a runtime.a)
