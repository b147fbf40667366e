tilebook_library(lookup PUBLIC tilebook::core PRIVATE SQLite::SQLite3)
