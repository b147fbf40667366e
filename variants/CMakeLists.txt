tilebook_library(variants FOLDERS manifest source space PUBLIC tilebook::core fmt::fmt PRIVATE tomlplusplus::tomlplusplus)
tilebook_share(kernels kernels)
