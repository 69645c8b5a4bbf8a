# Embeds the runtime of exported libraries: for this architecture, and for the other one if its
# compiler is installed. So exporting needs neither a compiler nor a linker.
find_path(OPWRIGHT_FMT_INCLUDE fmt/core.h REQUIRED HINTS ${fmt_DIR}/../../../include)
file(GLOB runtime_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/standalone/*
  ${PROJECT_SOURCE_DIR}/src/runtime/* ${PROJECT_SOURCE_DIR}/src/support/*)

set(embedding ${CMAKE_CURRENT_LIST_DIR}/embedded_runtime.cpp)
set_source_files_properties(${embedding} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foreach(architecture x86_64 aarch64)
  if(architecture STREQUAL CMAKE_SYSTEM_PROCESSOR)
    set(compiler ${CMAKE_CXX_COMPILER})
  else()
    find_program(OPWRIGHT_${architecture}_COMPILER
      NAMES ${architecture}-conda-linux-gnu-g++ ${architecture}-linux-gnu-g++)
    set(compiler ${OPWRIGHT_${architecture}_COMPILER})
  endif()
  if(NOT compiler)
    message(STATUS "Without ${architecture}-linux-gnu-g++, ops cannot be exported for ${architecture}")
    continue()
  endif()

  set(tree ${PROJECT_BINARY_DIR}/standalone/${architecture})
  add_custom_command(OUTPUT ${tree}/runtime.a
    COMMAND ${CMAKE_COMMAND} -G ${CMAKE_GENERATOR} -S ${CMAKE_CURRENT_LIST_DIR}/standalone -B ${tree}
            --log-level=WARNING -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}
            -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=${architecture}
            -DCMAKE_CXX_COMPILER=${compiler} -DCMAKE_CXX_FLAGS= -DCMAKE_EXE_LINKER_FLAGS=
            "-DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}"
            -DOPWRIGHT_FMT_HEADERS=${OPWRIGHT_FMT_INCLUDE}/fmt
    COMMAND ${CMAKE_COMMAND} --build ${tree} --parallel 1
    COMMAND ${CMAKE_COMMAND} -E touch ${tree}/runtime.a
    DEPENDS ${runtime_sources}
    COMMENT "Building the runtime of exported libraries for ${architecture}" VERBATIM)
  string(TOUPPER ${architecture} capitals)
  set_property(SOURCE ${embedding} APPEND PROPERTY OBJECT_DEPENDS ${tree}/runtime.a)
  set_property(SOURCE ${embedding} APPEND PROPERTY
    COMPILE_DEFINITIONS OPWRIGHT_${capitals}_RUNTIME="${tree}/runtime.a")
endforeach()
