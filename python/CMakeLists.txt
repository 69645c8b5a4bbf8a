find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS extension/*.cpp)
nanobind_add_module(_core NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
# It holds the command too, so that a wheel has one copy of LLVM.
target_link_libraries(_core PRIVATE opwright_bindings opwright_cli opwright_plugins Python::NumPy)
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
opwright_hide_symbols(_core ${CMAKE_CURRENT_SOURCE_DIR}/extension/exports.map)

# With <build>/python on PYTHONPATH, edits to Python files need no build.
set(staged ${CMAKE_CURRENT_BINARY_DIR}/opwright)
file(MAKE_DIRECTORY ${staged})
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${staged})
file(GLOB entries CONFIGURE_DEPENDS opwright/*)
list(FILTER entries EXCLUDE REGEX __pycache__)
foreach(entry ${entries} ${PROJECT_SOURCE_DIR}/ops)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${staged}/${name} SYMBOLIC)
endforeach()

# Only a wheel asks for this component.
set(in_wheel DESTINATION opwright COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _core LIBRARY ${in_wheel})
install(DIRECTORY opwright/ ${PROJECT_SOURCE_DIR}/ops ${in_wheel} PATTERN __pycache__ EXCLUDE)
