option(OPWRIGHT_PYTHON_COMMAND "Link the opwright command into the extension" ON)

# A wheel for Python 3.12 or later uses the stable ABI, and scikit-build-core then names that part.
find_package(Python 3.11 REQUIRED
  COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} NumPy)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS extension/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE opwright_bindings opwright_plugins)
# Python::NumPy would bring one release's Python::Module with it.
target_include_directories(_core SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_compile_options(_core PRIVATE $<$<CONFIG:Release>:-O2>)
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
opwright_hide_symbols(_core ${CMAKE_CURRENT_SOURCE_DIR}/extension/exports.map)

# It holds the command too, so that a wheel has one copy of LLVM. The option affects one small file.
set_source_files_properties(extension/command.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(OPWRIGHT_PYTHON_COMMAND)
  target_link_libraries(_core PRIVATE $<LINK_ONLY:opwright_cli>)
  set_source_files_properties(extension/command.cpp PROPERTIES
    COMPILE_DEFINITIONS OPWRIGHT_PYTHON_COMMAND INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/layers/cli)
endif()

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
if(OPWRIGHT_IS_CONDA)
  # That compiler adds its own folder to the search path of all that it links.
  set(installed "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/opwright/$<TARGET_FILE_NAME:_core>")
  install(CODE "file(RPATH_REMOVE FILE \"${installed}\")" COMPONENT python EXCLUDE_FROM_ALL)
endif()
install(DIRECTORY opwright/ ${PROJECT_SOURCE_DIR}/ops ${in_wheel} PATTERN __pycache__ EXCLUDE)
