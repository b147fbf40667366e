tilebook_library(lookup FOLDERS ../format PUBLIC tilebook::core PRIVATE SQLite::SQLite3 Threads::Threads)

# These only open books and write files, so their size matters more than their speed.
file(GLOB cold ../format/*.cpp snapshot.cpp misses.cpp lookup.cpp signature.cpp)
set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
