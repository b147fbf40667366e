tilebook_library(reports PUBLIC tilebook::db)
