tilebook_library(core)
