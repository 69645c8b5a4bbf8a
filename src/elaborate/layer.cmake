# Embeds the text of ops/*.py, so that an op can import the library with no Python at hand.
file(GLOB library_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library_files})

set(library_entries "")
foreach(path IN LISTS library_files)
  get_filename_component(stem ${path} NAME_WE)
  file(READ ${path} text)
  string(APPEND library_entries "LibraryFile{\"${stem}\", R\"embedded(${text})embedded\"},\n")
endforeach()

set(generated ${PROJECT_BINARY_DIR}/generated/elaborate)
file(WRITE ${generated}/library_files.new "${library_entries}")
file(COPY_FILE ${generated}/library_files.new ${generated}/library_files.inc ONLY_IF_DIFFERENT)
target_include_directories(opwright_elaborate PRIVATE ${generated})
