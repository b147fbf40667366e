tilebook_library(db PUBLIC tilebook::lookup tilebook::variants)
