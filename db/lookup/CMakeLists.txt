tilebook_library(lookup FOLDERS ../format PUBLIC tilebook::core PRIVATE SQLite::SQLite3 Threads::Threads)

# These only open books and write files, so their size matters more than their speed.
set_source_files_properties(snapshot.cpp misses.cpp lookup.cpp ../format/shortlist.cpp ../format/shortlist_rule.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
