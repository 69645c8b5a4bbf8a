# Makes a static library of the sources in src/<path>: opwright_llvm for cpu/llvm, unless NAME
# gives another.
#
# src/ itself is on no include path. Each layer exports a folder that holds only a link to its own
# sources, so an include that runs against the layering does not compile. What else a layer needs
# (generated sources, flags, libraries) is in src/<path>/layer.cmake.
#
# A layer is one translation unit, which builds six times as fast as its files apart, so even local
# names must differ within it. A release build gives it -O1, unless it is HOT: it runs in each call,
# or holds what every pass spends its time in.
function(opwright_layer path)
  cmake_parse_arguments(PARSE_ARGV 1 layer HOT NAME USES)
  cmake_path(GET path FILENAME name)
  if(layer_NAME)
    set(name ${layer_NAME})
  endif()
  cmake_path(GET path PARENT_PATH group)
  set(folder ${PROJECT_SOURCE_DIR}/src/${path})
  set(exported ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${exported}/${group})
  file(CREATE_LINK ${folder} ${exported}/${path} SYMBOLIC)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(REMOVE_ITEM sources ${folder}/main.cpp)
  list(TRANSFORM layer_USES PREPEND opwright_)
  # CMake itself lets static libraries link each other in a circle.
  foreach(used IN LISTS layer_USES)
    if(NOT TARGET ${used})
      message(FATAL_ERROR "The layer ${name} uses ${used}, which is not declared before it")
    endif()
  endforeach()

  add_library(opwright_${name} STATIC ${sources})
  target_include_directories(opwright_${name} PUBLIC ${exported})
  target_link_libraries(opwright_${name} PUBLIC ${layer_USES})
  # Folded constants and the interpreter must round as generated code does: no implicit FMA.
  target_compile_options(opwright_${name} PRIVATE
    -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
  target_compile_options(opwright_${name} PRIVATE
    $<$<CONFIG:Release>:$<IF:$<BOOL:${layer_HOT}>,-O2,-O1>>)
  include(${folder}/layer.cmake OPTIONAL)
endfunction()

# Makes a shared library export only what the version script `map` names. Frameworks bring LLVMs of
# their own, and neither copy may see the other's symbols.
function(opwright_hide_symbols target map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${map} LINKER:--exclude-libs,ALL)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
endfunction()
