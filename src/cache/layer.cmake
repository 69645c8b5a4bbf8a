# The disk cache tells one build of the compiler from another by this hash.
target_link_options(opwright_cache INTERFACE LINKER:--build-id)
